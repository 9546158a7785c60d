"""What a failed workflow call means, on every route. Dapr gives most failures one code, so their text decides."""

from typing import NamedTuple

from drasi_workflows.dapr.api import InstanceExists, InstanceMissing, InstanceStalled
from drasi_workflows.errors import Unavailable, Unclear, Unusable

_MISSING = (b"ERR_INSTANCE_ID_NOT_FOUND", b"no such instance exists")
_REFUSED = (
    b"ERR_BODY_READ",
    b"ERR_INSTANCE_ID_INVALID",
    b"ERR_INSTANCE_ID_TOO_LONG",
    b"larger than max",
)
_NO_WORKER = (b"did not find address for actor", b"failed to lookup actor")
_NOT_YET = (b"already awaiting an activity result", b"cannot recreate workflow")


class Failure(NamedTuple):
    code: str
    """Dapr's name for the error."""
    text: bytes
    """Dapr's own words. No error repeats them, since they may quote a key or a value."""
    http_status: int = 500

    @property
    def is_missing_instance(self) -> bool:
        return self._says(*_MISSING)

    def error(self, doing: str, *, repeatable: bool = False) -> Exception:
        """`doing` completes "Dapr could not". A `repeatable` call is one that changes nothing."""
        if not repeatable:
            if self.is_missing_instance:
                return InstanceMissing()
            if self._says(b"already exists"):
                return InstanceExists()
            if self._says(b"is stalled"):
                return InstanceStalled(f"Dapr would not {doing}: the instance is stalled or held.")
            if self.http_status == 413 or self._says(*_REFUSED):
                return Unusable(
                    f"refused by Dapr: it would not {doing} ({self.code}). Is the payload too large?"
                )
        failed = f"Dapr could not {doing} ({self.code})."
        if self._says(*_NO_WORKER):
            return Unavailable(f"{failed} The workflow app is not connected: start it.")
        if self._says(b"actorStateStore"):
            return Unavailable(
                f"{failed} This sidecar has no actor state store: add one, or set WorkflowBinding."
            )
        if self.http_status < 500:
            return Unavailable(f"{failed} Check the route's address and its token.")
        return Unavailable(failed) if repeatable or self._says(*_NOT_YET) else Unclear(failed)

    def _says(self, *phrases: bytes) -> bool:
        return any(phrase in self.text for phrase in phrases)
