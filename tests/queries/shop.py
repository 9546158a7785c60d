"""Seeded random writes to a small shop, as the changes that a Drasi source would push."""

import random

CUSTOMERS = [f"c{n}" for n in range(4)]
ORDERS = [f"o{n}" for n in range(7)]
PRODUCTS = [f"p{n}" for n in range(3)]
JOINS = [
    {"id": id, "keys": [{"label": "Order", "property": column}, {"label": "Customer", "property": "id"}]}
    for id, column in (("PLACED_BY", "customer"), ("SHIPS_TO", "receiver"))
]
UNWIND_PARCELS = {
    "name": "parcels",
    "kind": "unwind",
    "config": {
        "Order": [{"selector": "$.parcels[*]", "label": "Parcel", "key": "$.name", "relation": "SENT_AS"}]
    },
}


class Shop:
    """Its values come from small sets, so that rows often leave a value and return to it."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._present = {}
        self._writes = 0

    def write(self, now_ms):
        self._writes += 1
        choose = self._random.choice
        element = choose([self._order] * 5 + [self._customer, self._line] * 2 + [self._product])(now_ms)
        id, old = element["id"], self._present.get(element["id"])
        if old and self._random.random() < 0.2:
            del self._present[id]
            return old | {"op": "delete", "effective_from": now_ms}
        if old:
            changed = self._random.sample(sorted(old["properties"]), 2 if len(old["properties"]) > 3 else 1)
            element["properties"] = old["properties"] | {
                name: element["properties"][name] for name in changed
            }
        self._present[id] = element
        return element | {"op": "update" if old else "insert", "effective_from": now_ms}

    def _order(self, now_ms):
        choose = self._random.choice
        names = self._random.sample("xyz", choose([0, 1, 2, 3]))
        return _node(
            "Order",
            choose(ORDERS),
            ref=f"ref{self._writes}",
            customer=choose(CUSTOMERS),
            receiver=choose(CUSTOMERS),
            status=choose(["open", "open", "paid", "closed"]),
            total=choose([10, 20, 50]),
            dueAt=now_ms + choose([-50, 10, 30]),
            parcels=[{"name": name, "kilos": choose([1, 2])} for name in names],
        )

    def _customer(self, now_ms):
        choose = self._random.choice
        return _node("Customer", choose(CUSTOMERS), tier=choose(["gold", "plain"]), credit=choose([15, 40]))

    def _product(self, now_ms):
        return _node("Product", self._random.choice(PRODUCTS), price=self._random.choice([1, 2, 5]))

    def _line(self, now_ms):
        order, product = self._random.choice(ORDERS), self._random.choice(PRODUCTS)
        ends = {"id": f"{order}-{product}", "start_id": order, "end_id": product}
        return ends | {"labels": ["CONTAINS"], "properties": {"count": self._random.choice([1, 2])}}


def _node(label, id, **properties):
    return {"id": id, "labels": [label], "properties": {"id": id, **properties}}
