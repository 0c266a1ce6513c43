"""Sends one request until it is answered, over connections that are kept for reuse."""

import os
import ssl
import time
import weakref
from urllib.parse import quote, urlsplit

from manyenv.serving.connection import Connection
from manyenv.serving.wire import CONFLICT, PREFIX, Reply

# A link can die without a sign, so a request that has waited this long is sent again.
RESEND_SECONDS = 15.0
# What a proxy answers, without our JSON, when it has lost the server or tired of waiting.
_PROXY_FAILURES = (502, 503, 504)


class Transport:
    def __init__(self, url: str, token: str | None, timeout: float, retry_for: float) -> None:
        parts = urlsplit(url if isinstance(url, str) else "")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"url must be like 'http://127.0.0.1:8000', got {url!r:.80}")
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._address = parts.hostname, parts.port or (443 if self._tls else 80)
        self._prefix = quote(parts.path.rstrip("/"), safe="/%") + PREFIX
        host = parts.netloc.rpartition("@")[2]
        self._headers = f"Host: {host}\r\nContent-Type: application/json\r\n"
        if token is not None:
            self._headers += f"Authorization: Bearer {token}\r\n"
        self._url = url
        self._timeout = timeout
        self._retry_for = retry_for
        self._idle: list[Connection] = []
        self._process = os.getpid()
        weakref.finalize(self, _close_all, self._idle)

    def request(self, name: str, body: bytes | None) -> Reply:
        """A reply of `CONFLICT` is to a request that was sent once, and so did not count."""
        deadline, pause = time.monotonic() + self._timeout, 0.0
        failing_since: float | None = None
        resent = False
        while (left := deadline - time.monotonic()) > 0:
            try:
                reply = self._attempt(name, body, min(left, RESEND_SECONDS))
            except TimeoutError:
                failing_since = None
            except OSError as error:
                failing_since = failing_since or time.monotonic()
                # The first failure may be only a kept connection that the server has dropped.
                if pause and time.monotonic() - failing_since >= self._retry_for:
                    raise ConnectionError(
                        f"{self._url} has been out of reach for {self._retry_for:g} s: {error}"
                    ) from error
                self.close()
                time.sleep(pause)
                pause = min(2 * pause + 0.01, 0.5)
            else:
                if resent and reply[0] == CONFLICT:
                    raise ConnectionError(
                        f"the reply to {name} was lost, and {self._url} no longer has it"
                    )
                return reply
            resent = True
        raise TimeoutError(f"{self._url} did not answer {name} in timeout={self._timeout:g} s")

    def close(self) -> None:
        _close_all(self._idle)

    def _attempt(self, name: str, body: bytes | None, seconds: float) -> Reply:
        if self._process != os.getpid():
            # After a fork, the parent's replies must not be read here.
            self._process = os.getpid()
            self.close()
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Connection(*self._address, self._tls, seconds)
        head = (
            f"{'GET' if body is None else 'POST'} {self._prefix}{name} HTTP/1.1\r\n"
            f"{self._headers}Content-Length: {len(body or b'')}\r\n\r\n"
        )
        try:
            reply = connection.exchange(head.encode() + (body or b""), seconds)
            if reply[0] in _PROXY_FAILURES and not reply[1].startswith(b'{"error"'):
                raise ConnectionError(f"a proxy answered {reply[0]}")
        except BaseException:
            connection.close()
            raise
        if connection.reusable:
            self._idle.append(connection)
        else:
            connection.close()
        return reply


def _close_all(connections: list[Connection]) -> None:
    while True:
        try:
            connections.pop().close()
        except IndexError:
            return
