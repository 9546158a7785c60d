"""The rows' histories, and the messages that drasi-lib makes of them."""

from typing import NamedTuple

from drasi_workflows.local.drasi import local_query

_CYPHER = "MATCH (r:Row) RETURN r.id AS id, r.v AS v, r.round AS round, r.last AS last"
_LONGEST_HISTORY = 12
# How many messages a key's history spreads over, and how many a message may be overtaken by.
_LIFETIME = 600
_DISORDER = 100
_DOUBLED = 0.2


def _query(workflow, query, **options):
    return {
        "KeyField": "id",
        "WorkflowName": workflow,
        "InstanceIdStrategy": "ResultKey",
        "InstanceIdPrefix": f"{query}-",
        "AddedAction": "StartWorkflow",
        "UpdatedAction": [
            {"Action": "RestartWorkflow", "When": "changes.round"},
            {"Action": "RaiseEvent", "EventName": "Changed", "When": "!(changes.round)"},
        ],
        **options,
    }


QUERIES = {
    "plain": _query("Plain", "plain", DeletedAction="TerminateWorkflow"),
    "inbox": _query("Inbox", "inbox", DeletedAction="CancelWorkflow", Inbox=True),
}
DOCUMENT = {"name": "chaos", "spec": {"properties": {"StateStoreName": "statestore"}, "queries": QUERIES}}


class History(NamedTuple):
    """A key's row has the versions 0 to `versions` - 1. Version `restart_at` restarts its workflow."""

    query: str
    key: int
    versions: int
    restart_at: int | None
    deleted: bool

    @property
    def instance(self):
        return f"{self.query}-{self.key}"

    @property
    def rows(self):
        """None stands for the delete."""
        rows = [
            {
                "id": self.key,
                "v": v,
                "round": int(v >= (self.restart_at or self.versions)),
                "last": v == self.versions - 1 and not self.deleted,
            }
            for v in range(self.versions)
        ]
        return rows + [None] * self.deleted

    @property
    def last_run(self):
        """The versions that its last run must see."""
        return list(range(self.restart_at or 0, self.versions))

    @property
    def ends_as(self):
        return "TERMINATED" if self.deleted and self.query == "plain" else "COMPLETED"


def histories(changes, dice):
    """One in five is a single row, whose workflow ends at once: there a repeated start would run again."""
    found = []
    while changes:
        length = min(changes, 1 if dice.random() < 0.2 else dice.randint(2, _LONGEST_HISTORY))
        deleted = length > 1 and dice.random() < 0.3
        versions = length - deleted
        restart_at = dice.randrange(1, versions) if versions > 1 and dice.random() < 0.2 else None
        found.append(History(list(QUERIES)[len(found) % 2], len(found), versions, restart_at, deleted))
        changes -= length
    return found


async def messages(histories, dice):
    """Roughly in the order of the source, and some of them twice."""
    timed, begin = [], 0
    for history in histories:
        times = sorted(begin + dice.random() * _LIFETIME for _ in history.rows)
        timed += [(time, history, row) for time, row in zip(times, history.rows, strict=True)]
        begin += len(times)
    timed.sort(key=lambda entry: entry[0])
    sent = []
    for id in QUERIES:
        own = [entry for entry in timed if entry[1].query == id]
        async with local_query(id, _CYPHER, "Row") as query:
            for _, history, row in own:
                await (query.write(str(history.key), row) if row else query.delete(str(history.key)))
            events = await query.take(len(own))
        for (time, *_), event in zip(own, events, strict=True):
            copies = 1 + (dice.random() < _DOUBLED)
            sent += [(time + dice.random() * _DISORDER, event) for _ in range(copies)]
    return [event for _, event in sorted(sent)]
