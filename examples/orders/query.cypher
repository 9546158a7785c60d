MATCH (o:Order)
WHERE o.status <> 'cancelled'
RETURN o.id AS orderId, o.item AS item, o.status AS status
