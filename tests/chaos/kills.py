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
    """Messages that were unfinished at that moment: of the victim's own queue, if it has one."""


def kinds_in_turn(system, rounds, dice):
    """Each round kills each kind of process once."""
    return [kind for _ in range(rounds) for kind in dice.sample(list(system.victims), len(system.victims))]


def slices_needed(system, kinds):
    """By consumer: one for each kill, one more for each kill of its own, and one that follows them all."""
    owners = [system.consumer_of(kind) for kind in kinds]
    return {consumer: len(kinds) + owners.count(consumer) + 1 for consumer in system.consumers}


def send_under_fire(system, messages, kinds, *, dice, say):
    slices = {consumer: iter(each.slices) for consumer, each in messages.items()}
    kills = []
    with ThreadPoolExecutor(len(slices)) as producers:
        for index, kind in enumerate(kinds):
            own = system.consumer_of(kind)
            before = {process: system.work_of(process) for process in system.consumers[own or "replicas"]}
            parts = {consumer: next(each) for consumer, each in slices.items()}
            sending = [producers.submit(system.queues[name].send, part) for name, part in parts.items()]
            busiest = _wait_for_work(system, before, dice.randint(1, max(len(parts["replicas"]) // 10, 1)))
            victim = busiest if own else dice.choice(system.victims[kind])
            # Counted first, since a busy Azurite can take minutes to answer, and the victim would be down for those.
            kills.append(Kill(kind, sum(len(system.queues[name]) for name in ([own] if own else parts))))
            victim.kill()
            say(
                f"kill -9 {index + 1} of {len(kinds)}: the {kind}, with {kills[-1].queued} messages unfinished"
            )
            if own:
                # The worst moment to die is just after a fetch, and a kill seldom hits it. So play that too.
                system.queues[own].send(next(slices[own]), hidden_seconds=system.lease_seconds[own])
            time.sleep(dice.uniform(*_DOWN_SECONDS))
            system.restart(victim)
            for each in sending:
                each.result()
    for consumer, (last,) in slices.items():
        system.queues[consumer].send(last)
    return kills


def _wait_for_work(system, before, count):
    """Kills land on a system that is at work, and on the consumer that has just done the most of it."""

    def busiest():
        done = {process: system.work_of(process) - then for process, then in before.items()}
        return max(done, key=done.get) if sum(done.values()) >= count else None

    return wait_until(busiest, "the consumers to work on the new messages", _PROGRESS_SECONDS)
