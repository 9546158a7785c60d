"""Gives an activity its input in the declared type, and stores its result as the kit stores every value."""

from collections.abc import Callable
from typing import Any

from drasi_workflows.authoring import payloads, sdk
from drasi_workflows.authoring.signatures import Signature


def converting(function: Callable[..., Any], signature: Callable[[], Signature]) -> Callable[[Any, Any], Any]:
    """The signature is read on first use, since it may name types that are defined after the function."""

    def run(context: Any, input: Any) -> Any:
        return function(*signature().arguments((context,), input))

    def stored(result: Any) -> Any:
        payloads.encoded(result, f"The result of {signature().label}")
        return payloads.for_sdk(result)

    async def run_async(context: Any, input: Any) -> Any:
        return stored(await run(context, input))

    # The SDK runs an `async` activity on its event loop, and any other in a thread.
    return run_async if sdk.is_async(function) else lambda context, input: stored(run(context, input))
