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
"""A query that only raises events, on an instance that the main query starts."""
OTHER_APP = "invoices"
"""A query whose workflows run in another app."""

_STARTS = ["StartWorkflow", "RestartWorkflow"]
_ENDS = ["TerminateWorkflow", "CancelWorkflow"]
_FACTS = ("is kit", "reads inbox")


@cache
def options_of(family, variant, second_query=None):
    """Each query's part of the document, and the `_FACTS` about its workflows.

    A family is "usual", "two workflows" or "any actions".
    """
    draw = random.Random(f"{family} {variant}")
    is_kit = draw.random() < 0.5
    inbox = draw.choice([None] * 8 + [is_kit, is_kit, not is_kit and family == "any actions"])
    common = {
        "KeyField": "id",
        "Inbox": inbox,
        "is kit": is_kit,
        "reads inbox": is_kit and inbox is not False,
    }
    common |= draw.choice([{}, {}, {"WorkflowBinding": "owner"}])
    main = common | {
        "InstanceIdStrategy": "ResultKey"
        if second_query == SAME_ID
        else draw.choice(["ResultKey", "Random"]),
    }
    main |= draw.choice(
        [{}] * 10 + [{"Debounce": f"{DEBOUNCE_SECONDS}s"}, {"DeleteGrace": f"{DELETE_GRACE_SECONDS}s"}]
    )
    main |= {"usual": _usual, "two workflows": _two_workflows, "any actions": _any_actions}[family](
        draw, is_kit
    )
    second = common | {"InstanceIdStrategy": "ResultKey"}
    if second_query == SAME_ID:
        paid = [_action("RaiseEvent", "Paid")]
        second |= {
            "InstanceIdPrefix": "sim-",
            "AddedAction": paid,
            "UpdatedAction": paid,
            "DeletedAction": paid,
        }
    else:
        second |= _usual(draw, is_kit) | {"InstanceIdPrefix": "invoice-", "WorkflowBinding": "other-app"}
    return {MAIN: main} | ({second_query: second} if second_query else {})


@cache
def config_of(family, variant, second_query=None):
    document = messages.document("sim")
    document["spec"]["queries"] = {
        query: {name: value for name, value in options.items() if name not in _FACTS}
        for query, options in options_of(family, variant, second_query).items()
    }
    return load_text(json.dumps(document))


def _action(kind, event="Changed", **options):
    return {"Action": kind, "EventName": event, "InputTransform": PAYLOAD, **options}


def _ending(draw, is_kit):
    """Every workflow ends on the event Left."""
    return _action(
        draw.choice(["TerminateWorkflow"] * 2 + ["RaiseEvent"] + ["CancelWorkflow"] * 4 * is_kit), "Left"
    )


def _usual(draw, is_kit):
    return {
        "WorkflowName": "Follow",
        "InstanceIdPrefix": "sim-",
        "AddedAction": [_action("StartWorkflow")],
        "UpdatedAction": [_action("RaiseEvent", IfMissing=draw.choice([None, "Park"]))],
        "DeletedAction": [_ending(draw, is_kit)],
    }


def _two_workflows(draw, is_kit):
    """The query names no workflow of its own, so an action without a name goes to both."""
    starts = [
        _action("StartWorkflow", WorkflowName=name, InstanceIdPrefix=f"{name}-")
        for name in ("Follow", "Audit")
    ]
    raises = [_action("RaiseEvent", IfMissing=draw.choice([None, "Park", "Park"]))]
    if draw.random() < 0.3:
        raises.append(_action("RaiseEvent", "Noted", WorkflowName="Audit"))
    return {"AddedAction": starts, "UpdatedAction": raises, "DeletedAction": [_ending(draw, is_kit)]}


def _any_actions(draw, is_kit):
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

    likely = {"Added": ["StartWorkflow"] * 12, "Updated": ["RaiseEvent"] * 8, "Deleted": [*_ENDS, "None"] * 2}
    query = {
        f"{op}Action": [action(kinds, place) for place in range(1 + (draw.random() < 0.15))]
        for op, kinds in likely.items()
    }
    if draw.random() < 0.5:
        query["AddedAction"][0]["IfRunning"] = draw.choice([None, None, None, "Wait", "Update"])
    # Here a run ends at once or never, so a short wait does for it.
    return query | {"WorkflowName": "Follow", "InstanceIdPrefix": "sim-", "WaitForEnd": "500ms"}
