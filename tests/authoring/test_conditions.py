import itertools
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from drasi_workflows.authoring.machines.conditions import match
from drasi_workflows.authoring.replay.inbox import Inbox

NOW = 5
channels = st.sampled_from("abc")
leaves = st.fixed_dictionaries({"channel": channels}) | st.sampled_from(
    [{"timer": None, "at": at} for at in (1, 9)]
)
trees = st.recursive(
    leaves,
    lambda parts: st.builds(
        lambda key, items: {key: items},
        st.sampled_from(["any", "all"]),
        st.lists(parts, min_size=1, max_size=3),
    ),
    max_leaves=8,
)


def every_way(tree):
    if "any" in tree:
        return [way for part in tree["any"] for way in every_way(part)]
    if "all" in tree:
        return [sum(ways, Counter()) for ways in itertools.product(*map(every_way, tree["all"]))]
    if "channel" in tree:
        return [Counter(tree["channel"])]
    return [Counter()] if tree["at"] <= NOW else []


@given(trees, st.lists(channels, max_size=5))
def test_a_condition_holds_exactly_when_some_way_fits_and_messages_beat_timers(tree, waiting):
    inbox = Inbox({})
    for name in waiting:
        inbox.queue(name).add({})
    ways, taken = (
        [way for way in every_way(tree) if way <= Counter(waiting)],
        match(tree, inbox, lambda at: at <= NOW),
    )
    assert (taken is not None) == bool(ways)
    assert taken is None or (Counter(taken) in ways and bool(taken) == any(ways))
