"""Truth, and the operators on values of every kind."""

import enum
import functools
import operator as op
import types
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import (
    Array,
    Choice,
    Opaque,
    Ref,
    Scalar,
    Union,
    Value,
    WideInt,
    class_of,
    is_number,
)
from manyenv.compiler.evaluate import masks, numbers
from manyenv.compiler.evaluate.classes import (
    MISSING,
    call_method,
    class_attribute,
    is_readable,
    python_class,
    type_name,
)
from manyenv.compiler.evaluate.containers import fixed_dict, fixed_items, make_list
from manyenv.compiler.evaluate.control import split, split_all
from manyenv.compiler.evaluate.deferred import call_out
from manyenv.compiler.evaluate.faults import fail, fail_as, unusable
from manyenv.compiler.evaluate.folding import NOT_FOLDED, is_constant
from manyenv.compiler.evaluate.identity import identical
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.tables import precompute, tabulate
from manyenv.compiler.library import native_enums
from manyenv.compiler.library.equality import same
from manyenv.compiler.library.objects import is_foreign

_SYMBOLS: dict[Any, str] = {op.add: "+", op.sub: "-", op.mul: "*", op.truediv: "/", op.mod: "%"}
_SYMBOLS |= {
    op.pow: "** or pow()",
    op.lshift: "<<",
    op.rshift: ">>",
    op.matmul: "@",
    op.floordiv: "//",
}
_SYMBOLS |= {op.and_: "&", op.or_: "|", op.xor: "^", op.neg: "-", op.pos: "+", op.invert: "~"}
_SYMBOLS |= {op.lt: "<", op.le: "<=", op.gt: ">", op.ge: ">="}
_LONGEST_FIXED = 64
_MOST_LENGTHS = 4


def _dunder(operator: Any, prefix: str = "") -> str:
    return f"__{prefix}{operator.__name__.rstrip('_')}__"


def truth(ev: Evaluator, value: Any) -> Any:
    kind = type(value)
    if kind is bool or value is None:
        return bool(value)
    if kind is Scalar or kind is WideInt:
        return numbers.cast(ev, value, bool)
    if kind is Union:
        return split(ev, value, functools.partial(truth, ev))
    if kind is Opaque:
        raise unusable(value, "test")
    if is_number(value) or kind is str or kind is range:
        return bool(value)
    if not hasattr(kind, "__bool__") and (size := fixed_length(ev, value)) is not None:
        return size > 0
    cls = python_class(value)
    methods = [m for m in ("__bool__", "__len__") if class_attribute(ev, cls, m) is not MISSING]
    if not methods:
        return True
    if (known := precompute(ev, bool, (value,), {}, modelled=True)) is not NOT_FOLDED:
        return known
    return truth(ev, call_method(ev, value, methods[0]))


def fixed_length(ev: Evaluator, value: Any) -> int | None:
    for items in (fixed_items(ev, value), fixed_dict(ev, value)):
        if items is not None:
            return len(items)
    return None


def length(ev: Evaluator, value: Any) -> Any:
    kind = type(value)
    if kind is Union:
        return split(ev, value, functools.partial(length, ev))
    if kind is Array or kind is np.ndarray:
        return value.shape[0] if value.shape else fail(ev, TypeError, "len() of unsized object")
    if kind is Opaque:
        raise unusable(value, "measure")
    if (size := fixed_length(ev, value)) is not None:
        return size
    if isinstance(value, enum.EnumType):
        return len(value)
    if (known := precompute(ev, len, (value,), {}, modelled=True)) is not NOT_FOLDED:
        return known
    if (size := call_method(ev, value, "__len__")) is MISSING:
        fail(ev, TypeError, f"object of type '{type_name(value)}' has no len()")
    return size if type(size) is int or class_of(size) is int else ev.call(op.index, size)


def _is_numeric(value: Any) -> bool:
    return is_number(value) or type(value) is int or type(value) is WideInt


def _is_enum_int(value: Any) -> bool:
    cls = class_of(value)
    return issubclass(cls, int) and issubclass(cls, enum.Enum)


def as_int(ev: Evaluator, value: Any) -> Any:
    """The int that a member of an `IntEnum` is. Any other value stays as it is."""
    if not _is_enum_int(value):
        return value
    return tabulate(ev, value, int) if type(value) is Choice else int(value)


def binary(ev: Evaluator, operator: Any, a: Any, b: Any) -> Any:
    if _is_numeric(a) and _is_numeric(b):
        return (numbers.binary if ev.frame.is_library else masks.binary)(ev, operator, a, b)
    if type(a) is Union or type(b) is Union:
        return split_all(ev, (a, b), lambda pair: binary(ev, operator, *pair))
    if type(a) is Opaque or type(b) is Opaque:
        raise unusable(a if type(a) is Opaque else b, "compute with")
    if operator in (op.eq, op.ne) and _equal_only_if_identical(ev, a, b):
        same = identical(ev, a, b)
        return same if operator is op.eq else numbers.negation(ev, same)
    if operator in (op.eq, op.ne) and type(a) is type(b) is Choice and (base := _text_base(a, b)):
        places = (tabulate(ev, x, lambda text: ev.heap.constant_index(base(text))) for x in (a, b))
        return numbers.binary(ev, operator, *places)
    if (joined := _fixed_sequences(ev, operator, a, b)) is not None:
        return joined
    if (known := precompute(ev, operator, (a, b), {}, modelled=True)) is not NOT_FOLDED:
        return known
    if any(map(_is_enum_int, (a, b))) and (plain := _enums_as_ints(ev, operator, a, b)):
        return binary(ev, operator, *plain)
    for member, other in ((a, b), (b, a)):
        is_numeric = _is_numeric(other) or class_of(other) is np.ndarray
        if is_numeric and native_enums.is_native_enum(class_of(member)):
            return ev.call(native_enums.binary, operator, member, other, member is a)
    return _by_methods(ev, operator, a, b)


def _equal_only_if_identical(ev: Evaluator, a: Any, b: Any) -> bool:
    if Choice not in (type(a), type(b)) or Ref in (type(a), type(b)):
        return False
    cls = class_of(a)
    by_value = cls is str or issubclass(cls, enum.Enum)
    return by_value and cls is class_of(b) and type(cls.__eq__) is not types.FunctionType


def _text_base(a: Choice, b: Choice) -> Any:
    """str or bytes, if both are that or NumPy's kind of it."""
    bases = {str: np.str_, bytes: np.bytes_}
    return next((base for base, own in bases.items() if {a.cls, b.cls} <= {base, own}), None)


def _fixed_sequences(ev: Evaluator, operator: Any, a: Any, b: Any) -> Any:
    if operator is op.mul and type(a) is int:
        a, b = b, a
    if operator not in (op.add, op.mul) or (items := fixed_items(ev, a)) is None:
        return None
    if operator is op.mul and type(b) is int and len(items) * b <= _LONGEST_FIXED:
        joined = tuple(items) * b
    elif operator is op.add and isinstance(a, tuple) == isinstance(b, tuple):
        if (more := fixed_items(ev, b)) is None:
            return None
        joined = (*items, *more)
        if isinstance(a, tuple) and _keeps_growing(ev, len(joined)):
            return None
    else:
        return None
    if type(getattr(class_of(a), _dunder(operator))) is types.FunctionType:
        return None
    return joined if isinstance(a, tuple) else make_list(ev, joined)


def _keeps_growing(ev: Evaluator, size: int) -> bool:
    """Whether this `+` has made tuples of so many lengths that they are better off in the heap."""
    if ev.frame.is_library:
        return False
    sizes = ev.facts.made.setdefault(("lengths", ev.frame.site, ev.node), set())
    sizes.add(size)
    return len(sizes) > _MOST_LENGTHS


def _enums_as_ints(ev: Evaluator, operator: Any, a: Any, b: Any) -> tuple[Any, Any] | None:
    for member in filter(_is_enum_int, (a, b)):
        if is_readable(vars(enum.Flag).get(_dunder(operator))) and class_of(a) is class_of(b):
            if issubclass(class_of(member), enum.Flag):
                return None
        elif type(getattr(class_of(member), _dunder(operator), None)) is types.FunctionType:
            return None
    # NumPy adapts a plain int to the other operand, but takes a subclass for an int64.
    strict = any(issubclass(class_of(x), np.generic | np.ndarray) for x in (a, b))
    first, second = (
        numbers.cast(ev, as_int(ev, x), np.int64) if strict and _is_enum_int(x) else as_int(ev, x)
        for x in (a, b)
    )
    return first, second


def _by_methods(ev: Evaluator, operator: Any, a: Any, b: Any) -> Any:
    first, second = python_class(a), python_class(b)
    for scalar, other in ((first, second), (second, first)):
        if issubclass(scalar, np.number | np.bool_) and issubclass(other, list | tuple | range):
            if operator is op.mul and issubclass(scalar, np.integer):
                break
            a, b = (x if _is_numeric(x) else ev.call(np.asarray, x) for x in (a, b))
            return binary(ev, operator, a, b)
    compares = operator in numbers.COMPARISONS
    reflected = _dunder(numbers.MIRRORED[operator]) if compares else _dunder(operator, "r")
    turns = [(a, _dunder(operator), b)]
    if compares or first is not second:
        turns.append((b, reflected, a))
        if first is bytes and vars(second).get("_stands_for_") is bytes:
            turns.reverse()
        elif first is not second and issubclass(second, first):
            overrides = getattr(second, reflected, None) is not getattr(first, reflected, None)
            turns = turns[::-1] if compares or overrides else turns
    return _take_turns(ev, operator, a, b, turns)


def _take_turns(ev: Evaluator, operator: Any, a: Any, b: Any, turns: list[Any]) -> Any:
    """Ask each operand's method until one has an answer."""
    if not turns:
        return _no_method(ev, operator, a, b)
    receiver, name, other = turns[0]
    cls = python_class(receiver)
    method = MISSING if _is_numeric(receiver) else class_attribute(ev, cls, name)
    if method is object.__ne__ and is_readable(class_attribute(ev, cls, "__eq__")):
        equal = call_method(ev, receiver, "__eq__", other)
        result = split(
            ev, equal, lambda x: x if x is NotImplemented else numbers.negation(ev, truth(ev, x))
        )
    elif is_readable(method):
        result = ev.call(method, receiver, other)
    elif method is MISSING or not _is_library_object(receiver, method):
        result = NotImplemented
    else:
        return call_out(ev, operator, (a, b), {})
    if type(result) is Union and ev.heap.tag_of(NotImplemented) not in result.type.variants:
        return result
    return split(
        ev,
        result,
        lambda x: _take_turns(ev, operator, a, b, turns[1:]) if x is NotImplemented else x,
    )


def _is_library_object(receiver: Any, method: Any) -> bool:
    """Whether a native method may have an answer that only Python can give."""
    if getattr(method, "__objclass__", object) in (object, type(None), type):
        return False
    return not issubclass(class_of(receiver), enum.Enum) or class_of(receiver).__module__ == "enum"


def _no_method(ev: Evaluator, operator: Any, a: Any, b: Any) -> Any:
    if any(
        issubclass(class_of(x), enum.Enum) and issubclass(class_of(x), str | float) for x in (a, b)
    ):
        return call_out(ev, operator, (a, b), {})
    if operator in (op.eq, op.ne):
        same = identical(ev, a, b)
        return same if operator is op.eq else numbers.negation(ev, same)
    names, symbol = f"'{type_name(a)}' and '{type_name(b)}'", _SYMBOLS[operator]
    if operator in numbers.COMPARISONS:
        fail(ev, TypeError, f"'{symbol}' not supported between instances of {names}")
    fail(ev, TypeError, f"unsupported operand type(s) for {symbol}: {names}")


def in_place(ev: Evaluator, operator: Any, a: Any, b: Any) -> Any:
    if type(a) is Union:
        return split(ev, a, lambda variant: in_place(ev, operator, variant, b))
    name = _dunder(operator, "i")
    if _is_numeric(a) or (result := call_method(ev, a, name, b)) is MISSING:
        return binary(ev, operator, a, b)
    return split(ev, result, lambda x: binary(ev, operator, a, b) if x is NotImplemented else x)


def unary(ev: Evaluator, operator: Any, value: Any) -> Any:
    if type(value) is Scalar or type(value) is WideInt:
        return numbers.unary(ev, operator, value)
    if type(value) is Union:
        return split(ev, value, functools.partial(unary, ev, operator))
    if type(value) is Opaque:
        raise unusable(value, "compute with")
    if _is_numeric(value):
        try:
            return operator(value)
        except TypeError as error:
            fail_as(ev, error)
    if (known := precompute(ev, operator, (value,), {}, modelled=True)) is not NOT_FOLDED:
        return known
    if (result := call_method(ev, value, _dunder(operator))) is MISSING:
        fail(
            ev, TypeError, f"bad operand type for unary {_SYMBOLS[operator]}: '{type_name(value)}'"
        )
    return result


def is_key(ev: Evaluator, key: Any) -> bool:
    """Whether a constant can be looked up in a real dict, with no code of the program's run."""
    if isinstance(key, tuple):
        return all(is_key(ev, item) for item in key)
    if isinstance(key, Value):
        return False
    cls: Any = type(key)
    by_identity = cls.__hash__ is object.__hash__ and cls.__eq__ is object.__eq__
    return by_identity or (cls.__hash__ is not None and is_constant(ev, key))


def contains(ev: Evaluator, container: Any, item: Any) -> Any:
    if type(container) is Union:
        return split(ev, container, lambda variant: contains(ev, variant, item))
    if type(container) is Opaque:
        raise unusable(container, "search")
    if (mapping := fixed_dict(ev, container)) is not None:
        if is_key(ev, item):
            return item in mapping
        if type(item) is Choice:
            return tabulate(ev, item, mapping.__contains__)
    known = precompute(ev, op.contains, (container, item), {}, modelled=True)
    if known is not NOT_FOLDED:
        return known
    cls = python_class(container)
    if is_foreign(cls) and cls is not np.ndarray:
        return call_out(ev, op.contains, (container, item), {})
    if isinstance(container, enum.EnumType):
        container = tuple(container)
    if (found := call_method(ev, container, "__contains__", item)) is not MISSING:
        return truth(ev, found)
    if not hasattr(cls, "__iter__") and not hasattr(cls, "__getitem__"):
        fail(ev, TypeError, f"argument of type '{type_name(container)}' is not iterable")
    return truth(ev, ev.call(_search, container, item))


def _search(items: Any, wanted: Any) -> Any:
    """Compiled, not run."""
    for item in items:  # noqa: SIM110
        if same(item, wanted):
            return True
    return False
