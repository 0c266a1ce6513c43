"""`manyenv.serve`."""

import asyncio
import socket
import sys
import threading
from concurrent.futures import Future
from typing import Any

from manyenv.core.argument_checks import positive
from manyenv.core.closing import Closing
from manyenv.core.extras import import_extra
from manyenv.serving import wire
from manyenv.serving.auth import Authenticator, is_loopback
from manyenv.serving.service import Service
from manyenv.serving.space_json import describe
from manyenv.sources.external.external import External, calls_of

_SPARE_CONNECTIONS = 256
_CLOSE_SECONDS = 5.0


def serve(
    external: External,
    host: str = "127.0.0.1",
    port: int = 0,
    token: str | None = None,
    *,
    max_body_bytes: int = 2**20,
) -> "Server":
    """Let simulators call `external` over HTTP, from now until the server is closed.

    Args:
        external: Its learner is made apart, by `make` or `to_poll`.
        host: Where to listen. Any host but loopback needs a token.
        port: 0 takes a free one, which the server's `url` tells.
        token: What each request must send as `Authorization: Bearer TOKEN`.
        max_body_bytes: A larger request is refused unread.
    """
    if not isinstance(external, External):
        raise TypeError(f"serve() takes a manyenv.External, got {external!r:.80}")
    if not isinstance(host, str):
        raise TypeError(f"host must be a str, got {host!r:.80}")
    if wire.read_token(token) is None and not is_loopback(host):
        raise ValueError(
            f"host {host!r} is not loopback, so it needs a token, such as secrets.token_urlsafe()"
        )
    if type(port) is not int or not 0 <= port < 2**16:
        raise ValueError(f"port must be an integer from 0 to 65535, got {port!r:.80}")
    limit = positive("max_body_bytes", max_body_bytes)
    calls_of(external).exchange.require_open()
    spaces = {
        "observation_space": describe(external.observation_space),
        "action_space": describe(external.action_space),
        "multi_agent": external.multi_agent,
        "max_body_bytes": limit,
    }
    import_extra("aiohttp", "serve", "serve()")
    return Server(external, host, port, Authenticator(token), wire.encode(spaces), limit)


class Server(Closing):
    """Runs on a thread of its own. Build one with `manyenv.serve`.

    Attributes:
        url: What `manyenv.Client` takes.
    """

    def __init__(
        self,
        external: External,
        host: str,
        port: int,
        auth: Authenticator,
        spaces: bytes,
        max_body: int,
    ) -> None:
        from manyenv.serving.listener import Listener

        address = "127.0.0.1" if host == "localhost" else host
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((address, port), family=family, backlog=1024)
        address, port = listening.getsockname()[:2]
        self.url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        started: Future[Any] = Future()
        calls = calls_of(external)

        async def run() -> None:
            most = _most_connections(calls.exchange.max_episodes)
            listener, stop = Listener(Service(calls), auth, spaces, max_body, most), asyncio.Event()
            started.set_result((asyncio.get_running_loop(), stop))
            await listener.run(listening, stop)

        def work() -> None:
            try:
                with listening:
                    asyncio.run(run())
            except BaseException as error:
                if started.done():
                    raise
                started.set_exception(error)

        self._thread = threading.Thread(target=work, name="manyenv-server", daemon=True)
        self._thread.start()
        self._loop, self._stop = started.result()

    def close(self) -> None:
        """Calls that wait get `External.Closed`. The `External` itself stays open."""
        if self._thread.is_alive() and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join(_CLOSE_SECONDS)

    def __repr__(self) -> str:
        return f"Server({self.url!r})"


def _most_connections(max_episodes: int) -> int:
    """Clients must not use up the learner's file descriptors."""
    most = max_episodes + _SPARE_CONNECTIONS
    if sys.platform == "win32":
        return most
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return most if limit < 0 else min(most, limit * 3 // 4)
