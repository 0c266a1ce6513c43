"""Memory shared with workers. It has no name in any file system, so it cannot outlive them."""

import mmap
import os
import sys
import tempfile
import uuid


class SharedMemory:
    """Made before the workers start, so that they inherit it, and sized once the spaces are known.

    On Linux it is a memfd, which the size of `/dev/shm` does not limit.
    """

    def __init__(self) -> None:
        self.descriptors: list[int] = []
        self._tag = f"manyenv-{uuid.uuid4().hex}"
        if hasattr(os, "memfd_create"):
            self.descriptors.append(os.memfd_create("manyenv"))
        elif sys.platform != "win32":
            with tempfile.TemporaryFile() as file:
                self.descriptors.append(os.dup(file.fileno()))

    def create(self, size: int) -> mmap.mmap:
        for descriptor in self.descriptors:
            os.ftruncate(descriptor, size)
        return self.map(size)

    def map(self, size: int) -> mmap.mmap:
        if sys.platform == "win32":
            return mmap.mmap(-1, size, tagname=self._tag)
        return mmap.mmap(self.descriptors[0], size)

    def close(self) -> None:
        """Existing maps stay valid."""
        while self.descriptors:
            os.close(self.descriptors.pop())
