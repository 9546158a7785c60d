"""Sends the messages a slice at a time, and kills a process while each slice is being worked on."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from drasi_workflows.local import wait_until

_DOWN_SECONDS = (0.2, 3)
_PROGRESS_SECONDS = 120


class Kill(NamedTuple):
    kind: str
    queued: int
    """Messages that were unfinished at that moment."""


def send_under_fire(system, messages, rounds, dice, say):
    """Each round kills each kind of process once."""
    kinds = [kind for _ in range(rounds) for kind in dice.sample(list(system.victims), len(system.victims))]
    kills = []
    with ThreadPoolExecutor(1) as producer:
        for index, kind in enumerate(kinds):
            part = messages[index * len(messages) // len(kinds) : (index + 1) * len(messages) // len(kinds)]
            victim = dice.choice(system.victims[kind])
            sending = producer.submit(system.queue.send, part)
            _wait_for_calls(system, victim, dice.randint(1, max(len(part) // 10, 1)), sending)
            victim.kill()
            kills.append(Kill(kind, len(system.queue)))
            say(
                f"kill -9 {index + 1} of {len(kinds)}: the {kind}, with {kills[-1].queued} messages unfinished"
            )
            time.sleep(dice.uniform(*_DOWN_SECONDS))
            system.restart(victim)
            sending.result()
    return kills


def _wait_for_calls(system, victim, count, sending):
    """Kills land on a system that is making calls, and on a handler that has just made one itself."""

    def calls():
        return [system.calls_by(replica) for replica in system.replicas]

    def is_busy():
        made = [now - then for now, then in zip(calls(), before, strict=True)]
        takes_part = victim not in system.replicas or made[system.replicas.index(victim)]
        return sum(made) >= count and (takes_part or sending.done())

    before = calls()
    wait_until(is_busy, "the replicas to make workflow calls", _PROGRESS_SECONDS)
