"""MuJoCo's batch API (`mujoco/mjbatch.h`), from the library that the `mujoco` package loads.

`mujoco.batch` wraps the same API but leaves out `mjb_apply`, the only way to run
`mj_rnePostConstraint` after a step without a Python call for each env. ctypes releases the GIL.
"""

import ctypes
import functools
import math
import weakref
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int, c_void_p
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

_FILES = ("libmujoco.so*", "libmujoco.*dylib", "mujoco.dll")
_ROWS = (c_void_p, c_void_p, c_int)  # The batch, row numbers, and how many.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "mjb_defaultConfig": (None, c_void_p),
    "mjb_makeBatch": (c_void_p, c_void_p, c_int, c_void_p, c_char_p, c_int),
    "mjb_deleteBatch": (None, c_void_p),
    "mjb_nstate": (c_int, c_void_p),
    "mjb_state": (c_void_p, c_void_p),
    "mjb_stateComponent": (c_void_p, c_void_p, c_int, POINTER(c_int)),
    "mjb_output": (c_void_p, c_void_p, c_char_p, c_void_p, c_void_p),
    "mjb_warning": (c_void_p, c_void_p),
    "mjb_status": (c_void_p, c_void_p),
    "mjb_error": (c_char_p, c_void_p, c_int),
    "mjb_step": (c_int, *_ROWS, c_int, c_int),
    "mjb_forward": (c_int, *_ROWS, c_int),
    "mjb_reset": (c_int, *_ROWS, c_void_p, c_int),
    "mjb_apply": (c_int, *_ROWS, c_void_p, c_void_p, c_int),
}


class _Config(ctypes.Structure):
    # The spare bytes take the defaults of whatever fields a later release adds.
    _fields_ = [("nthread", c_int), ("persistent", c_bool), ("spare", c_char * 256)]


@functools.cache
def library() -> ctypes.CDLL:
    folder = Path(mujoco.__file__).parent
    paths = [path for pattern in _FILES for path in folder.glob(pattern)]
    if len(paths) != 1 or np.float64 != mujoco.MJTNUM_DTYPE:
        raise OSError(f"{folder} does not hold one MuJoCo library of double precision")
    loaded = ctypes.CDLL(str(paths[0]))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


class NativeBatch:
    """Owns an `mjBatch`, which lives until this object and every array over it are gone."""

    def __init__(self, model: Any, count: int, threads: int, persistent: bool) -> None:
        api, config, error = library(), _Config(), ctypes.create_string_buffer(1024)
        api.mjb_defaultConfig(ctypes.byref(config))
        config.nthread, config.persistent = threads, persistent
        source = model._address  # noqa: SLF001
        self.address = api.mjb_makeBatch(source, count, ctypes.byref(config), error, len(error))
        if not self.address:
            raise MemoryError(f"MuJoCo cannot hold {count} envs: {error.value.decode()}")
        self._count = count
        # Not at exit, when a daemon thread may still be stepping.
        weakref.finalize(self, api.mjb_deleteBatch, self.address).atexit = False

    def array(self, address: int | None, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """The batch's memory at `address`, as an array with `shape` for each row."""
        size = self._count * math.prod(shape) * np.dtype(dtype).itemsize
        if not size:
            return np.zeros((self._count, *shape), dtype)
        if not address:
            raise MemoryError("MuJoCo gave no memory for a field")
        memory: Any = (c_char * size).from_address(address)
        memory.owner = self
        return np.frombuffer(memory, dtype).reshape(self._count, *shape)
