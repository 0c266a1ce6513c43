"""XLA's foreign function interface, as laid out in jaxlib's header `xla/ffi/api/c_api.h`.

A handler takes the address of a call frame, and returns that of an error or else null.
"""

import ctypes
import re
import sys
import warnings
from pathlib import Path

import jax

# The versions whose structures are known to have the offsets below, which count 64-bit words.
KNOWN_VERSIONS = ((0, 3), (0, 4), (0, 5))
FRAME_EXTENSION, FRAME_API = 1, 2
FRAME_ARGUMENT_COUNT, FRAME_ARGUMENTS, FRAME_RESULT_COUNT, FRAME_RESULTS = 7, 9, 12, 14
BUFFER_DATA, BUFFER_RANK, BUFFER_DIMENSIONS = 3, 4, 5
API_CREATE_ERROR = 6
_EXTENSION_METADATA, _METADATA_VERSION, _METADATA_TRAITS = 3, 3, 4
_UNKNOWN_ERROR = 2

# All of memory, as words: several times quicker to read than ctypes structures.
MEMORY = memoryview((ctypes.c_char * (sys.maxsize & ~7)).from_address(0)).cast("B").cast("Q")


def installed_version() -> tuple[int, ...] | None:
    try:
        header = (Path(jax.ffi.include_dir()) / "xla/ffi/api/c_api.h").read_text("utf-8")
    except OSError:
        return None
    return tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)))


VERSION = installed_version()


def is_usable() -> bool:
    """Whether handlers of ours can be called. They run on the CPU alone."""
    if VERSION not in KNOWN_VERSIONS:
        warnings.warn(
            f"JAX {jax.__version__} has version {VERSION} of XLA's FFI, which manyenv does not "
            "know, so to_jax() falls back to Python callbacks. The results are the same, but "
            "slower to come.",
            stacklevel=4,
        )
        return False
    return jax.default_backend() == "cpu"


def register(name: str, handler: int) -> None:
    """The code at the address `handler` must stay alive for good, and a name is taken for good."""
    function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(handler)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function), platform="cpu")


def word(address: int, index: int) -> int:
    return MEMORY[(address >> 3) + index]


def answer_inquiry(frame: int) -> bool:
    """A frame with an extension only asks which version the handler speaks. Was this one?"""
    extension = word(frame, FRAME_EXTENSION)
    if not extension:
        return False
    assert VERSION is not None
    metadata = word(extension, _EXTENSION_METADATA)
    (ctypes.c_int32 * 2).from_address(metadata + 8 * _METADATA_VERSION)[:] = list(VERSION)
    ctypes.c_uint32.from_address(metadata + 8 * _METADATA_TRAITS).value = 0
    return True


class _ErrorArguments(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_size_t),
        ("extension", ctypes.c_void_p),
        ("message", ctypes.c_char_p),
        ("code", ctypes.c_int),
    ]


def create_error(frame: int, error: BaseException) -> int:
    """What a handler returns to have JAX raise `JaxRuntimeError`."""
    message = f"{type(error).__name__}: {error}".replace("\0", " ").encode(errors="replace")
    arguments = _ErrorArguments(ctypes.sizeof(_ErrorArguments), None, message, _UNKNOWN_ERROR)
    prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    create = prototype(word(word(frame, FRAME_API), API_CREATE_ERROR))
    return create(ctypes.addressof(arguments))
