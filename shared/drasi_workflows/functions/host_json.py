"""Finds the settings of `host.json` under which the host would give up on good messages."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import json5

from drasi_workflows.functions.own_queue import longer_pause_seconds

_OUTAGE_TO_OUTLAST_SECONDS = 24 * 3600
_MOST_DELIVERIES_COUNTED = 1000
_HOSTS_DEFAULTS = {"maxdequeuecount": 5, "visibilitytimeout": "00:00:00", "messageencoding": "base64"}
_OVERRIDE = "azurefunctionsjobhost__extensions__queues__"
_TIME_SPAN = re.compile(r"(?:(\d+)\.)?(\d+):(\d+)(?::(\d+(?:\.\d+)?))?")
_ADVICE = 'Under extensions.queues, set "maxDequeueCount": 20000 and "visibilityTimeout": "00:00:05".'


def warnings(file: Path, env: Mapping[str, str] = os.environ) -> list[str]:
    try:
        queues = _queue_settings(file, env)
        deliveries = int(str(queues["maxdequeuecount"]))
        seconds = _seconds_until_poisoned(deliveries, _seconds(str(queues["visibilitytimeout"])))
    except (OSError, ValueError, RecursionError):
        return [f"host.json cannot be read, so the host may poison messages early. {_ADVICE}"]
    found = []
    if seconds < _OUTAGE_TO_OUTLAST_SECONDS:
        found.append(
            f"host.json lets the host poison a message after {deliveries} deliveries, which can take as little as "
            f"{seconds:.0f} s. A change may have to wait far longer, and would then be parked. {_ADVICE}"
        )
    if str(queues["messageencoding"]).lower() != "none":
        found.append(
            "host.json lets the host poison every message that is not in base64, unread. "
            'Under extensions.queues, set "messageEncoding": "none": the reaction reads both.'
        )
    return found


def _queue_settings(file: Path, env: Mapping[str, str]) -> dict[str, object]:
    """As the host reads them: with comments, in any letter case, and with app settings on top."""
    written = _lowered(json5.loads(file.read_text(encoding="utf-8-sig")))
    queues = _lowered(_lowered(written.get("extensions")).get("queues"))
    overrides = {
        name.removeprefix(_OVERRIDE): value
        for name, value in _lowered(env).items()
        if name.startswith(_OVERRIDE)
    }
    return {**_HOSTS_DEFAULTS, **queues, **overrides}


def _lowered(section: object) -> dict[str, object]:
    return {name.lower(): value for name, value in section.items()} if isinstance(section, Mapping) else {}


def _seconds(time_span: str) -> float:
    if not (match := _TIME_SPAN.fullmatch(time_span.strip())):
        raise ValueError(time_span)
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _seconds_until_poisoned(deliveries: int, hosts_pause: float) -> float:
    """Of a change that waits, which returns sooner than one that has failed."""
    age = 0.0
    for count in range(1, min(deliveries, _MOST_DELIVERIES_COUNTED)):
        age += longer_pause_seconds(count, age_seconds=age, has_failed=False) or hosts_pause
    return age
