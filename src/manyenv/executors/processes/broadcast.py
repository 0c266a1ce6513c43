"""Wakes all the sleeping workers of a pool with one system call, on Linux.

If they are woken one by one, the first may take the pool's core before it has woken the rest.
"""

import os
import select
from collections.abc import Callable

from manyenv.executors.processes.channel import Channel, poller

_HOUR = 3600


class Broadcast:
    """Workers inherit its `descriptors`, of which other systems have none."""

    def __init__(self) -> None:
        self.descriptors = [os.eventfd(0)] if hasattr(os, "eventfd") else []

    def send(self) -> None:
        os.eventfd_write(self.descriptors[0], 1)

    def sleeper(self, channel: Channel) -> Callable[[], bool]:
        """A function that sleeps until it is woken, and returns whether `channel` can be read."""
        if not self.descriptors:
            poll = poller([channel])
            return lambda: bool(poll(1000 * _HOUR))
        events, own = select.epoll(), channel.socket.fileno()
        events.register(own, select.EPOLLIN)
        # Each write is an edge for every worker, so nobody has to read the count back to zero.
        events.register(self.descriptors[0], select.EPOLLIN | select.EPOLLET)
        return lambda: own in dict(events.poll(_HOUR, 2))

    def close(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())
