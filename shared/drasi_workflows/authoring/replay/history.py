"""Estimates the size of a run's history.

These figures decide when a run continues as new. Changing one breaks the replay of running instances.
"""

from dataclasses import dataclass

DEFAULT_STEPS = 50
_STEP_BYTES = 400
_LONG_BYTES = 1024 * 1024
# Dapr stalls near 4 MiB. The rest is room for raises already on their way, and for compensation.
_FULL_BYTES = 2560 * 1024


@dataclass(slots=True)
class History:
    max_steps: int
    input_bytes: int
    steps: int = 0
    bytes: int = 0

    def add_step(self, payload_bytes: int = 0) -> None:
        self.steps += 1
        self.bytes += _STEP_BYTES + payload_bytes

    @property
    def is_long(self) -> bool:
        return self.steps >= self.max_steps or self.bytes >= _LONG_BYTES or self.is_full

    @property
    def is_overdue(self) -> bool:
        return self.steps >= 4 * self.max_steps or self.bytes >= 2 * _LONG_BYTES or self.is_full

    @property
    def is_full(self) -> bool:
        return self.steps > 0 and self.input_bytes + self.bytes >= _FULL_BYTES
