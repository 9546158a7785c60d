"""Draws Reaction documents. There are a fixed few hundred, since loading one takes longer than running it."""

import json
import random
from functools import cache

from drasi_workflows.config import load_text
from tests.support import messages

# What a workflow sees names its change, so that a repeat or a reordering shows even where rows toggle.
PAYLOAD = (
    "{id: id, q: queryId, n: sequence, t: sourceTimeMs, op: op, v: v, was: before.v, last: last, fail: fail}"
)
VARIANTS = 120
DEBOUNCE_SECONDS = 2
DELETE_GRACE_SECONDS = 8

MAIN = "orders"
SAME_ID = "payments"
"""A query that only raises events, on an instance that the main query has started."""
OTHER_APP = "invoices"
"""A query whose workflows run in another app."""

_STARTS = ["StartWorkflow", "RestartWorkflow"]
_ENDS = ["TerminateWorkflow", "CancelWorkflow"]


@cache
def options_of(family, variant, second_query=None):
    """Each query's part of the document. A family is "usual", "two workflows" or "any actions"."""
    draw = random.Random(f"{family} {variant}")
    main = {
        "KeyField": "id",
        "Inbox": draw.random() < 0.4,
        "InstanceIdStrategy": "ResultKey"
        if second_query == SAME_ID
        else draw.choice(["ResultKey", "Random"]),
    }
    main |= draw.choice(
        [{}] * 10 + [{"Debounce": f"{DEBOUNCE_SECONDS}s"}, {"DeleteGrace": f"{DELETE_GRACE_SECONDS}s"}]
    )
    main |= {"usual": _usual, "two workflows": _two_workflows, "any actions": _any_actions}[family](draw)
    second = {"KeyField": "id", "Inbox": main["Inbox"], "InstanceIdStrategy": "ResultKey"}
    if second_query == SAME_ID:
        paid = [_action("RaiseEvent", "Paid")]
        second |= {
            "InstanceIdPrefix": "sim-",
            "AddedAction": paid,
            "UpdatedAction": paid,
            "DeletedAction": paid,
        }
    else:
        second |= _usual(draw) | {"InstanceIdPrefix": "invoice-", "WorkflowBinding": "other-app"}
    return {MAIN: main} | ({second_query: second} if second_query else {})


@cache
def config_of(family, variant, second_query=None):
    document = messages.document("sim")
    document["spec"]["queries"] = options_of(family, variant, second_query)
    return load_text(json.dumps(document))


def _action(kind, event="Changed", **options):
    return {"Action": kind, "EventName": event, "InputTransform": PAYLOAD, **options}


def _usual(draw):
    return {
        "WorkflowName": "Follow",
        "InstanceIdPrefix": "sim-",
        "AddedAction": [_action("StartWorkflow")],
        "UpdatedAction": [_action("RaiseEvent", IfMissing=draw.choice([None, "Park"]))],
        "DeletedAction": [_action(draw.choice(_ENDS))],
    }


def _two_workflows(draw):
    """The query names no workflow of its own, so an action without a name goes to both."""
    starts = [
        _action("StartWorkflow", WorkflowName=name, InstanceIdPrefix=f"{name}-")
        for name in ("Follow", "Audit")
    ]
    raises = [_action("RaiseEvent", IfMissing=draw.choice([None, "Park", "Park"]))]
    if draw.random() < 0.3:
        raises.append(_action("RaiseEvent", "Noted", WorkflowName="Audit"))
    return {"AddedAction": starts, "UpdatedAction": raises, "DeletedAction": [_action(draw.choice(_ENDS))]}


def _any_actions(draw):
    def action(kinds, place):
        kind = draw.choice([*kinds, "None", "RaiseEvent", *_STARTS, *_ENDS])
        chosen = _action(kind, f"Changed{place}")
        if kind in _STARTS:
            chosen["IfRunning"] = draw.choice([None, None, "UseExisting", "Restart", "Park"])
            chosen["IfFinished"] = draw.choice([None, "StartAgain", "StartIfFailed", "Skip"])
        if kind in ("RaiseEvent", "CancelWorkflow"):
            chosen["IfMissing"] = draw.choice(
                [None, "Skip", "Park", "Start" if kind == "RaiseEvent" else None]
            )
        return chosen | ({"When": "v > `1`"} if draw.random() < 0.15 else {})

    likely = {"Added": ["StartWorkflow"] * 12, "Updated": ["RaiseEvent"] * 8, "Deleted": _ENDS * 3}
    query = {
        f"{op}Action": [action(kinds, place) for place in range(1 + (draw.random() < 0.15))]
        for op, kinds in likely.items()
    }
    last_of_delete = query["DeletedAction"][-1]
    if last_of_delete["Action"] == "CancelWorkflow" and "When" not in last_of_delete:
        query["AddedAction"][0]["IfRunning"] = draw.choice([None, "Wait"])
    return query | {"WorkflowName": "Follow", "InstanceIdPrefix": "sim-"}
