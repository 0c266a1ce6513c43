"""F-strings that are passed to a call for its effects, as in `log(f"{state}")`.

Such a string is often dropped, or only printed. The call is first tried with it unformatted, which
serves if the call at most hands it to Python, and does not change what it tells of.
"""

import ast
import collections
import enum
from typing import Any

import numpy as np

from manyenv.compiler.analysis.heap_types import ITEM, HeapType
from manyenv.compiler.analysis.types import (
    ArrayType,
    ConstantType,
    RecordType,
    RefType,
    ScalarType,
    Type,
    WideType,
)
from manyenv.compiler.analysis.values import UNFORMATTED, Opaque, Unset
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.control import checkpoint, join_at, roll_back, run_path
from manyenv.compiler.evaluate.folding import is_immutable
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.library.primitives import Vector
from manyenv.compiler.program import Message

_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque, Vector, np.ndarray)
_ATOMS = (int, float, str, bytes, np.generic, type(None), Unset, enum.Enum)
# How many writes came before a value was read, and the types of the objects in it.
_Read = tuple[int, set[HeapType]]


def expression_statement(ev: Evaluator, node: ast.Expr) -> None:
    call: Any = node.value
    if (
        ev.frame.is_library
        or not _passes_text(call)
        or (site := ev.child("lazy")) in ev.facts.formatted
    ):
        ev.evaluate(call)
        return
    start, done = checkpoint(ev), ev.label()
    reads: list[_Read] = []

    def lazily() -> None:
        ev.site, ev.node = site, call
        function = ev.evaluate(call.func)
        args = [_argument(ev, arg, reads) for arg in call.args]
        ev.apply(function, args, {each.arg: ev.evaluate(each.value) for each in call.keywords})
        for writes, read in reads:
            if read and any(t is None or t.find() in read for t in ev.written[writes:]):
                raise Uncompilable("what the string tells of may change before it is formatted")

    run_path(ev, lazily, done)
    if len(ev.obstacles) > start.obstacles:
        roll_back(ev, start)
        ev.facts.formatted.add(site)
        ev.evaluate(call)
    else:
        join_at(ev, done)


def _passes_text(call: ast.expr) -> bool:
    if type(call) is not ast.Call or not all(keyword.arg for keyword in call.keywords):
        return False
    kinds = set(map(type, call.args))
    return ast.JoinedStr in kinds and ast.Starred not in kinds


def _argument(ev: Evaluator, node: ast.expr, reads: list[_Read]) -> Any:
    if type(node) is not ast.JoinedStr:
        return ev.evaluate(node)
    parts: list[Any] = []
    for part in node.values:
        if not isinstance(part, ast.FormattedValue):
            parts.append(ev.evaluate(part))
            continue
        value = ev.evaluate(part.value)
        read: set[HeapType] = set()
        reads.append((len(ev.written), read))
        spec = "" if part.format_spec is None else ev.evaluate(part.format_spec)
        is_plain = type(spec) is str and not (spec and part.conversion >= 0)
        if not (is_plain and _cannot_fail(ev, ev.heap.type_of(value), spec, read)):
            raise Uncompilable("formatting this may fail, or run the program's code")
        parts.append((value, part.conversion, spec))
    text = Message(tuple(parts))
    return str(text) if is_immutable(text) else Opaque(UNFORMATTED, text)


def _cannot_fail(ev: Evaluator, of: Type, spec: str, seen: set[Any]) -> bool:
    variant: Any
    for variant in of.variants.values():
        if type(variant) is ConstantType:
            variant = ev.heap.generalize(variant)
        cls: Any = getattr(variant, "cls", np.ndarray if type(variant) is ArrayType else object)
        if spec:
            if type(variant) not in (ScalarType, WideType) or not _takes(cls, spec):
                return False
        elif cls not in _CONTAINERS:
            if not issubclass(cls, _ATOMS):
                return False
        elif not all(_cannot_fail(ev, part, "", seen) for part in _parts(ev, variant, seen)):
            return False
    return True


def _parts(ev: Evaluator, variant: Any, seen: set[Any]) -> list[Type]:
    if type(variant) is RecordType:
        return list(variant.items)
    if type(variant) not in (RefType, ArrayType) or (target := variant.target.find()) in seen:
        return []
    seen.add(target)
    if type(variant) is ArrayType:
        return []
    names = [ITEM] if variant.cls is Vector else ev.heap.field_names(target)
    return [ev.heap.field(target, name) for name in names]


def _takes(cls: type, spec: str) -> bool:
    try:
        format(cls(1), spec)
    except (TypeError, ValueError):
        return False
    return not spec.endswith("c")
