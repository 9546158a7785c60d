"""Streams of changes, and what each key's workflow must see of them."""

import random
from dataclasses import dataclass

from tests.support.messages import packed


@dataclass
class Load:
    bodies: list
    histories: dict

    @property
    def changes(self):
        return sum(map(len, self.histories.values()))


def load(keys, per_key, *, bursts=False, row_bytes=200, step=1, queries=1):
    """A start and updates for each key; the last change completes its workflow.

    In bursts a key's changes follow each other. Otherwise they lie `keys` messages apart.
    With a `step` of 2 every other sequence number is missing, as it is for one of two replicas.
    """
    draw = random.Random(keys)
    histories = {
        str(key): [
            {
                "id": key,
                "v": v,
                "last": v == per_key - 1,
                "note": draw.randbytes(max(row_bytes - 50, 0) // 2).hex(),
            }
            for v in range(per_key)
        ]
        for key in range(keys)
    }
    order = [(key, v) for key in histories for v in range(per_key)]
    bodies, sequences = [], [0] * queries
    for key, v in order if bursts else sorted(order, key=lambda change: change[1]):
        query = int(key) % queries
        sequences[query] += step
        rows = histories[key]
        bodies.append(
            packed(sequences[query], rows[v - 1] if v else None, rows[v], query=f"orders{query or ''}")
        )
    return Load(bodies, histories)


def disordered(ordered):
    return Load(random.Random(1).sample(ordered.bodies * 2, 2 * len(ordered.bodies)), ordered.histories)
