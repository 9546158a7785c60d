"""Every error that the package raises on purpose. No message holds a row's values."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drasi_workflows.store.documents import Document


class DrasiWorkflowsError(Exception):
    """The base of them all."""


class ConfigError(DrasiWorkflowsError):
    """The configuration is wrong. The message says where, what, and what to do."""


class InputError(DrasiWorkflowsError):
    """A file or a result set cannot be used."""


class SetupError(DrasiWorkflowsError):
    """A program that is needed is missing or did not start."""


class RetryLater(DrasiWorkflowsError):
    """The message is not finished: do not acknowledge it, and deliver it again."""


class Unavailable(RetryLater):
    """Dapr did not serve a call, and the call had no effect that would make a repeat unsafe."""


class Unclear(Unavailable):
    """A call got no definite answer: it may have taken effect, or still may."""


class AppUnavailable(Unavailable):
    """Only the calls to one workflow app fail. Other queries' messages can go on."""


class RowUnavailable(Unavailable):
    """The state store fails for one row's record, and serves the others."""


class Stopping(RetryLater):
    """The reaction is being closed."""

    def __init__(self, reason: str = "The handler is stopping.") -> None:
        super().__init__(reason)


class LaterFormat(RetryLater):
    """A later release wrote a stored value, so a replica of that release must take the message."""


class CannotPark(RetryLater):
    """Part of the message is bad, and there is no state store to park it in."""


class Unusable(DrasiWorkflowsError):
    """A message, a row or a step can never succeed as it is. The text is the reason to park it with."""


class Damaged(DrasiWorkflowsError):
    """One stored document can never be read. `document` has no text, and serves to overwrite or delete it."""

    def __init__(self, reason: str, document: "Document") -> None:
        super().__init__(reason, document)
        self.document = document

    def __str__(self) -> str:
        return str(self.args[0])
