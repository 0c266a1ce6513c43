"""Framed messages over a socket, and waits that poll briefly and then sleep.

The socket is the signal as well as the carrier: a system call orders the shared-memory writes
before it on every processor, and a peer that dies shows at once as the end of the stream.
"""

import os
import select
import socket
import time
from collections.abc import Callable, Iterable

_HEADER = 8
_EMPTY_FRAME = bytes(_HEADER)
_READ_SIZE = 1 << 16
_yield_core: Callable[[], None] = getattr(os, "sched_yield", lambda: time.sleep(0))


class Channel:
    """Raises `EOFError` once the other side has gone. An empty message is the cheapest signal."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._inbox = bytearray()
        self._messages: list[bytes] = []

    def send(self, message: bytes) -> None:
        """Send on a blocking socket."""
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
            if Waiter([self], writing=True).wait(0.0, 0.1):
                self.read()
            else:
                idle()

    def read(self) -> None:
        """Take in what has arrived."""
        try:
            data = self.socket.recv(_READ_SIZE)
        except BlockingIOError:
            return
        except ConnectionError:
            raise EOFError from None
        if not data:
            raise EOFError
        inbox = self._inbox
        if data == _EMPTY_FRAME and not inbox:
            self._messages.append(b"")
            return
        inbox += data
        while len(inbox) >= _HEADER:
            end = _HEADER + int.from_bytes(inbox[:_HEADER], "little")
            if len(inbox) < end:
                break
            self._messages.append(bytes(inbox[_HEADER:end]))
            del inbox[:end]

    def take(self) -> list[bytes]:
        """The whole messages read so far."""
        messages, self._messages = self._messages, []
        return messages


def _frame(message: bytes) -> bytes:
    return len(message).to_bytes(_HEADER, "little") + message if message else _EMPTY_FRAME


class Waiter:
    """Waits until one of some channels can be read (or, with `writing`, written)."""

    def __init__(self, channels: Iterable[Channel], writing: bool = False) -> None:
        descriptors = [channel.socket.fileno() for channel in channels]
        self._poll: Callable[[float], list[tuple[int, int]]]
        if hasattr(select, "poll"):
            poller = select.poll()
            for descriptor in descriptors:
                poller.register(descriptor, select.POLLIN | (select.POLLOUT if writing else 0))
            self._poll = poller.poll
        else:
            self._poll = lambda milliseconds: _select(descriptors, writing, milliseconds / 1000)

    def wait(self, poll_seconds: float, sleep_seconds: float) -> list[tuple[int, int]]:
        """The (descriptor, events) that are ready; none if the time runs out."""
        poll = self._poll
        if poll_seconds:
            deadline = time.perf_counter() + poll_seconds
            while time.perf_counter() < deadline:
                if ready := poll(0):
                    return ready
                _yield_core()
        return poll(sleep_seconds * 1000)


def _select(descriptors: list[int], writing: bool, seconds: float) -> list[tuple[int, int]]:
    readable, writable, _ = select.select(descriptors, descriptors if writing else [], [], seconds)
    return [(descriptor, 0) for descriptor in {*readable, *writable}]
