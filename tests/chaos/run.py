"""One chaos run, with every setting at its default."""

import asyncio
import random
import time
from typing import NamedTuple

from tests.chaos import story
from tests.chaos.kills import Kill, send_under_fire
from tests.chaos.verdict import Verdict, judge, wait_for_endings

_DRAIN_SECONDS = 240
_ENDING_SECONDS = 90


class Result(NamedTuple):
    histories: list[story.History]
    messages: int
    kills: list[Kill]
    calls_by_replica: list[int]
    seconds: float
    verdict: Verdict
    stalls: list[str]
    """Ways in which the run fell short of being a test."""


def run(system, changes, rounds, seed, say=print):
    dice = random.Random(seed)
    histories = story.histories(changes, dice)
    messages = asyncio.run(story.messages(histories, dice))
    began = time.monotonic()
    kills = send_under_fire(system, messages, rounds, dice, say)
    system.queue.wait_until_empty(_DRAIN_SECONDS)
    wait_for_endings(system, histories, _ENDING_SECONDS)
    seconds = time.monotonic() - began
    calls = [system.calls_by(replica) for replica in system.replicas]
    under_load = {kill.kind for kill in kills if kill.queued}
    stalls = [
        *(f"the {kind} was never killed with work under way" for kind in system.victims.keys() - under_load),
        *(f"the {kind} exited by itself" for kind in system.dead()),
        *(f"replica {index + 1} made no call" for index, count in enumerate(calls) if not count),
    ]
    return Result(histories, len(messages), kills, calls, seconds, judge(system, histories), stalls)
