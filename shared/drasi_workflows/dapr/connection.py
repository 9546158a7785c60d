"""Wires a configuration to a real sidecar."""

from typing import Protocol

from drasi_workflows.config import Config, Route
from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.dapr.api import ReactionEngine
from drasi_workflows.dapr.binding import BindingEngine
from drasi_workflows.dapr.direct import DirectEngine, require_cross_app_calls
from drasi_workflows.dapr.grpc_calls import GrpcCalls
from drasi_workflows.dapr.sidecar import Sidecar
from drasi_workflows.dapr.state import State
from drasi_workflows.dapr.store_check import StoreCheck, UnfitStore
from drasi_workflows.errors import ConfigError
from drasi_workflows.text import printable, quoted


class Connection(Protocol):
    """All of a reaction's I/O. Fault injection goes in here."""

    def state(self, name: str) -> State: ...

    def engine(self, route: Route) -> ReactionEngine: ...

    async def check(self, config: Config) -> None:
        """Raises Unavailable if Dapr does not answer, and ConfigError if it cannot serve the configuration."""

    async def close(self) -> None: ...


class DaprConnection:
    def __init__(self, settings: DaprSettings) -> None:
        self._sidecar = Sidecar(settings)
        self._grpc = GrpcCalls(settings)
        self._stores: dict[str, StoreCheck] = {}

    def state(self, name: str) -> State:
        return self._store(name).state

    def engine(self, route: Route) -> ReactionEngine:
        if route.binding:
            return BindingEngine(self._sidecar, self._grpc, route.binding)
        return DirectEngine(self._sidecar, self._grpc, route.app_id)

    async def check(self, config: Config) -> None:
        metadata = await self._sidecar.metadata()
        routes = {query.route for query in config.queries.values()}
        if any(route.app_id not in (None, metadata.get("id")) for route in routes):
            require_cross_app_calls(str(metadata.get("runtimeVersion")), config.source)
        components = {component.get("name"): component for component in metadata.get("components") or ()}
        needed = [("WorkflowBinding", "bindings.", route.binding) for route in routes]
        for option, kind, name in [("StateStoreName", "state.", config.state_store), *needed]:
            offered = [each for each, component in components.items() if component["type"].startswith(kind)]
            if name and name not in offered:
                raise ConfigError(
                    f"{config.source}: {option}: the sidecar has no such component as {quoted(name)}. "
                    f"Add it, or name one that it has: {printable(', '.join(offered)) or 'none'}."
                )
        if name := config.state_store:
            try:
                await self._store(name).run(components[name])
            except UnfitStore as fault:
                raise ConfigError(
                    f"{config.source}: StateStoreName: {quoted(name)} "
                    f"({printable(components[name]['type'])}) cannot hold the ledger: {fault}. "
                    "Use another store, such as PostgreSQL, Redis or MongoDB."
                ) from None

    async def close(self) -> None:
        await self._sidecar.close()
        await self._grpc.close()

    def _store(self, name: str) -> StoreCheck:
        if name not in self._stores:
            self._stores[name] = StoreCheck(self._sidecar, name)
        return self._stores[name]
