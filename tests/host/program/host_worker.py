"""Loads the app into Microsoft's worker, and invokes its functions."""

import json
import os
import re
import sys
import uuid

import azure_functions_runtime as worker
from host_protocol import Message, StatusResult, TypedData, streaming_message


class InvocationFailed(Exception):
    pass


def setting(name):
    return os.environ.get(name) or sys.exit(f"Error indexing: the setting {name} does not exist.")


class Function:
    def __init__(self, metadata):
        self.name, self._id = metadata.name, metadata.function_id
        bindings = map(json.loads, metadata.raw_bindings)
        self.trigger = next(binding for binding in bindings if binding["type"].endswith("Trigger"))
        self.kind = self.trigger["type"]
        self.bound = {
            field: re.sub(r"%(\w+)%", lambda name: setting(name[1]), value)
            for field, value in self.trigger.items()
            if isinstance(value, str)
        }
        self.connection = setting(self.bound["connection"]) if "connection" in self.bound else None
        self.invoked = self.failed = self.most_at_once = self.running = 0

    async def invoke(self, data, **metadata):
        """Returns the function's result. Raises InvocationFailed if the function raised."""
        id = uuid.uuid4().hex
        invocation = Message(
            invocation_id=id,
            function_id=self._id,
            input_data=[Message(name=self.trigger["name"], data=data, WhichOneof=lambda _: "data")],
            trigger_metadata={name: TypedData(json=json.dumps(value)) for name, value in metadata.items()},
            trace_context=Message(trace_parent=f"00-{id}-{id[:16]}-00", trace_state="", attributes={}),
            retry_context=Message(retry_count=0, max_retry_count=0, exception=None),
        )
        self.running += 1
        self.most_at_once = max(self.most_at_once, self.running)
        try:
            response = await worker.invocation_request(streaming_message(invocation_request=invocation))
        finally:
            self.running -= 1
            self.invoked += 1
        if response.result.status != StatusResult.Success:
            self.failed += 1
            print(f"{self.name} failed: {response.result.exception.message}", flush=True)
            raise InvocationFailed
        return response.return_value


async def load_functions(app):
    """Ends the process if the app does not load."""
    sys.path.insert(0, str(app / ".python_packages" / "lib" / "site-packages"))
    sys.path.append(str(app))
    worker.start_threadpool_executor()
    start = Message(capabilities={}, function_app_directory=str(app))
    result = (await worker.worker_init_request(streaming_message(worker_init_request=start))).result
    if result.status != StatusResult.Success:
        sys.exit(f"The worker failed to index the app: {result.exception.message}")
    indexed = await worker.functions_metadata_request(streaming_message())
    return [Function(metadata) for metadata in indexed.function_metadata_results]
