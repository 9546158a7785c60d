"""Which instances listen at an address: one state document each, changed by ETag."""

import hashlib
import json
import random
import time
from collections.abc import Callable
from typing import Any, cast

from dapr.clients import DaprClient
from dapr.clients.exceptions import DaprInternalError
from dapr.proto import common_v1
from grpc import RpcError

from drasi_workflows.errors import Unavailable

# By instance id, when that instance started, which tells it from a later one with the same id.
Members = dict[str, int]

_ATTEMPTS = 30
# Deleting a document would let its ETag repeat on Redis, so an empty one expires instead.
_EMPTY_SECONDS = "3600"
_FOR_EVER = "-1"


class _FirstWrite:
    """Stands in for the SDK's `StateOptions`, which no public module exports."""

    def get_proto(self) -> Any:
        return common_v1.StateOptions(concurrency=common_v1.StateOptions.CONCURRENCY_FIRST_WRITE)


class Listeners:
    def __init__(self, dapr: DaprClient, store: str) -> None:
        self._dapr = dapr
        self._store = store

    def read(self, address: str) -> Members:
        return self._read(address)[0]

    def add(self, address: str, instance_id: str, origin: int, most: int) -> bool:
        """False if there is no room."""

        def with_it(members: Members) -> Members:
            return members | {instance_id: origin} if len(members.keys() | {instance_id}) <= most else members

        return self._change(address, with_it).get(instance_id) == origin

    def remove(self, address: str, gone: Members) -> None:
        self._change(address, lambda members: {id: at for id, at in members.items() if gone.get(id) != at})

    def _read(self, address: str) -> tuple[Members, str | None]:
        found = self._dapr.get_state(self._store, _key(address))
        return (json.loads(found.data)["listeners"] if found.data else {}), found.etag or None

    def _change(self, address: str, changed: Callable[[Members], Members]) -> Members:
        emptied, problem = False, ""
        for attempt in range(_ATTEMPTS):
            members, etag = self._read(address)
            wanted = changed(members)
            # Redis sets an expiry after the write, when it may hit a newer document. Writing that clears it.
            if wanted == members and not (emptied and members):
                return members
            try:
                self._write(address, wanted, etag)
            except (RpcError, DaprInternalError) as error:
                # Stores report a lost race in different ways, so any error means reading again.
                problem = str(error)
                time.sleep(random.uniform(0, 0.01 * (attempt + 1)))
                continue
            if wanted:
                return wanted
            emptied = True
        raise Unavailable(
            f"The store {self._store!r} kept refusing a write. It must support ETags. {problem}"
        )

    def _write(self, address: str, members: Members, etag: str | None) -> None:
        self._dapr.save_state(
            self._store,
            _key(address),
            json.dumps({"v": 1, "listeners": members}),
            etag,
            cast(Any, _FirstWrite()),
            {"ttlInSeconds": _FOR_EVER if members else _EMPTY_SECONDS},
        )


def _key(address: str) -> str:
    return f"drasi-listeners-{hashlib.sha256(address.encode()).hexdigest()[:32]}"
