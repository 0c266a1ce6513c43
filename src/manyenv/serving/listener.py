"""The HTTP side of the server. Only this module imports aiohttp."""

import asyncio
import logging
import socket
from time import monotonic
from typing import Any

from aiohttp import web

from manyenv.serving import wire
from manyenv.serving.auth import Authenticator
from manyenv.serving.service import FIELDS, Service
from manyenv.serving.wire import Refusal, Reply

logger = logging.getLogger("manyenv")
# aiohttp logs each malformed request with a traceback, with which a client could fill a disk.
_unheard = logging.Logger("manyenv.http", logging.CRITICAL)

# How long a connection may take to send its next headers, to send a body, or to read a reply.
PATIENCE_SECONDS = 30.0
_PARTING_SECONDS = 1.0


class Listener(web.Server):
    def __init__(
        self,
        service: Service,
        auth: Authenticator,
        spaces: bytes,
        max_body: int,
        max_connections: int,
    ) -> None:
        super().__init__(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            logger=_unheard,
            auto_decompress=False,
            lingering_time=_PARTING_SECONDS,
        )
        self._service = service
        self._auth = auth
        self._spaces = spaces
        self._max_body = max_body
        self._max_connections = max_connections
        self._transports: dict[Any, asyncio.Transport] = {}
        # The connections whose turn it is, and since when; the longest first.
        self._awaited: dict[Any, float] = {}

    async def run(self, listening: socket.socket, stop: asyncio.Event) -> None:
        server = await asyncio.get_running_loop().create_server(self, sock=listening, backlog=1024)
        reaper = asyncio.create_task(self._reap())
        await stop.wait()
        reaper.cancel()
        server.close()
        self._service.stop()
        deadline = monotonic() + _PARTING_SECONDS
        while len(self._awaited) < len(self._transports) and monotonic() < deadline:
            await asyncio.sleep(0.005)  # Those that were waiting are told why they get nothing.
        for handler in list(self._transports):
            self._drop(handler)
        await asyncio.sleep(0)

    def connection_made(self, handler: Any, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._transports[handler] = transport
        self._await(handler)
        if len(self._transports) > self._max_connections:
            self._drop(next(iter(self._awaited)))

    def connection_lost(self, handler: Any, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._transports.pop(handler, None)
        self._awaited.pop(handler, None)

    def _await(self, handler: Any) -> None:
        self._awaited.pop(handler, None)
        if handler in self._transports:
            self._awaited[handler] = monotonic()

    def _drop(self, handler: Any) -> None:
        self._awaited.pop(handler, None)
        self._transports.pop(handler).abort()

    async def _reap(self) -> None:
        while True:
            await asyncio.sleep(PATIENCE_SECONDS / 10)
            late = monotonic() - PATIENCE_SECONDS
            for handler in [h for h, since in self._awaited.items() if since < late]:
                self._drop(handler)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        try:
            status, body = await self._answer(request)
        except (Refusal, ValueError, RuntimeError) as error:
            status, body = wire.error_reply(error)
        except (ConnectionError, web.RequestPayloadError) as error:
            status, body = wire.error_reply(ValueError(f"the body is incomplete: {error}"))
        except Exception as error:
            logger.exception("a request to %s failed", request.path)
            status, body = wire.error_reply(Refusal("internal", type(error).__name__))
        finally:
            self._await(request.protocol)
        response = web.Response(status=status, body=body, content_type="application/json")
        if status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        if not request.content.is_eof():
            response.force_close()
        return response

    async def _answer(self, request: web.BaseRequest) -> Reply:
        self._auth.check(request.headers)
        name = request.path.removeprefix(wire.PREFIX)
        if request.method == "GET" and name == "spaces":
            return 200, self._spaces
        if request.method != "POST" or name not in FIELDS:
            known = f"GET {wire.PREFIX}spaces, and POST to {wire.PREFIX} plus one of {list(FIELDS)}"
            raise Refusal("not_found", f"there is only {known}")
        # No web page can send this type to another site without asking first.
        if request.content_type != "application/json" or "Content-Encoding" in request.headers:
            raise Refusal("not_json", "send 'Content-Type: application/json', uncompressed")
        self._await(request.protocol)
        body = await self._read(request)
        self._awaited.pop(request.protocol, None)
        return await self._service.answer(name, body)

    async def _read(self, request: web.BaseRequest) -> bytes:
        size = request.content_length or 0
        if size <= self._max_body:
            if request.transport and request.headers.get("Expect", "").lower() == "100-continue":
                request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = bytearray()
            while len(body) <= self._max_body:
                if not (chunk := await request.content.readany()):
                    return bytes(body)
                body += chunk
        raise Refusal("too_large", f"the body is over the limit of {self._max_body} bytes")
