"""Framed messages over a socket. A peer that dies shows at once, as the end of the stream."""

import select
import socket
from collections.abc import Callable, Iterable

_HEADER = 8
_SHORT_READ, _LONG_READ = 1 << 14, 1 << 18


class Channel:
    """Raises `EOFError` once the other side has gone."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._inbox = bytearray()
        self._messages: list[bytes] = []

    def send(self, message: bytes) -> None:
        """Send on a blocking socket. An empty message only wakes the peer, and is not delivered."""
        try:
            self.socket.sendall(_frame(message))
        except ConnectionError:
            raise EOFError from None

    def send_while_reading(self, message: bytes, idle: Callable[[], None]) -> None:
        """Send on a non-blocking socket, reading meanwhile: the peer may be stuck sending too."""
        unsent: bytes | memoryview = _frame(message)
        while True:
            try:
                sent = self.socket.send(unsent)
            except BlockingIOError:
                sent = 0
            except ConnectionError:
                raise EOFError from None
            if sent == len(unsent):
                return
            unsent = memoryview(unsent)[sent:]
            if poller([self], writing=True)(100):
                self.read()
            else:
                idle()

    def read(self) -> None:
        """Take in what has arrived."""
        inbox = self._inbox
        try:
            data = self.socket.recv(_LONG_READ if inbox else _SHORT_READ)
        except BlockingIOError:
            return
        except ConnectionError:
            raise EOFError from None
        if not data:
            raise EOFError
        inbox += data
        while len(inbox) >= _HEADER:
            end = _HEADER + int.from_bytes(inbox[:_HEADER], "little")
            if len(inbox) < end:
                break
            if end > _HEADER:
                self._messages.append(bytes(inbox[_HEADER:end]))
            del inbox[:end]

    def take(self) -> list[bytes]:
        """The whole messages read so far."""
        messages, self._messages = self._messages, []
        return messages


def _frame(message: bytes) -> bytes:
    return len(message).to_bytes(_HEADER, "little") + message


Poll = Callable[[int], list[tuple[int, int]]]


def poller(channels: Iterable[Channel], writing: bool = False) -> Poll:
    """A function that waits some milliseconds for channels that can be read, or also written."""
    descriptors = [channel.socket.fileno() for channel in channels]
    if hasattr(select, "poll"):
        poll = select.poll()
        for descriptor in descriptors:
            poll.register(descriptor, select.POLLIN | (select.POLLOUT if writing else 0))
        return poll.poll

    def by_select(milliseconds: int) -> list[tuple[int, int]]:
        ready = select.select(descriptors, descriptors if writing else [], [], milliseconds / 1000)
        return [(descriptor, 0) for descriptor in {*ready[0], *ready[1]}]

    return by_select
