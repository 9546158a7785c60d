"""The one pooled HTTP session to Dapr's sidecar."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

import aiohttp
import msgspec
from yarl import URL

from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.errors import Unavailable, Unclear
from drasi_workflows.text import printable

CALL_SECONDS = 10


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str]

    @property
    def error_code(self) -> str:
        """Dapr's name for the error. Its message is left out, since that may quote a key or a value."""
        try:
            return printable(f"HTTP {self.status} {msgspec.json.decode(self.body)['errorCode']}", 80)
        except (ValueError, LookupError, TypeError):
            return f"HTTP {self.status}"


class Sidecar:
    def __init__(self, settings: DaprSettings) -> None:
        self.settings = settings
        self._session: aiohttp.ClientSession | None = None

    async def call(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        repeatable: bool,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """`path` follows /v1.0 and is already escaped. A lost reply is Unclear unless the call is repeatable."""
        url = URL(f"{self.settings.http_url}/v1.0{path}", encoded=True)
        try:
            async with asyncio.timeout(CALL_SECONDS):
                response = await self._open().request(
                    method, url, data=body, headers=headers, allow_redirects=False
                )
                async with response:
                    reply = Reply(response.status, await response.read(), response.headers)
        except aiohttp.ClientConnectorError:
            raise Unavailable(
                f"Dapr is not reachable at {url.origin()}. Start it (`drasi-workflows dev` does), "
                "or set DAPR_HTTP_PORT or DAPR_HTTP_ENDPOINT."
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            what = f"gave no answer in {CALL_SECONDS} s" if isinstance(error, TimeoutError) else "hung up"
            hint = "" if repeatable else " Is the workflow app running?"
            raise (Unavailable if repeatable else Unclear)(f"Dapr at {url.origin()} {what}.{hint}") from None
        if reply.status == 401:
            raise Unavailable("Dapr refused the call (HTTP 401). Set DAPR_API_TOKEN to the sidecar's token.")
        return reply

    async def metadata(self) -> dict[str, Any]:
        reply = await self.call("GET", "/metadata", repeatable=True)
        try:
            if reply.status == 200:
                return msgspec.json.decode(reply.body, type=dict[str, Any])
        except msgspec.DecodeError:
            pass
        raise Unavailable(
            f"Dapr did not describe itself ({reply.error_code}). Is DAPR_HTTP_PORT its HTTP port?"
        )

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            token = {"dapr-api-token": self.settings.token} if self.settings.token else {}
            self._session = aiohttp.ClientSession(
                # Callers bound their calls. A wait for a connection here would eat into the deadline.
                connector=aiohttp.TCPConnector(limit=0),
                headers={"Content-Type": "application/json", **token},
                skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
            )
        return self._session
