"""Framed messages over a socket. A peer that dies shows at once, as the end of the stream."""

import contextlib
import select
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterable

_HEADER = 8
_EMPTY = bytes(_HEADER)
_SHORT_READ, _LONG_READ = 1 << 14, 1 << 18


class Channel:
    """Raises `EOFError` once the other side has gone.

    Attributes:
        backlog_bytes: How much has been left to the sender thread, and is not yet sent.
    """

    def __init__(self, connection: socket.socket) -> None:
        # Not `MSG_DONTWAIT` for each send: macOS ignores it, and Windows lacks it.
        connection.setblocking(False)
        if connection.family == socket.AF_INET:  # Windows makes its socket pairs of TCP.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self._inbox = bytearray()
        self._messages: list[bytes] = []
        # Re-entrant, as a finalizer or a signal handler may log in the middle of a send.
        self._lock = threading.RLock()
        self._backlog: list[bytes] | None = None  # A list while the sender thread runs.
        self._sender: threading.Thread | None = None
        self.backlog_bytes = 0

    def send(self, message: bytes) -> None:
        """Never waits: what the socket cannot take yet is left to a thread, as the peer is busy.

        An empty message only wakes the peer, and is not delivered.
        """
        frame = len(message).to_bytes(_HEADER, "little") + message
        with self._lock:
            if self._backlog is not None:
                self._backlog.append(frame)
                self.backlog_bytes += len(frame)
                return
            try:
                sent = self.socket.send(frame)
            except BlockingIOError:
                sent = 0
            except ConnectionError:
                raise EOFError from None
            if sent < len(frame):
                self._backlog, self.backlog_bytes = [frame[sent:]], len(frame) - sent
                self._sender = threading.Thread(
                    target=self._drain, name="manyenv-send", daemon=True
                )
                self._sender.start()

    def _drain(self) -> None:
        # If the peer has gone, the reader will see it.
        with contextlib.suppress(OSError, ValueError):
            while True:
                with self._lock:
                    frames, self._backlog = self._backlog, [] if self._backlog else None
                if not frames:
                    return
                unsent = memoryview(b"".join(frames))
                while unsent:
                    self._await(selectors.EVENT_WRITE)
                    with contextlib.suppress(BlockingIOError):
                        sent = self.socket.send(unsent)
                        unsent = unsent[sent:]
                        with self._lock:
                            self.backlog_bytes -= sent

    def _await(self, event: int) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self.socket, event)
            selector.select()

    def stop_sending(self) -> None:
        """The peer sees the end of the stream, and can still send."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def finish_sending(self) -> None:
        if self._sender is not None:
            self._sender.join()

    def close(self) -> None:
        # `shutdown` ends the stream even if a fork of this process holds the socket too.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        if self._sender is not None and self._sender is not threading.current_thread():
            self._sender.join(1.0)
        self.socket.close()

    def read(self, size: int = 0) -> None:
        """Take in what has arrived, up to `size` bytes if that is given. Waits if nothing has."""
        inbox = self._inbox
        try:
            data = self.socket.recv(size or (_LONG_READ if inbox else _SHORT_READ))
        except BlockingIOError:
            self._await(selectors.EVENT_READ)
            return self.read(size)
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

    def skip_wake_up(self) -> bool:
        """If the next thing to have arrived is an empty message, drop it and return True."""
        try:
            if self._inbox or self.socket.recv(_HEADER, socket.MSG_PEEK) != _EMPTY:
                return False
            return bool(self.socket.recv(_HEADER))
        except OSError:
            return False

    def partial(self) -> bytes:
        """The first byte of a message whose end has yet to come, if there is one."""
        return bytes(self._inbox[_HEADER : _HEADER + 1])

    def take(self) -> list[bytes]:
        """The whole messages read so far."""
        messages, self._messages = self._messages, []
        return messages


Poll = Callable[[int], list[tuple[int, int]]]


def poller(channels: Iterable[Channel]) -> Poll:
    """A function that waits some milliseconds for channels that can be read."""
    descriptors = [channel.socket.fileno() for channel in channels]
    if hasattr(select, "poll"):
        poll = select.poll()
        for descriptor in descriptors:
            poll.register(descriptor, select.POLLIN)
        return poll.poll

    def by_select(milliseconds: int) -> list[tuple[int, int]]:
        if not descriptors:  # Windows takes that for a mistake.
            time.sleep(milliseconds / 1000)
            return []
        ready, _, _ = select.select(descriptors, [], [], milliseconds / 1000)
        return [(descriptor, 0) for descriptor in ready]

    return by_select
