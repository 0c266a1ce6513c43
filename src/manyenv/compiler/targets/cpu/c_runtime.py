"""Binds the C functions that object code calls to the ones that Python itself calls."""

import ctypes
import struct
import sys
from typing import Any

from manyenv.core.errors import CompileError

# A symbol of ELF, which llvmlite makes on Windows too: where its name starts, and its section.
_SYMBOL = struct.Struct("<I2xH16x")
_UNDEFINED = 0
# LLVM probes a large stack frame with the first, and names the second wherever there is a float.
_IN_NTDLL = ("__chkstk", "_fltused")


def bind_c_runtime(builder: Any, object_code: bytes) -> None:
    """A process on Windows holds several C libraries, each with its own heap and rounding."""
    if sys.platform == "win32":
        for name in undefined_symbols(object_code):
            builder.import_symbol(name, _address_on_windows(name))
    else:
        builder.add_current_process()


def undefined_symbols(object_code: bytes) -> list[str]:
    import llvmlite.binding as llvm

    tables = {
        section.name(): section.data()
        for section in llvm.ObjectFileRef.from_data(object_code).sections()
        if section.name() in (b".symtab", b".strtab")
    }
    names = tables[b".strtab"]
    return [
        names[start : names.index(0, start)].decode()
        for start, section in _SYMBOL.iter_unpack(tables[b".symtab"])
        if start and section == _UNDEFINED
    ]


def _address_on_windows(name: str) -> int:
    library = ctypes.CDLL("ntdll" if name in _IN_NTDLL else "ucrtbase")
    try:
        function = library["_hypotf" if name == "hypotf" else name]
    except AttributeError:
        raise CompileError(
            f"the compiled code cannot be linked: Windows has no C function {name}"
        ) from None
    return ctypes.cast(function, ctypes.c_void_p).value or 0
