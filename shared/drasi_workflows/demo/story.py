"""What happens to the orders, and what their workflows should therefore see."""

from typing import Any, NamedTuple

from drasi_workflows.local.drasi import local_query

QUERY = (
    "MATCH (o:Order) WHERE o.status <> 'cancelled' "
    "RETURN o.id AS orderId, o.city AS city, o.total AS total, o.status AS status"
)


class Order(NamedTuple):
    id: int
    story: str
    city: str
    total: int
    edits: list[dict[str, Any]]
    ends_as: str

    @property
    def events(self) -> list[dict[str, Any]]:
        """What its latest workflow should receive: the edits since it moved, short of a cancellation."""
        moved = max((index + 1 for index, edit in enumerate(self.edits) if "city" in edit), default=0)
        return [edit for edit in self.edits[moved:] if edit.get("status") != "cancelled"]


ORDERS = [
    Order(1, "paid, shipped", "Oslo", 40, [{"status": "paid"}, {"status": "shipped"}], "COMPLETED"),
    Order(2, "grows twice, paid", "Lima", 15, [{"total": 30}, {"total": 45}, {"status": "paid"}], "RUNNING"),
    Order(3, "grows, cancelled", "Pune", 70, [{"total": 90}, {"status": "cancelled"}], "TERMINATED"),
    Order(
        4,
        "moves to Nice: restart",
        "Lyon",
        25,
        [{"total": 35}, {"city": "Nice"}, {"status": "paid"}],
        "RUNNING",
    ),
    Order(5, "just placed", "Kobe", 60, [], "RUNNING"),
]


async def messages() -> list[bytes]:
    """Drasi's events for the whole story, in order."""
    async with local_query("open-orders", QUERY, "Order") as query:
        for order in ORDERS:
            row = {"id": order.id, "city": order.city, "total": order.total, "status": "new"}
            for edit in [{}, *order.edits]:
                row = row | edit
                await query.write(str(order.id), row)
        return await query.take(sum(1 + len(order.edits) for order in ORDERS))
