MATCH (p:Payment)
WHERE p.status = 'settled'
RETURN p.orderId AS orderId, p.amount AS amount
