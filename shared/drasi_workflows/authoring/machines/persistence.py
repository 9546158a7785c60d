"""A machine's fields, and the last version of them that could be stored."""

import json
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.machines.machine import Machine
from drasi_workflows.authoring.replay import replies


class Persistence:
    def __init__(self, machine: type[Machine], saved: str) -> None:
        self.data = machine.model_validate_json(saved)
        self.committed = self._dump()

    def commit(self) -> bool:
        """Checks what assignment could not, such as a list changed in place. True if anything changed."""
        name = type(self.data).__name__
        try:
            text = self._dump()
            if text == self.committed:
                return False
            type(self.data).model_validate_json(text)
        except (PydanticSerializationError, ValidationError) as error:
            raise TypeError(
                f"The fields of {name} cannot be stored ({type(error).__name__}). "
                "Keep each field, and all that it holds, to its declared type."
            ) from None
        # The data must fit in a reply, where escapes and spaces make it longer.
        if (2 if text.isascii() else 12) * len(text) > replies.MAX_BYTES:
            payloads.encoded(json.loads(text), f"The data of {name}", replies.MAX_BYTES)
        self.committed = text
        return True

    def commit_or_roll_back(self) -> None:
        try:
            self.commit()
        except (TypeError, ValueError):
            self.roll_back()

    def roll_back(self) -> None:
        """Leaves alone the fields that did not change, since a waiting state may hold on to them."""
        before: dict[str, Any] = vars(type(self.data).model_validate_json(self.committed))
        now = vars(self.data)
        now.update({name: value for name, value in before.items() if name not in now or now[name] != value})

    def _dump(self) -> str:
        return self.data.model_dump_json(by_alias=True, round_trip=True, warnings="error")
