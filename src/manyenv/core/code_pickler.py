"""Cloudpickle, but a function that travels by value still knows its file."""

import io
import marshal
import sys
import types
from typing import Any

import cloudpickle

# The last that writes equal code as equal bytes.
_MARSHAL_VERSION = 2
# Since Python 3.14 code may have slices among its constants, which that version cannot write.
_HAS_SLICES = sys.version_info >= (3, 14)
_SLICE = (
    StopIteration  # Begins a slice's tuple. It can be written, and is never a constant of code.
)


def _convert(constant: Any, to_slices: bool) -> Any:
    if type(constant) is slice:
        return _SLICE, constant.start, constant.stop, constant.step
    if type(constant) is types.CodeType:
        return constant.replace(co_consts=_convert(constant.co_consts, to_slices))
    if type(constant) is not tuple:
        return constant
    if to_slices and constant and constant[0] is _SLICE:
        return slice(*constant[1:])
    return tuple(_convert(item, to_slices) for item in constant)


def code_to_bytes(code: types.CodeType) -> bytes:
    """Equal code gives equal bytes."""
    return marshal.dumps(_convert(code, False) if _HAS_SLICES else code, _MARSHAL_VERSION)


def _code_from_bytes(data: bytes) -> Any:
    return _convert(marshal.loads(data), True)


class CodePickler(cloudpickle.Pickler):
    """Tracebacks and the compiler need the file's name, which cloudpickle would drop."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.CodeType:
            return _code_from_bytes if _HAS_SLICES else marshal.loads, (code_to_bytes(value),)
        return super().reducer_override(value)


def dumps_with_code(value: Any) -> bytes:
    file = io.BytesIO()
    CodePickler(file).dump(value)
    return file.getvalue()
