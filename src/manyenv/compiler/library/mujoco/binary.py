"""The C library behind the `mujoco` package, once it is known to be one that we can call."""

import ctypes
import functools
import os
import re
from pathlib import Path

import numpy as np

_FILES = ("libmujoco.so*", "libmujoco.*dylib")
# The oldest release, and the first whose changes may go unseen by the checks here.
_OLDEST, _TOO_NEW = (3, 3), (5, 0)
# A thread's own handlers of errors and warnings, as the bindings set them. Later releases have one.
LOG_HANDLER = "_mjPRIVATE_setTlsLogHandler"
ERROR_HANDLER, WARNING_HANDLER = "_mjPRIVATE__set_tls_error_fn", "_mjPRIVATE__set_tls_warning_fn"
CLOCK = "mjcb_time"


def unsupported(reason: str) -> NotImplementedError:
    import mujoco

    return NotImplementedError(f"MuJoCo {mujoco.__version__} cannot be compiled: {reason}")


@functools.cache
def library() -> ctypes.CDLL:
    """Raises `NotImplementedError` with the reason why it cannot be called."""
    import mujoco

    release = tuple(map(int, re.findall(r"\d+", mujoco.__version__)[:2]))
    if not _OLDEST <= release < _TOO_NEW:
        raise unsupported("the releases that can are those from 3.3 to 4.x")
    if os.name != "posix":
        raise unsupported("its errors can be caught only on Linux and macOS")
    folder = Path(mujoco.__file__).parent
    paths = [path for pattern in _FILES for path in folder.glob(pattern)]
    if len(paths) != 1 or np.float64 != getattr(mujoco, "MJTNUM_DTYPE", np.float64):
        raise unsupported(f"{folder} does not hold one library of double precision")
    try:
        # Only the copy that the bindings have loaded will do.
        loaded = ctypes.CDLL(str(paths[0]), mode=os.RTLD_NOLOAD)
    except OSError:
        raise unsupported(f"the bindings do not use {paths[0]}") from None
    handlers = [LOG_HANDLER] if hasattr(loaded, LOG_HANDLER) else [ERROR_HANDLER, WARNING_HANDLER]
    for name in ("mj_version", CLOCK, *handlers, *callback_names()):
        if not hasattr(loaded, name):
            raise unsupported(f"its library lacks {name}")
    if loaded.mj_version() != mujoco.mjVERSION_HEADER:
        raise unsupported("its library and its bindings are of different releases")
    return loaded


def address_of_symbol(name: str) -> int:
    if not hasattr(library(), name):
        raise unsupported(f"its library lacks {name}")
    return ctypes.addressof(ctypes.c_char.in_dll(library(), name))


@functools.cache
def callback_names() -> tuple[str, ...]:
    """The global function pointers through which a program can change the physics."""
    import mujoco

    names = (name.removeprefix("get_") for name in dir(mujoco) if name.startswith("get_mjcb_"))
    return tuple(name for name in names if name != CLOCK)


def has_callbacks() -> bool:
    return any(ctypes.c_void_p.in_dll(library(), name).value for name in callback_names())
