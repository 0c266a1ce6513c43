"""One kept HTTP connection.

`http.client` spends longer on a reply's headers than the server does on the whole request. So the
usual reply, short and whole in one read, is recognised here, and only the rest are left to it.
"""

import http.client
import io
import re
import socket
import ssl
from typing import Any

from manyenv.serving.wire import Reply

_USUAL_HEAD = re.compile(
    rb"HTTP/1\.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: (\d{1,9})\r\n"
    rb"(?:(?:Date|Server): [^\r\n]*\r\n)*\r\n"
)


class Connection:
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None, seconds: float) -> None:
        link = socket.create_connection((host, port), seconds)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = link if tls is None else tls.wrap_socket(link, server_hostname=host)
        self.reusable = True

    def exchange(self, request: bytes, seconds: float) -> Reply:
        if self._socket.gettimeout() != seconds:
            self._socket.settimeout(seconds)
        self._socket.sendall(request)
        data = self._socket.recv(4096)
        head = _USUAL_HEAD.match(data)
        if head and head.end() + int(head[1]) == len(data):
            return 200, data[head.end() :]
        rest: Any = _Resumed(data, self._socket)
        with http.client.HTTPResponse(rest) as response:
            response.begin()
            self.reusable = not response.will_close
            return response.status, response.read()

    def close(self) -> None:
        self._socket.close()


class _Resumed(io.RawIOBase):
    """A socket, with what has been read from it put back in front."""

    def __init__(self, data: bytes, link: socket.socket) -> None:
        self._data = io.BytesIO(data)
        self._socket = link

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._data.readinto(buffer) or self._socket.recv_into(buffer)
