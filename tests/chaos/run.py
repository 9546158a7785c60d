"""One chaos run, with every setting at its default."""

import asyncio
import random
import time
from typing import NamedTuple

from tests.chaos import story
from tests.chaos.kills import Kill, kinds_in_turn, send_under_fire, slices_needed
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


def run(system, *, changes, rounds, seed, say=print):
    dice = random.Random(seed)
    histories, kinds = story.histories(changes, dice), kinds_in_turn(system, rounds, dice)
    messages = asyncio.run(story.messages(histories, slices_needed(system, kinds), dice))
    began = time.monotonic()
    for consumer, queue in system.queues.items():
        queue.send(messages[consumer].warm_up, in_order=True)
    _drain(system)
    kills = send_under_fire(system, messages, kinds, dice=dice, say=say)
    _drain(system)
    wait_for_endings(system, histories, _ENDING_SECONDS)
    seconds = time.monotonic() - began
    calls = [system.work_of(replica) for replica in system.consumers["replicas"]]
    under_load = {kill.kind for kill in kills if kill.queued}
    stalls = [
        *(f"the {kind} was never killed with work under way" for kind in system.victims.keys() - under_load),
        *(f"the {kind} exited by itself" for kind in system.dead()),
        *(f"replica {index + 1} made no call" for index, count in enumerate(calls) if not count),
    ]
    sent = sum(len(part) for each in messages.values() for part in (each.warm_up, *each.slices))
    return Result(histories, sent, kills, calls, seconds, judge(system, histories), stalls)


def _drain(system):
    for consumer, queue in system.queues.items():
        queue.wait_until_empty(_DRAIN_SECONDS + system.lease_seconds[consumer])
