"""Calling a class, and the methods that `dataclass` and `namedtuple` write without source."""

import dataclasses
import enum
import inspect
import operator as op
import types
from typing import Any

from manyenv.compiler.analysis.values import UNSET, Record, Union, class_of
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.attributes import set_attribute, set_on_instance
from manyenv.compiler.evaluate.classes import class_attribute, is_readable
from manyenv.compiler.evaluate.control import split
from manyenv.compiler.evaluate.faults import fail, fail_as
from manyenv.compiler.evaluate.folding import NOT_FOLDED
from manyenv.compiler.evaluate.memory import new_object
from manyenv.compiler.evaluate.state import Args, Evaluator, Keywords
from manyenv.compiler.evaluate.subscripts import by_int_key, has_dense_int_keys
from manyenv.compiler.evaluate.tables import precompute
from manyenv.compiler.library.objects import has_fields
from manyenv.compiler.program import Message

_ORDERINGS = {f"__{f.__name__}__": f for f in (op.eq, op.lt, op.le, op.gt, op.ge)}


def can_construct(ev: Evaluator, cls: type) -> bool:
    if issubclass(cls, enum.Enum | BaseException) or has_fields(cls):
        return True
    new = class_attribute(ev, cls, "__new__")
    return type(new) is staticmethod and not cls.__module__.startswith(("scipy", "pandas"))


def construct(ev: Evaluator, cls: type, args: Args, keywords: Keywords) -> Any:
    if issubclass(cls, enum.Enum):
        return _member(ev, cls, *args, **keywords)
    if issubclass(cls, BaseException):
        return Record(cls, _by_position(ev, cls, args, keywords))
    if is_readable(call := class_attribute(ev, type(cls), "__call__")):
        return ev.apply(call, (cls, *args), keywords)
    new = class_attribute(ev, cls, "__new__")
    if type(new) is staticmethod:
        obj = ev.apply(new.__func__, (cls, *args), keywords)
    else:
        obj = blank(ev, cls)

    def initialize(made: Any) -> Any:
        init = class_attribute(ev, class_of(made), "__init__")
        if issubclass(class_of(made), cls) and is_readable(init):
            ev.apply(init, (made, *args), keywords)
        elif cls is types.SimpleNamespace and not args:
            for name, value in keywords.items():
                set_on_instance(ev, made, name, value)
        elif (args or keywords) and type(new) is not staticmethod:
            fail(ev, TypeError, f"{cls.__name__}() takes no arguments")
        return made

    return split(ev, obj, initialize)


def _by_position(ev: Evaluator, cls: Any, args: Args, keywords: Keywords) -> tuple[Any, ...]:
    """An exception is kept as the arguments that make it."""
    if not keywords or not is_readable(cls.__init__):
        return tuple(args)
    given = inspect.signature(cls.__init__).bind_partial(None, *args, **keywords)
    given.apply_defaults()
    if given.kwargs:
        raise Uncompilable("an exception's arguments must go by position in compiled code")
    return given.args[1:]


def blank(ev: Evaluator, cls: type) -> Any:
    """`object.__new__(cls)`."""
    if not has_fields(cls):
        raise Uncompilable(f"compiled code cannot make a {cls.__name__}")
    if inspect.isabstract(cls):
        try:
            object.__new__(cls)
        except TypeError as error:
            fail_as(ev, error)
    return new_object(ev, cls, {})


def _member(ev: Evaluator, cls: Any, value: Any) -> Any:
    if type(value) is Union:
        return split(ev, value, lambda variant: _member(ev, cls, variant))
    if class_of(value) is cls:
        return value
    if (known := precompute(ev, cls, (value,), {}, modelled=True)) is not NOT_FOLDED:
        return known
    if cls._missing_.__func__ is not enum.Enum._missing_.__func__:  # type: ignore[attr-defined]
        raise Uncompilable(f"{cls.__name__} makes new members, which compiled code cannot")
    text = Message(((value, ord("r"), ""), f" is not a valid {cls.__qualname__}"))
    are_ints = all(isinstance(member._value_, int) for member in cls)
    members = {member._value_: member for member in cls} if are_ints else {}
    if has_dense_int_keys(members, value):
        return by_int_key(ev, members, value, lambda: fail(ev, ValueError, text))
    return ev.call(_find_member, tuple(cls), value, text)


def _find_member(members: tuple[Any, ...], value: Any, text: Any) -> Any:
    """Compiled, not run."""
    for member in members:
        if member._value_ == value:
            return member
    raise ValueError(text)


def is_generated(function: types.FunctionType) -> bool:
    return function.__code__.co_filename == "<string>" or (
        function.__module__ == "collections" and function.__name__ in ("_replace", "_asdict")
    )


def call_generated(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> Any:
    """`NOT_FOLDED` if it is not one that we know."""
    name, first = function.__name__, args[0] if args else None
    if type(first) is Union:
        return split(ev, first, lambda x: call_generated(ev, function, (x, *args[1:]), keywords))
    if isinstance(first, type) and hasattr(first, "_fields") and name == "__new__":
        values = _bound(ev, function, args, keywords)
        return tuple.__new__(first, list(values.values())[1:])
    if isinstance(first, tuple) and name in ("_replace", "_asdict"):
        fields = dict(zip(first._fields, first, strict=True))  # type: ignore[attr-defined]
        if not keywords.keys() <= fields.keys():
            fail(ev, ValueError, "Got unexpected field names")
        changed = fields | keywords
        return (
            ev.apply(dict, (), fields)
            if name == "_asdict"
            else tuple.__new__(type(first), changed.values())
        )
    owners = [base for base in class_of(first).__mro__ if vars(base).get(name) is function]
    if not owners or not dataclasses.is_dataclass(owners[0]):
        return NOT_FOLDED
    return _dataclass_method(ev, owners[0], function, args, keywords)


def _bound(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> dict[str, Any]:
    try:
        given = inspect.signature(function).bind(*args, **keywords)
    except TypeError as error:
        fail_as(ev, error)
    given.apply_defaults()
    return given.arguments


def _dataclass_method(
    ev: Evaluator, cls: Any, function: Any, args: Args, keywords: Keywords
) -> Any:
    name, this = function.__name__, args[0]
    if name == "__init__":
        return _initialize(ev, cls, this, function, _bound(ev, function, args, keywords))
    if name in ("__setattr__", "__delattr__"):
        return _change_frozen(ev, cls, *args)

    def compared(obj: Any) -> tuple[Any, ...]:
        fields = dataclasses.fields(cls)
        hashing = name == "__hash__"
        used = (f for f in fields if (f.hash if hashing and f.hash is not None else f.compare))
        return tuple([ev.attribute(obj, field.name) for field in used])

    def compare(other: Any) -> Any:
        if class_of(other) is not class_of(this):
            return NotImplemented
        return ev.binary(_ORDERINGS[name], compared(this), compared(other))

    if name == "__hash__":
        return ev.call(hash, compared(this))
    return split(ev, args[1], compare) if name in _ORDERINGS else NOT_FOLDED


def _change_frozen(ev: Evaluator, cls: Any, this: Any, name: str, value: Any = UNSET) -> None:
    """A plain subclass of a frozen dataclass may have attributes of its own."""
    if class_of(this) is cls or name in (field.name for field in dataclasses.fields(cls)):
        verb = "delete" if value is UNSET else "assign to"
        fail(ev, dataclasses.FrozenInstanceError, f"cannot {verb} field {name!r}")
    hook, given = ("__delattr__", ()) if value is UNSET else ("__setattr__", (value,))
    ev.call(ev.attribute(Record(super, (cls, this)), hook), name, *given)


def _initialize(ev: Evaluator, cls: Any, this: Any, init: Any, given: dict[str, Any]) -> None:
    store = set_on_instance if cls.__dataclass_params__.frozen else set_attribute
    parameters, site = inspect.signature(init).parameters, ev.site
    for field in dataclasses.fields(cls):
        ev.site = ev.child(field.name)
        left_out = not field.init or given[field.name] is parameters[field.name].default
        if left_out and field.default_factory is not dataclasses.MISSING:
            store(ev, this, field.name, ev.call(field.default_factory))
        elif field.init or field.default is not dataclasses.MISSING:
            store(ev, this, field.name, given[field.name] if field.init else field.default)
        ev.site = site
    if hasattr(cls, "__post_init__"):
        stored = {field.name for field in dataclasses.fields(cls)}
        passing = [given[n] for n in cls.__dataclass_fields__ if n in given and n not in stored]
        ev.apply(ev.attribute(this, "__post_init__"), passing, {})
