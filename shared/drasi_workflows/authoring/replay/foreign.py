"""Advice for workflow code that waits on something that is not the kit's."""

import traceback

_IN_PLACE_OF_ASYNCIO = {
    "sleep": "flow.sleep()",
    "gather": "flow.all_of()",
    "create_task": "flow.all_of()",
    "ensure_future": "flow.all_of()",
    "TaskGroup": "flow.all_of()",
    "wait": "flow.any_of()",
    "as_completed": "flow.any_of()",
    "wait_for": "the call's timeout=, or flow.any_of() with flow.sleep()",
    "timeout": "the call's timeout=, or flow.any_of() with flow.sleep()",
    "Lock": "flow.lock()",
    "Event": "flow.until()",
    "Condition": "flow.until()",
    "Queue": "flow.post() and flow.receive()",
}
_FOR_INPUT_AND_OUTPUT = "flow.call(), and do this in the activity"


class ForeignWait(TypeError):
    """Thrown into code that yields anything but the kit's `Wait`."""

    def __init__(self, yielded: object) -> None:
        super().__init__(
            f"The workflow waited on a {type(yielded).__name__}, which Dapr cannot replay. Await only the calls "
            "of `flow`, such as flow.sleep(), flow.call() and flow.all_of(), and use no bare `yield`."
        )


def explained(error: Exception) -> Exception:
    """Workflow code has no event loop. If asyncio failed for that, the error names the call to use."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    called = None
    while frames and frames[-1].f_globals.get("__name__", "").startswith("asyncio."):
        called = frames.pop().f_code.co_qualname.partition(".")[0]
    if not (called and isinstance(error, RuntimeError | AttributeError | ForeignWait)):
        return error
    advice = _IN_PLACE_OF_ASYNCIO.get(called, _FOR_INPUT_AND_OUTPUT)
    named = TypeError(f"asyncio.{called} cannot run in workflow code, which Dapr replays. Use {advice}.")
    return named.with_traceback(error.__traceback__)
