"""Memory shared with workers. It has no name in any file system, so it cannot outlive them."""

import ctypes
import functools
import mmap
import os
import sys
import tempfile
import uuid
from typing import Any

NAME = "manyenv"
_MAP_FIXED, _MFD_CLOEXEC = 0x10, 1
# Without it, Linux refuses a private map of a file that is larger than the machine's memory.
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0


class SharedMemory:
    """Made before the workers start, so that they inherit it, and sized once the spaces are known.

    On Linux it is a memfd, which the size of `/dev/shm` does not limit.
    """

    def __init__(self) -> None:
        self.descriptors = [] if sys.platform == "win32" else [nameless_file()]
        self._tag = new_tag()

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


class PrivateMap(mmap.mmap):
    """Copy-on-write memory. An array over it is as much its holder's own as any other."""


def new_tag() -> str:
    """A name for memory on Windows."""
    return f"{NAME}-{uuid.uuid4().hex}"


def nameless_file() -> int:
    # Not `os.memfd_create`, which a Python built for an old C library lacks, as conda's does.
    if sys.platform == "linux" and hasattr(_libc(), "memfd_create"):
        descriptor = _libc().memfd_create(NAME.encode(), _MFD_CLOEXEC)
        if descriptor >= 0:
            return descriptor
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def map_file(descriptor: int, offset: int, size: int, shared: bool) -> mmap.mmap:
    """A writable map that, unlike those of Python's `mmap`, does not hold a descriptor open."""
    memory = (mmap.mmap if shared else PrivateMap)(
        -1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE
    )
    map_over(memory, descriptor, offset, shared)
    return memory


def map_over(memory: mmap.mmap, descriptor: int, offset: int, shared: bool) -> None:
    """Put part of a file at the addresses of `memory`, which unmaps it when it is freed."""
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    flags = _MAP_FIXED | _MAP_NORESERVE | (mmap.MAP_SHARED if shared else mmap.MAP_PRIVATE)
    access = mmap.PROT_READ | mmap.PROT_WRITE
    if _libc().mmap(address, len(memory), access, flags, descriptor, offset) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
    return libc
