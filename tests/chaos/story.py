"""The rows' histories, and the messages that drasi-lib makes of them.

A row only ever flips between two values, so a wrong order often fits by coincidence. What tells its changes apart
is their sequence number, which the configuration puts into each payload and which is no part of the row.
"""

import json
from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

from drasi_workflows.local.drasi import local_query
from tests.end_to_end.streams import WARM_UP_MESSAGES

_CYPHER = "MATCH (r:Row) RETURN r.id AS id, r.v AS v, r.restartsAt AS restartsAt, r.endsAt AS endsAt"
_PAYLOAD = {"InputTransform": "{v: v, sequence: sequence, last: sequence == endsAt}"}
_LONGEST_HISTORY = 12
# How many messages a key's history spreads over, and how many a message may be overtaken by.
_LIFETIME = 100
_DISORDER = 100
_DOUBLED = 0.2

_START = {"Action": "StartWorkflow", **_PAYLOAD}
_RAISE = {"Action": "RaiseEvent", "EventName": "Changed", **_PAYLOAD}
_RESTART_OR_RAISE = [
    {"Action": "RestartWorkflow", "When": "sequence == restartsAt", **_PAYLOAD},
    _RAISE | {"When": "sequence != restartsAt"},
]
_OWN = {"AddedAction": _START, "UpdatedAction": _RESTART_OR_RAISE}
_QUERIES = {
    "plain": _OWN | {"WorkflowName": "Plain", "DeletedAction": "TerminateWorkflow"},
    "inbox": _OWN | {"WorkflowName": "Inbox", "DeletedAction": "CancelWorkflow"},
    # These two have the same rows. One starts their workflows, and the other does all the rest.
    "shared": {"WorkflowName": "Inbox", "AddedAction": _START},
    "follower": {"UpdatedAction": _RAISE, "DeletedAction": "CancelWorkflow"},
}
_KINDS = ("plain", "inbox", "shared")
# The two hide a dead consumer's messages for different times, so each has a queue and a reaction of its own.
CONSUMERS = ("replicas", "functions")


def _kind_of(query):
    return "shared" if query == "follower" else query


def document(consumer):
    queries = {
        f"{consumer}-{query}": {
            "KeyField": "id",
            "InstanceIdStrategy": "ResultKey",
            "InstanceIdPrefix": f"{consumer}-{_kind_of(query)}-",
            **options,
        }
        for query, options in _QUERIES.items()
    }
    return {"name": consumer, "spec": {"properties": {"StateStoreName": "statestore"}, "queries": queries}}


class History(NamedTuple):
    """A key's row is added as 0 and then flips, at these sequence numbers. Perhaps it is then deleted."""

    consumer: str
    kind: str
    key: int
    writes: list[int]
    restarts_at: int | None = None
    deleted_at: int | None = None
    away_at: int | None = None
    """A delete between two of its writes."""

    @property
    def query(self):
        return f"{self.consumer}-{self.kind}"

    @property
    def instance(self):
        return f"{self.query}-{self.key}"

    @property
    def rows(self):
        """By sequence number. None stands for the delete."""
        ends_at = 0 if self.deleted_at else self.writes[-1]
        constant = {"id": self.key, "restartsAt": self.restarts_at or 0, "endsAt": ends_at}
        rows = {number: constant | {"v": index % 2} for index, number in enumerate(self.writes)}
        return rows | {number: None for number in (self.away_at, self.deleted_at) if number}

    @property
    def runs(self):
        """What each run must see, as pairs of a sequence number and a value."""
        seen = [(number, row["v"]) for number, row in self.rows.items() if row]
        cut = bisect_left(self.writes, self.restarts_at or self.away_at or 0)
        return [run for run in (seen[:cut], seen[cut:]) if run]

    @property
    def ends_as(self):
        return "TERMINATED" if self.deleted_at and self.kind == "plain" else "COMPLETED"


def histories(changes, dice):
    """Each kind has an equal share of the changes, after its warm-up of rows that are only added."""
    queries = [(consumer, kind) for consumer in CONSUMERS for kind in _KINDS]
    found = []
    for consumer, kind in queries:
        warm_up = [[number] for number in range(1, WARM_UP_MESSAGES + 1)]
        for key, numbers in enumerate(warm_up + _interleaved(changes // len(queries), dice)):
            deleted_at = numbers.pop() if len(numbers) > 1 and dice.random() < 0.3 else None
            history, chance = History(consumer, kind, key, numbers, deleted_at=deleted_at), dice.random()
            if kind != "shared" and len(numbers) > 1 and chance < 0.2:
                history = history._replace(restarts_at=dice.choice(numbers[1:]))
            elif kind != "shared" and len(numbers) > 2 and chance < 0.6:
                history = history._replace(away_at=numbers.pop(dice.randrange(1, len(numbers) - 1)))
            found.append(history)
    return found


def _interleaved(changes, dice):
    """Each key's sequence numbers. One in five has a single one, so that a repeated start would run again."""
    timed, keys = [], 0
    while left := changes - len(timed):
        length = min(left, 1 if dice.random() < 0.2 else dice.randint(2, _LONGEST_HISTORY))
        timed += [(len(timed) + dice.random() * _LIFETIME, keys) for _ in range(length)]
        keys += 1
    numbers = [[] for _ in range(keys)]
    for number, (_, key) in enumerate(sorted(timed), WARM_UP_MESSAGES + 1):
        numbers[key].append(number)
    return numbers


class Messages(NamedTuple):
    """Of one consumer."""

    warm_up: list[bytes]
    slices: list[list[bytes]]


async def messages(histories, slices, dice):
    """By consumer, in as many slices as `slices` has for it."""
    found = {}
    for consumer in CONSUMERS:
        streams = [
            await _stream(
                f"{consumer}-{query}", [h for h in histories if h[:2] == (consumer, _kind_of(query))]
            )
            for query in _QUERIES
        ]
        in_order = [message for pair in zip(*streams, strict=True) for message in pair]
        warm_up = WARM_UP_MESSAGES * len(streams)
        found[consumer] = Messages(
            in_order[:warm_up], _disordered(in_order[warm_up:], slices[consumer], dice)
        )
    return found


async def _stream(id, histories):
    changes = {n: (str(each.key), row) for each in histories for n, row in each.rows.items()}
    async with local_query(id, _CYPHER, "Row") as query:
        for _, (key, row) in sorted(changes.items()):
            await (query.write(key, row) if row else query.delete(key))
        events = await query.take(len(changes))
    assert [json.loads(event)["sequence"] for event in events] == sorted(changes)
    return events


def _disordered(messages, count, dice):
    """In `count` slices. Only a second copy strays into a later one, as any time may pass between two slices."""
    edges = [index * len(messages) // count for index in range(count + 1)]
    slices = [[] for _ in range(count)]
    for index, (begin, end) in enumerate(pairwise(edges)):
        for place in range(begin, end):
            slices[index].append((place + dice.random() * _DISORDER, messages[place]))
            if dice.random() < _DOUBLED:
                later = min(index + dice.randint(0, 1), count - 1)
                slices[later].append((edges[later] + dice.random() * _DISORDER, messages[place]))
    return [[message for _, message in sorted(each)] for each in slices]
