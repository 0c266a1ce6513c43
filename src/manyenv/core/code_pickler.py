"""Cloudpickle, but a function that travels by value still knows its file."""

import io
import marshal
import types
from typing import Any

import cloudpickle

# The last that writes equal code as equal bytes.
_MARSHAL_VERSION = 2


class CodePickler(cloudpickle.Pickler):
    """Tracebacks and the compiler need the file's name, which cloudpickle would drop."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.CodeType:
            return marshal.loads, (marshal.dumps(value, _MARSHAL_VERSION),)
        return super().reducer_override(value)


def dumps_with_code(value: Any) -> bytes:
    file = io.BytesIO()
    CodePickler(file).dump(value)
    return file.getvalue()
