"""One kept HTTP connection.

Replies are parsed by httptools, as `http.client` would add a tenth to the time of a whole call.
"""

import socket
import ssl

import httptools

from manyenv.serving.wire import Reply

_READ_BYTES = 2**16


class Connection:
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None, seconds: float) -> None:
        link = socket.create_connection((host, port), seconds)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = link if tls is None else tls.wrap_socket(link, server_hostname=host)
        self._response = _Response()
        self.reusable = True

    def exchange(self, request: bytes, seconds: float) -> Reply:
        if self._socket.gettimeout() != seconds:
            self._socket.settimeout(seconds)
        self._socket.sendall(request)
        response = self._response
        response.begin()
        while not response.complete:
            response.feed(self._socket.recv(_READ_BYTES))
        self.reusable = response.keep_alive
        return response.status, b"".join(response.body)

    def close(self) -> None:
        self._socket.close()


class _Response:
    """Reads one reply after another. The parser calls the `on_` methods."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self.begin()

    def begin(self) -> None:
        self.status = 0
        self.body: list[bytes] = []
        self.complete = self.keep_alive = self._has_length = False

    def feed(self, data: bytes) -> None:
        if not data:
            # A body with no stated length ends with the connection.
            if self.status < 200 or self._has_length:
                raise ConnectionError("the connection closed before the reply was complete")
            self.complete = True
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise ConnectionError(f"the reply is not HTTP: {error}") from None

    def on_header(self, name: bytes, value: bytes) -> None:
        self._has_length |= name.lower() in (b"content-length", b"transfer-encoding")

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()

    def on_body(self, data: bytes) -> None:
        self.body.append(data)

    def on_message_complete(self) -> None:
        # A status below 200 comes before the real reply.
        self.complete = self.status >= 200
        self.keep_alive = self._parser.should_keep_alive()
