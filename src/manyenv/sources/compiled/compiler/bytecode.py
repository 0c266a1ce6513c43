"""Rewrites what Numba cannot read in a function: `super()`, and keyword-only parameters."""

import dis
import inspect
import types
from typing import Any, NamedTuple

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")


class Inherited(NamedTuple):
    """Stands for `super().<name>`. The call to it still lacks `self`."""

    name: str
    member: Any


def resolve_super(function: types.FunctionType, cls: type) -> types.FunctionType:
    """`function`, with each `super().name` replaced by a global that holds an `Inherited`."""
    code = function.__code__
    if "super" not in code.co_names or "__class__" not in code.co_freevars:
        return function
    assert function.__closure__ is not None
    owner = function.__closure__[code.co_freevars.index("__class__")].cell_contents
    later = cls.__mro__[cls.__mro__.index(owner) + 1 :] if owner in cls.__mro__ else ()
    raw, names, scope = bytearray(code.co_code), list(code.co_names), dict(function.__globals__)
    instructions = list(dis.get_instructions(code))
    for i, first in enumerate(instructions):
        if first.opname != "LOAD_GLOBAL" or first.argval != "super":
            continue
        last = next(
            j for j in range(i, len(instructions)) if instructions[j].opname in _ATTRIBUTE_LOADS
        )
        name = instructions[last].argval
        member = next((vars(base)[name] for base in later if name in vars(base)), None)
        names.append(f"super().{name}")
        scope[names[-1]] = Inherited(name, member)
        start = instructions[i - 1] if instructions[i - 1].opname == "EXTENDED_ARG" else first
        load = _load_for_call(len(names) - 1)
        length = instructions[last + 1].offset - start.offset
        padding = bytes([dis.opmap["NOP"], 0]) * ((length - len(load)) // 2)
        raw[start.offset : start.offset + length] = load + padding
    patched = code.replace(co_code=bytes(raw), co_names=tuple(names))
    result = types.FunctionType(patched, scope, None, function.__defaults__, function.__closure__)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def without_keyword_only(function: types.FunctionType) -> types.FunctionType:
    """`function`, with its keyword-only parameters made ordinary ones."""
    code = function.__code__
    if not code.co_kwonlyargcount or code.co_flags & inspect.CO_VARARGS:
        return function
    count = code.co_argcount + code.co_kwonlyargcount
    keywords = code.co_varnames[code.co_argcount : count]
    # A required one gets None, which no valid call leaves in place.
    defaults = (*(function.__defaults__ or ()), *map((function.__kwdefaults__ or {}).get, keywords))
    plain = code.replace(co_argcount=count, co_kwonlyargcount=0)
    return types.FunctionType(plain, function.__globals__, None, defaults, function.__closure__)


def _load_for_call(index: int) -> bytes:
    """LOAD_GLOBAL of `co_names[index]`, set to push the NULL of a call, with its cache entries."""
    template = (lambda: inspect).__code__
    load, following = [i for i in dis.get_instructions(template) if i.opname != "RESUME"][:2]
    high, low = divmod(index << 1 | 1, 256)
    prefix = [dis.opmap["EXTENDED_ARG"], high] if high else []
    return bytes([*prefix, load.opcode, low]) + bytes(following.offset - load.offset - 2)
