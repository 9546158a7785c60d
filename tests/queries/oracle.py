"""What each workflow must see, worked out from Drasi's events in the way that Drasi keeps its own result."""

import json
from collections import defaultdict


def canonical(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)


def key_in(case, row):
    return tuple(row[column] for column in case.key)


def rows_of(diff):
    """Before and after."""
    if diff["type"] in ("ADD", "DELETE"):
        return (None, diff["data"]) if diff["type"] == "ADD" else (diff["data"], None)
    return diff.get("before"), diff.get("after")


def without(case, events, changes):
    """The events without these changes, each given as its sequence number and key."""

    def is_kept(event, diff):
        return not any(row and (event["sequence"], key_in(case, row)) in changes for row in rows_of(diff))

    return [event | {"results": [d for d in event["results"] if is_kept(event, d)]} for event in events]


def results_over_time(case, events):
    """The query's rows by key, after each event."""
    view = {}
    for event in events:
        for diff in event["results"]:
            before, after = rows_of(diff)
            old, new = (
                json.dumps(row, sort_keys=True) if case.keeps_stale_rows else diff.get("row_signature")
                for row in (before, after)
            )
            view.pop(old, None)
            if after is not None:
                view[new] = after
        by_key = {key_in(case, row): row for row in view.values()}
        assert len(by_key) == len(view), "the case's key is not unique"
        yield by_key


def stays(case, events):
    """By key, each of its stays in the result, as the values that its row had."""
    found, previous = defaultdict(list), {}
    for result in results_over_time(case, events):
        for key, row in result.items():
            if key not in previous:
                found[key].append([row])
            elif row != previous[key]:
                found[key][-1].append(row)
        previous = result
    return dict(found)
