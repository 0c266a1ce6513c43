"""XLA's foreign function interface, as laid out in jaxlib's header `xla/ffi/api/c_api.h`.

A handler takes the address of a call frame, and returns that of an error or else null.
"""

import ctypes
import functools
import sys
import warnings
from pathlib import Path
from typing import Any

import jax

from manyenv.adapters.jax.c_header import Header

# Offsets, in 64-bit words. `differences` checks them against the installed header.
FRAME_EXTENSION, FRAME_API = 1, 2
FRAME_ARGUMENT_COUNT, FRAME_ARGUMENTS, FRAME_RESULT_COUNT, FRAME_RESULTS = 7, 9, 12, 14
BUFFER_DATA, BUFFER_RANK, BUFFER_DIMENSIONS = 3, 4, 5
API_CREATE_ERROR = 6
_EXTENSION_METADATA, _METADATA_VERSION, _METADATA_TRAITS = 3, 3, 4
_UNKNOWN_ERROR = 2

# All of memory, as words: several times quicker to read than ctypes structures.
MEMORY = memoryview((ctypes.c_char * (sys.maxsize & ~7)).from_address(0)).cast("B").cast("Q")

# The offset and the size in bytes of every field that a handler reads or writes.
_FIELDS = {
    "XLA_FFI_CallFrame.extension_start": (8 * FRAME_EXTENSION, 8),
    "XLA_FFI_CallFrame.api": (8 * FRAME_API, 8),
    "XLA_FFI_CallFrame.args.size": (8 * FRAME_ARGUMENT_COUNT, 8),
    "XLA_FFI_CallFrame.args.args": (8 * FRAME_ARGUMENTS, 8),
    "XLA_FFI_CallFrame.rets.size": (8 * FRAME_RESULT_COUNT, 8),
    "XLA_FFI_CallFrame.rets.rets": (8 * FRAME_RESULTS, 8),
    "XLA_FFI_Buffer.data": (8 * BUFFER_DATA, 8),
    "XLA_FFI_Buffer.rank": (8 * BUFFER_RANK, 8),
    "XLA_FFI_Buffer.dims": (8 * BUFFER_DIMENSIONS, 8),
    "XLA_FFI_Api.XLA_FFI_Error_Create": (8 * API_CREATE_ERROR, 8),
    "XLA_FFI_Metadata_Extension.metadata": (8 * _EXTENSION_METADATA, 8),
    "XLA_FFI_Metadata.api_version.major_version": (8 * _METADATA_VERSION, 4),
    "XLA_FFI_Metadata.api_version.minor_version": (8 * _METADATA_VERSION + 4, 4),
    "XLA_FFI_Metadata.traits": (8 * _METADATA_TRAITS, 4),
    "XLA_FFI_Error_Create_Args.struct_size": (0, 8),
    "XLA_FFI_Error_Create_Args.extension_start": (8, 8),
    "XLA_FFI_Error_Create_Args.message": (16, 8),
    "XLA_FFI_Error_Create_Args.errc": (24, 4),
}
_VERSION = ("XLA_FFI_API_MAJOR", "XLA_FFI_API_MINOR")


@functools.cache
def installed_header() -> Header:
    """An empty one, if jaxlib came without it."""
    try:
        return Header((Path(jax.ffi.include_dir()) / "xla/ffi/api/c_api.h").read_text("utf-8"))
    except OSError:
        return Header("")


def differences(header: Header) -> list[str]:
    """What is not as our handlers need it. Additions that move nothing are no difference."""
    found = [path for path, place in _FIELDS.items() if header.field(path) != place]
    # We allocate this struct, so a field at its end would be missing from ours.
    if header.size("XLA_FFI_Error_Create_Args") != ctypes.sizeof(_ErrorArguments):
        found.append("the size of XLA_FFI_Error_Create_Args")
    if header.constants.get("XLA_FFI_Error_Code_UNKNOWN") != _UNKNOWN_ERROR:
        found.append("XLA_FFI_Error_Code_UNKNOWN")
    return found + [name for name in _VERSION if name not in header.constants]


def is_usable() -> bool:
    """Whether handlers of ours can be called by a program on the CPU."""
    if changed := differences(installed_header()):
        warnings.warn(
            f"JAX {jax.__version__} lays out XLA's FFI in a way that manyenv does not know "
            f"({changed[0]} differs), so to_jax() falls back to Python callbacks. The results "
            "are the same, but slower to come.",
            stacklevel=4,
        )
        return False
    return True


def register(name: str, handler: int) -> None:
    """The code at the address `handler` must stay alive for good, and a name is taken for good."""
    function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(handler)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function), platform="cpu")


def keep_for_good(owner: object) -> None:
    """Past the end of the interpreter too, when another thread may still be in a program."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


def word(address: int, index: int) -> int:
    return MEMORY[(address >> 3) + index]


def answer_inquiry(frame: int) -> bool:
    """A frame with an extension only asks which version the handler speaks. Was this one?"""
    extension = word(frame, FRAME_EXTENSION)
    if not extension:
        return False
    version: Any = [installed_header().constants[name] for name in _VERSION]
    metadata = word(extension, _EXTENSION_METADATA)
    (ctypes.c_int32 * 2).from_address(metadata + 8 * _METADATA_VERSION)[:] = version
    ctypes.c_uint32.from_address(metadata + 8 * _METADATA_TRAITS).value = 0
    return True


class _ErrorArguments(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_size_t),
        ("extension", ctypes.c_void_p),
        ("message", ctypes.c_char_p),
        ("code", ctypes.c_int),
    ]


def error_request(message: bytes) -> ctypes.Structure:
    """The argument of XLA's function that creates an error."""
    return _ErrorArguments(ctypes.sizeof(_ErrorArguments), None, message, _UNKNOWN_ERROR)


def create_error(frame: int, error: BaseException) -> int:
    """What a handler returns to have JAX raise `JaxRuntimeError`."""
    message = f"{type(error).__name__}: {error}".replace("\0", " ").encode(errors="replace")
    arguments = error_request(message)
    prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    create = prototype(word(word(frame, FRAME_API), API_CREATE_ERROR))
    return create(ctypes.addressof(arguments))
