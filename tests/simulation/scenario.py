"""Draws a schedule's settings from a seed: its faults, transport, kind of stream and configuration."""

import random

from drasi_workflows.runtime import redelivery
from tests.simulation import configurations
from tests.simulation.configurations import MAIN, OTHER_APP, SAME_ID
from tests.simulation.oracle import Oracle
from tests.simulation.source import DENSE, LOG_POSITIONS, NO_SEQUENCE, SPARSE

# Each with how often it is drawn, compared with the others.
FAULTS = {
    # The transport
    "duplicates": 1.5,
    "reordering": 1.5,
    "lost messages": 0.6,
    "long delays": 0.25,
    "downtime": 0.5,
    "backlog": 0.4,
    "replay": 0.7,
    # The source
    "toggling": 2.5,
    "reset": 0.5,
    "re-bootstrap": 0.5,
    "late attach": 0.4,
    "odd times": 0.6,
    "same millisecond": 0.2,
    "aggregate": 0.3,
    "bad rows": 0.5,
    "large messages": 0.004,
    "full records": 0.04,
    "long history": 0.002,
    # The replicas, the store and the engine
    "crashes": 1.3,
    "redeploys": 0.4,
    "unclear replies": 0.8,
    "store outage": 1,
    "engine outage": 0.5,
    "skewed clocks": 0.6,
    "busy workflow": 0.4,
    "closing workflow": 0.4,
    "two queries on one id": 0.3,
    "dead app": 0.2,
    # The operator
    "forget": 0.5,
    "parked retry": 0.4,
    "reconcile": 0.6,
}
RESETS = {"reset", "re-bootstrap"}
# With no other faults than these, messages come in order and nothing has a reason to wait.
CALM = {"duplicates", "replay", "toggling", "bad rows", "two queries on one id", "dead app", "parked retry"}
CALM |= {"busy workflow"}

TRANSPORTS = {
    "STORAGE_QUEUE": 50,
    "LIBRARY": 15,
    "NATIVE_TOPIC": 8,
    "FUNCTIONS_TOPIC": 4,
    "FUNCTIONS_QUEUE": 10,
    "SERVICE_BUS": 9,
    "FUNCTIONS_HTTP": 4,
}
_STREAMS = {DENSE: 66, SPARSE: 14, LOG_POSITIONS: 4, NO_SEQUENCE: 16}
_OPEN_A_HOLE = {"lost messages", "long delays", "late attach", "aggregate", "crashes", "redeploys", *RESETS}
HEAVY = {"large messages", "full records", "long history"}
_NEED_A_KIT = {"busy workflow", "closing workflow", "full records"}
_NEED_USUAL_ACTIONS = {"two queries on one id", "same millisecond", "parked retry", *_NEED_A_KIT, *HEAVY}

# A fault, and those that it drops, because together they have no single right outcome or cost too much.
_EXCLUDES = {
    "large messages": {*HEAVY, *_OPEN_A_HOLE, "backlog", "engine outage", "same millisecond", "reconcile"},
    "long history": {*HEAVY, *_OPEN_A_HOLE, "backlog", "engine outage", "same millisecond"},
    "full records": {"backlog", "same millisecond"},
    "two queries on one id": {"dead app"},
    # A view is placed by its sequence and its time, and both must mean something.
    "reconcile": {*RESETS, "odd times", "same millisecond", "forget"},
    # Erased values cannot show what a gap hid.
    "forget": {*RESETS, "lost messages", "long delays", "late attach"},
    "same millisecond": {*RESETS, "odd times"},
    "closing workflow": {"same millisecond"},
}


class Scenario:
    def __init__(self, seed, faults=None):
        draw = self.draw = random.Random(seed)
        self.seed = seed
        self.transport_name = _weighted(draw, TRANSPORTS)
        self.transport = getattr(redelivery, self.transport_name)
        self.stream = _weighted(draw, _STREAMS)
        self.faults = self._draw_faults() if faults is None else set(faults)
        self._make_faults_fit()
        self.is_calm = self.faults <= CALM
        self.warms_up = self.stream == DENSE and draw.random() < 0.85
        self.replicas = draw.randint(1, 3)
        slots = draw.choice([1, 2] if "backlog" in self.faults else [4, 32, 512, 512])
        self.in_flight = 1 if self.transport.serial else slots
        self._draw_configuration()

    def __str__(self):
        stream = self.stream + (" after a warm-up" if self.warms_up else "")
        return (
            f"{self.transport_name}, {stream}, {self.replicas} x {self.in_flight} in flight, "
            f"{self.family}, faults {sorted(self.faults)}"
        )

    def _draw_faults(self):
        likelihood = self.draw.choice([0.06, 0.15, 0.3])
        faults = {fault for fault, weight in FAULTS.items() if self.draw.random() < likelihood * weight}
        if "reconcile" in faults and self.draw.random() < 0.5:
            faults.add("lost messages")
        # Ten minutes of redeliveries take as long to simulate as twenty other schedules.
        if self.transport.hides_seconds >= 300 and (faults & HEAVY or self.draw.random() < 0.85):
            faults -= _OPEN_A_HOLE
        return faults

    def _make_faults_fit(self):
        faults = self.faults
        for fault, excluded in _EXCLUDES.items():
            if fault in faults:
                faults -= excluded - {fault}
        if "same millisecond" in faults:
            self.stream = NO_SEQUENCE
        if "large messages" in faults and self.stream != SPARSE:
            self.stream = DENSE
        if self.stream == LOG_POSITIONS:
            faults -= RESETS
        # Where the numbers cannot show a reset or an order, only the time and the chain can.
        if faults & RESETS and (self.stream != DENSE or faults & {"lost messages", "late attach"}):
            faults -= {"odd times"}
        if self.stream == NO_SEQUENCE and "odd times" in faults:
            faults -= {"toggling", *HEAVY}

    def _draw_configuration(self):
        draw, faults = self.draw, self.faults
        second = SAME_ID if "two queries on one id" in faults else OTHER_APP if "dead app" in faults else None
        families = ["usual"] + ["two workflows"] * (second != SAME_ID and not faults & HEAVY)
        self.family = draw.choice(families + ["any actions"] * 3 * (not faults & _NEED_USUAL_ACTIONS))
        while True:
            variant = draw.randrange(configurations.VARIANTS)
            self.options = configurations.options_of(self.family, variant, second)
            main = self.options[MAIN]
            self.holds_changes = "Debounce" in main or "DeleteGrace" in main
            lacks_a_kit = faults & _NEED_A_KIT and not main["reads inbox"]
            # A return would be an update from values that have been erased.
            needs_values = "forget" in faults and Oracle(main).may_update_on_return
            if not (lacks_a_kit or needs_values) and not (
                self.holds_changes and faults & {"same millisecond", *HEAVY}
            ):
                break
        self.config = configurations.config_of(self.family, variant, second)
        self.terminate_seconds = draw.choice([0, 0.05])
        # With other actions, the outcome would depend on how far a cancelled workflow has got.
        self.cancel_seconds = 0 if self.family == "any actions" else draw.choice([0, 0.1, 0.1, 8])
        # An event would rightly reach an old run that still goes on.
        may_return = second == SAME_ID and not self.holds_changes and self.cancel_seconds < 1
        self.earlier_shared_stays = draw.choice([0, 1, 2]) if may_return else 0
        """Of the row that two queries have. Through a binding, each can leave its id with another suffix."""
        self.start_seconds = draw.choice([0, 0, 0.03])
        self.activity_seconds = draw.choice([0, 0.1, 0.1, 2])
        self.ending_seconds = max(self.cancel_seconds, self.activity_seconds)
        """The longest that a run takes to end."""


def _weighted(draw, weights):
    return draw.choices(list(weights), list(weights.values()))[0]
