"""Decides at start-up whether a state store can hold the ledger, and learns how to write to it.

A store is refused only for what it is or for a wrong answer. A call that fails proves nothing, since the
store may be down or full, so it raises Unavailable.
"""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from drasi_workflows.dapr.sidecar import Sidecar
from drasi_workflows.dapr.state import (
    LARGE_VALUE_BYTES,
    SMALL_VALUE_BYTES,
    DaprState,
    Garbled,
    Stored,
    Traits,
    Write,
    WriteFailure,
)
from drasi_workflows.dapr.state_values import utf8
from drasi_workflows.errors import Unavailable

# Faults that the probe would miss, or take for an outage.
_REFUSED = {
    "state.sqlserver": "when two replicas create a key at the same moment, it tells both that they were first",
    "state.oci.objectstorage": "it cannot create a key on the condition that there is none",
}
# A bulk save commits each key by itself, and SQLite's writers then sleep on each other's lock. The
# transactions of these stores check every ETag, which Redis's do not.
_SQL = Traits(LARGE_VALUE_BYTES, shares_a_commit=True)
_KNOWN = {
    "state.sqlite": _SQL,
    "state.sqlite3": _SQL,
    "state.postgres": _SQL,
    "state.postgresql": _SQL,
    "state.redis": Traits(LARGE_VALUE_BYTES),
    "state.mongodb": Traits(LARGE_VALUE_BYTES),
    "state.mysql": Traits(LARGE_VALUE_BYTES),
    "state.in-memory": Traits(LARGE_VALUE_BYTES),
}

_ORDINARY = '{"n": 9007199254740993, "s": "<é & 語> \x85\u2028\ufeff\uffff \\u0000 \\" \\\\ $a %s \'"} '
_ODD_CHARACTERS = "\x00\x07\t\r\n\x7f\ud800 \U0001f3f4\U000e0067\U0010ffff"
_AWKWARD = _ODD_CHARACTERS + "<" * (SMALL_VALUE_BYTES - len(utf8(_ODD_CHARACTERS)))
# A restart or a failover in mid-probe makes a good store give a wrong answer, but not every time.
_PROBES_TO_REFUSE = 3
_EXPIRY_SECONDS = 600
_TIDY_SECONDS = 2
_CONFLICT_SECONDS = 1


class UnfitStore(Exception):
    """The text completes "it cannot hold the ledger: ..."."""


class StoreCheck:
    """Holds a store's `state`, which works before the check has passed and is faster after it."""

    def __init__(self, sidecar: Sidecar, name: str) -> None:
        self.state = DaprState(sidecar, name)
        self._sidecar = sidecar
        self._name = name
        self._key = f"drasi-probe-{secrets.token_hex(16)}"
        self._key_may_exist = False
        self._passed = False
        self._one_at_a_time = asyncio.Lock()

    async def run(self, component: Mapping[str, Any]) -> None:
        """`component` is from the sidecar's metadata. Once the store has passed, this makes no calls."""
        kind, capabilities = component["type"].lower(), component.get("capabilities") or ()
        if kind in _REFUSED:
            raise UnfitStore(_REFUSED[kind])
        if "ETAG" not in capabilities:
            raise UnfitStore(
                "it lists no ETags among its capabilities, so replicas would overwrite each other"
            )
        async with self._one_at_a_time:
            if not self._passed:
                # Where the store can, it removes the key of a process that is killed in mid-probe.
                expiry = _EXPIRY_SECONDS if "TTL" in capabilities else None
                trial = DaprState(self._sidecar, self._name, expiry_seconds=expiry)
                trial.traits = Traits(keeps_strings=True)
                keeps_strings = await self._probe_until_sure(trial)
                self.state.traits = _KNOWN.get(kind, Traits())._replace(keeps_strings=keeps_strings)
                self._passed = True

    async def _probe_until_sure(self, trial: DaprState) -> bool:
        for _ in range(_PROBES_TO_REFUSE - 1):
            with suppress(UnfitStore):
                return await self._probe_and_tidy(trial)
        return await self._probe_and_tidy(trial)

    async def _probe_and_tidy(self, trial: DaprState) -> bool:
        await self._tidy()
        self._key_may_exist = True
        try:
            keeps_strings = await _probe(trial, self._key)
            await self._tidy()
        finally:
            # After a failure or a cancel, which must neither be hidden nor held up for long.
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(_TIDY_SECONDS):
                    await self._tidy()
        return keeps_strings

    async def _tidy(self) -> None:
        if self._key_may_exist:
            await self.state.delete(self._key)
            self._key_may_exist = False


async def _probe(state: DaprState, key: str) -> bool:
    """Takes a new key through all that the ledger relies on. Returns whether ordinary text needs no wrapping."""
    await _write(state, Write(key, _ORDINARY, None))
    first = await _read(state, key)
    if await _takes_conflict(state, Write(key, "created again", None)):
        raise UnfitStore("it let a second writer create a key that exists")
    await _write(state, Write(key, _AWKWARD, first.etag))
    if await _takes_conflict(state, Write(key, "stale", first.etag)):
        raise UnfitStore("it took a write with an outdated ETag")
    last = await _read(state, key)
    if last != Stored(_AWKWARD, last.etag):
        raise UnfitStore(f"it did not give back the {SMALL_VALUE_BYTES:,} bytes that it had last accepted")
    return first == Stored(_ORDINARY, first.etag)


async def _write(state: DaprState, write: Write) -> None:
    outcome = await state.write([write])
    if isinstance(outcome, WriteFailure):
        raise Unavailable(f"A trial write of {len(utf8(write.text)):,} bytes failed. {outcome.reason()}")


async def _takes_conflict(state: DaprState, write: Write) -> bool:
    # Dapr takes some conflicts for outages, and a resiliency policy may then retry them without end.
    with suppress(TimeoutError):
        async with asyncio.timeout(_CONFLICT_SECONDS):
            return bool(await state.write([write]))
    return False


async def _read(state: DaprState, key: str) -> Stored | Garbled:
    found = (await state.read([key])).get(key)
    if isinstance(found, Unavailable):
        raise found
    if found is None:
        raise UnfitStore("a key that it had just accepted was not there, so it evicts keys or its reads lag")
    if not found.etag:
        raise UnfitStore("it gave back a value without an ETag")
    return found
