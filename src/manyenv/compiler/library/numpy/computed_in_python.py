"""Values that compiled code can hold, but whose operators and methods call back into Python."""

import functools
import operator
from typing import Any

from manyenv.compiler.library.primitives import call_out
from manyenv.compiler.library.registry import static


@static
@functools.cache
def _method(name: str) -> Any:
    def call(value: Any, *args: Any, **keywords: Any) -> Any:
        return getattr(value, name)(*args, **keywords)

    call.__name__ = call.__qualname__ = name
    return call


class ComputedInPython:
    """A subclass has `_stands_for_`, `to_python` and `from_python`."""

    what: str
    methods: tuple[str, ...]
    is_mutable = False

    def __copy__(self, *memo: Any) -> Any:
        return call_out(_method("__copy__"), self) if self.is_mutable else self

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        if name not in self.methods:
            raise NotImplementedError(f"`{name}` of {self.what}")
        return lambda *args, **keywords: call_out(_method(name), self, *args, **keywords)


def _add_method(name: str, function: Any) -> None:
    setattr(ComputedInPython, f"__{name}__", lambda *operands: call_out(function, *operands))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"):
    _add_method(_name, getattr(operator, _name))
    _add_method(f"r{_name}", (lambda f: lambda a, b: f(b, a))(getattr(operator, _name)))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs"):
    _add_method(_name, getattr(operator, _name))
for _function in (bool, float, hash, str, repr, format):
    _add_method(_function.__name__, _function)
