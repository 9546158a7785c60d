"""Continuous queries over the shop of `shop.py`, each with its KeyField."""

from typing import NamedTuple


class Case(NamedTuple):
    key: list[str]
    cypher: str
    keeps_stale_rows: bool = False
    """drasi-lib 0.3 changes the signature of an optional match's row, so its own result keeps old rows too."""

    @property
    def has_timers(self):
        return "drasi.true" in self.cypher


ORDER_OF_CUSTOMER = "(o:Order)-[:PLACED_BY]->(c:Customer)"
LINE = "(o:Order)-[l:CONTAINS]->(p:Product)"

CORPUS = {
    "filter": Case(
        ["id"], "MATCH (o:Order) WHERE o.status <> 'closed' RETURN o.id AS id, o.status AS status"
    ),
    "key-that-changes": Case(["ref"], "MATCH (o:Order) RETURN o.ref AS ref, o.total AS total"),
    "clock": Case(["id"], "MATCH (o:Order) RETURN o.id AS id, o.total AS total, datetime() AS at"),
    "realtime-clock": Case(
        ["id"], "MATCH (o:Order) RETURN o.id AS id, o.total AS total, datetime.realtime() AS at"
    ),
    "change-time": Case(
        ["id"], "MATCH (o:Order) RETURN o.id AS id, o.total AS total, drasi.changeDateTime(o) AS changedAt"
    ),
    # Joins, and one change that fans out to many rows.
    "join": Case(["id"], f"MATCH {ORDER_OF_CUSTOMER} RETURN o.id AS id, o.total AS total, c.tier AS tier"),
    "join-with-filter": Case(
        ["id"],
        f"MATCH {ORDER_OF_CUSTOMER} WHERE o.total > c.credit RETURN o.id AS id, c.id AS customer, c.credit AS credit",
    ),
    "fan-out": Case(
        ["orderId", "sku"], f"MATCH {LINE} RETURN o.id AS orderId, p.id AS sku, l.count * p.price AS amount"
    ),
    "three-way-join": Case(
        ["orderId", "sku"],
        f"MATCH {ORDER_OF_CUSTOMER}, (o)-[:CONTAINS]->(p:Product) "
        "RETURN o.id AS orderId, p.id AS sku, c.tier AS tier, p.price AS price",
    ),
    "self-join": Case(
        ["a", "b"],
        "MATCH (a:Order)-[:PLACED_BY]->(c:Customer)<-[:PLACED_BY]-(b:Order) "
        "RETURN a.id AS a, b.id AS b, a.total + b.total AS total, c.tier AS tier",
    ),
    "two-roles": Case(
        ["id"],
        "MATCH (payer:Customer)<-[:PLACED_BY]-(o:Order)-[:SHIPS_TO]->(receiver:Customer) "
        "RETURN o.id AS id, payer.tier AS payer, receiver.tier AS receiver",
    ),
    # Aggregates.
    "count": Case(["status"], "MATCH (o:Order) RETURN o.status AS status, count(o) AS orders"),
    "statistics": Case(
        ["customer"],
        "MATCH (o:Order) RETURN o.customer AS customer, sum(o.total) AS total, avg(o.total) AS mean, "
        "min(o.total) AS least, max(o.total) AS most",
    ),
    "one-total": Case([], "MATCH (o:Order) RETURN count(o) AS orders, sum(o.total) AS total"),
    "one-total-over-a-limit": Case(
        [], "MATCH (o:Order) WITH sum(o.total) AS total WHERE total > 150 RETURN total"
    ),
    "sum-over-a-join": Case(
        ["id"], f"MATCH {LINE} RETURN o.id AS id, sum(l.count * p.price) AS amount, count(p) AS products"
    ),
    "group-with-a-changing-column": Case(
        ["id", "tier"], f"MATCH {ORDER_OF_CUSTOMER} RETURN c.id AS id, c.tier AS tier, count(o) AS orders"
    ),
    "group-by-node": Case(
        ["id"],
        f"MATCH {ORDER_OF_CUSTOMER} WITH c, count(o) AS orders WHERE orders > 0 "
        "RETURN c.id AS id, c.tier AS tier, orders",
    ),
    "sum-over-a-limit": Case(
        ["id"],
        f"MATCH {ORDER_OF_CUSTOMER} WITH c, sum(o.total) AS owed WHERE owed > c.credit "
        "RETURN c.id AS id, owed, c.credit AS credit",
    ),
    "count-in-a-range": Case(
        ["id"],
        f"MATCH {ORDER_OF_CUSTOMER} WITH c, count(o) AS orders WHERE orders = 1 OR orders = 3 "
        "RETURN c.id AS id, c.tier AS tier, orders",
    ),
    "sum-with-a-clock": Case(
        ["id"],
        f"MATCH {ORDER_OF_CUSTOMER} WITH c, sum(o.total) AS owed WHERE owed > c.credit "
        "RETURN c.id AS id, owed, datetime() AS at",
    ),
    "aggregate-of-aggregates": Case(
        ["tier"],
        f"MATCH {ORDER_OF_CUSTOMER} WITH c, sum(o.total) AS owed RETURN c.tier AS tier, sum(owed) AS owed",
    ),
    "collect": Case(["id"], f"MATCH {LINE} RETURN o.id AS id, collect(p.id) AS skus"),
    "collect-maps": Case(
        ["id"],
        f"MATCH {ORDER_OF_CUSTOMER} WITH c, collect({{id: o.id, total: o.total}}) AS orders RETURN c.id AS id, orders",
    ),
    # The unwind middleware makes a node of each of an order's parcels.
    "unwind": Case(
        ["id", "parcel"],
        "MATCH (o:Order)-[:SENT_AS]->(p:Parcel) RETURN o.id AS id, p.name AS parcel, "
        "p.kilos AS kilos, o.status AS status",
    ),
    "unwind-and-sum": Case(
        ["id"], "MATCH (o:Order)-[:SENT_AS]->(p:Parcel) RETURN o.id AS id, sum(p.kilos) AS kilos"
    ),
    # Optional matches.
    "optional": Case(
        ["id"],
        "MATCH (o:Order) OPTIONAL MATCH (o)-[:PLACED_BY]->(c:Customer) "
        "RETURN o.id AS id, o.total AS total, c.tier AS tier",
        keeps_stale_rows=True,
    ),
    "optional-and-absent": Case(
        ["id"],
        "MATCH (o:Order) OPTIONAL MATCH (o)-[:PLACED_BY]->(c:Customer) WITH o, c WHERE c IS NULL "
        "RETURN o.id AS id, o.total AS total",
        keeps_stale_rows=True,
    ),
    "optional-and-count": Case(
        ["id"],
        "MATCH (o:Order) OPTIONAL MATCH (o)-[:CONTAINS]->(p:Product) RETURN o.id AS id, count(p) AS products",
    ),
    # Timers.
    "true-for": Case(
        ["id"],
        "MATCH (o:Order) WHERE drasi.trueFor(o.status = 'open', duration({milliseconds: 20})) "
        "RETURN o.id AS id, o.total AS total",
    ),
    "true-later": Case(
        ["id"],
        "MATCH (o:Order) WHERE drasi.trueLater(o.status <> 'closed', datetime({epochMillis: o.dueAt})) "
        "RETURN o.id AS id, o.total AS total",
    ),
    "true-now-or-later": Case(
        ["id"],
        "MATCH (o:Order) WITH o, datetime({epochMillis: o.dueAt}) AS due "
        "WHERE drasi.trueNowOrLater(datetime.realtime() >= due, due) RETURN o.id AS id, o.status AS status",
    ),
    "count-true-for": Case(
        ["customer"],
        "MATCH (o:Order) WITH o.customer AS customer, count(o) AS orders "
        "WHERE drasi.trueFor(orders > 1, duration({milliseconds: 20})) RETURN customer, orders",
    ),
}
