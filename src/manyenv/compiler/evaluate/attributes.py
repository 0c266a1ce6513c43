"""Reading, setting and deleting attributes, by Python's rules."""

import enum
import functools
import operator as op
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import UNSET, Array, Choice, Opaque, Record, Ref, Union, Value
from manyenv.compiler.errors import MissingName, Uncompilable
from manyenv.compiler.evaluate import deferred
from manyenv.compiler.evaluate.classes import (
    MISSING,
    ModelledMethod,
    bound,
    call_method,
    class_attribute,
    is_readable,
    python_class,
    type_name,
)
from manyenv.compiler.evaluate.containers import is_container, moved_to_heap
from manyenv.compiler.evaluate.control import (
    branch,
    continue_from,
    join_at,
    run_path,
    split,
    split_options,
)
from manyenv.compiler.evaluate.faults import caught_in_python, fail, fail_as, fail_to_find, unusable
from manyenv.compiler.evaluate.folding import NOT_FOLDED, fold, is_constant
from manyenv.compiler.evaluate.memory import load_field, store_field
from manyenv.compiler.evaluate.numba_calls import extras
from manyenv.compiler.evaluate.numbers import has_tag, unchecked
from manyenv.compiler.evaluate.state import Evaluator, Handler
from manyenv.compiler.evaluate.tables import for_each_option
from manyenv.compiler.evaluate.words import narrowed
from manyenv.compiler.library import instance_dicts
from manyenv.compiler.library.objects import has_fields, is_foreign, slots_of
from manyenv.compiler.library.registry import heap_model
from manyenv.compiler.program import Caught, Message

_GEOMETRY: dict[str, Callable[[Evaluator, Any], Any]] = {
    "shape": lambda ev, array: array.shape,
    "strides": lambda ev, array: array.strides,
    "dtype": lambda ev, array: array.dtype,
    "ndim": lambda ev, array: len(array.shape),
    "itemsize": lambda ev, array: array.dtype.itemsize,
    "size": lambda ev, array: functools.reduce(
        lambda size, length: unchecked(ev, op.mul, size, length), array.shape, 1
    ),
}
_Absent = Callable[[], Any] | None


def get_attribute(ev: Evaluator, obj: Any, name: str, absent: _Absent = None) -> Any:
    """`absent` gives the value in place of an AttributeError."""
    kind = type(obj)
    if (kind is Array or kind is np.ndarray) and name in _GEOMETRY:
        return _GEOMETRY[name](ev, obj)
    if kind is types.ModuleType:
        return _of_module(ev, obj, name, absent)
    if kind is Union:
        return split(ev, obj, lambda variant: get_attribute(ev, variant, name, absent))
    if kind is Opaque:
        raise unusable(obj, "read")
    if kind is Record and obj.cls is Caught and not ev.frame.is_library:
        raise caught_in_python()
    if name == "__class__":
        return python_class(obj)
    if kind is deferred.Deferred:
        return deferred.attribute(ev, obj, name)
    if kind is Record:
        if obj.cls is super:
            return _of_super(ev, obj.items[0], obj.items[1], name)
        if obj.names and obj.cls is not dict and name in obj.names:
            return obj.items[obj.names.index(name)]
        if issubclass(obj.cls, BaseException):
            if is_readable(class_attribute(ev, obj.cls, "__init__")):
                raise Uncompilable(
                    f"compiled code cannot read `{name}` of an exception that has an `__init__`",
                    "keep the value on the env before raising",
                )
            if name == "args":
                return tuple([ev.call(str, x) if type(x) is Message else x for x in obj.items])
    if isinstance(obj, type):
        return _of_class(ev, obj, name, absent)
    may_be_extra = ev.facts.numba_extras and absent is None and not ev.frame.is_library
    if may_be_extra and (found := extras.attribute(ev, obj, name)) is not MISSING:
        return found
    cls = python_class(obj)
    if _is_hidden(ev, cls, name) and class_attribute(ev, cls, name) is MISSING:
        holder = moved_to_heap(ev, obj) if is_container(obj) else obj
        value = split_options(ev, holder, lambda x: load_field(ev, x, name, hidden=True))
        return if_set(ev, value, absent or _missing(ev, obj, name))
    if is_readable(class_attribute(ev, cls, "__getattribute__")):
        return call_method(ev, obj, "__getattribute__", name)
    if is_readable(class_attribute(ev, cls, "__getattr__")) and not is_foreign(cls):
        hook = functools.partial(call_method, ev, obj, "__getattr__", name)
        after = hook if absent is None else lambda: catching(ev, hook, absent)
        return of_instance(ev, obj, name, after)
    return of_instance(ev, obj, name, absent)


def _is_hidden(ev: Evaluator, cls: type, name: str) -> bool:
    private = name[0] == "_" and name[:2] != "__"
    return private and ev.frame.is_library and heap_model(cls) is not None


def _missing(ev: Evaluator, obj: Any, name: str) -> Callable[[], Any]:
    return lambda: fail_to_find(ev, MissingName(name, type_name(obj)))


def catching(ev: Evaluator, path: Callable[[], Any], instead: Callable[[], Any]) -> Any:
    """The value of `path`, or of `instead` where that raises AttributeError."""
    caught, done = ev.label(), ev.label()

    def guarded() -> Any:
        ev.regions = (*ev.regions, Handler(AttributeError, caught))
        return path()

    run_path(ev, guarded, done)
    continue_from(ev, caught, instead, done)
    return join_at(ev, done)


def if_set(ev: Evaluator, value: Any, instead: Callable[[], Any]) -> Any:
    if value is UNSET:
        return instead()
    unset = ev.heap.tag_of(UNSET)
    if type(value) is not Union or unset not in value.type.variants:
        return value
    others = [tag for tag in value.type.variants if tag != unset]
    return branch(ev, has_tag(ev, value, unset), instead, lambda: narrowed(ev, value, others))


def of_instance(ev: Evaluator, obj: Any, name: str, absent: _Absent) -> Any:
    """What `object.__getattribute__` does."""
    cls = python_class(obj)
    found = class_attribute(ev, cls, name)
    missing = absent or _missing(ev, obj, name)
    if not _has_attributes(obj):
        return _without_fields(ev, obj, name, found, absent)
    if name == "__dict__" and cls.__dictoffset__ and not slots_of(cls) and not heap_model(cls):
        return ev.call(instance_dicts.view_of, obj)
    if name in slots_of(cls) or cls is types.CellType:
        return if_set(ev, load_field(ev, obj, name), missing)
    if _overrides_instance(type(found)):
        read = functools.partial(_bind, ev, found, obj, name)
        return read() if absent is None else catching(ev, read, absent)
    if found is MISSING and absent is not None and not ev.frame.is_library:
        ev.heap.note_read(cls, name)
    on_class = missing if found is MISSING else functools.partial(_bind, ev, found, obj, name)
    return if_set(ev, load_field(ev, obj, name), on_class) if cls.__dictoffset__ else on_class()


def _overrides_instance(kind: type) -> bool:
    """Whether reading an attribute finds this kind of descriptor before the object's own value."""
    return hasattr(kind, "__get__") and (hasattr(kind, "__set__") or hasattr(kind, "__delete__"))


def _has_attributes(obj: Any) -> bool:
    return type(obj) is Ref or (not isinstance(obj, Value) and has_fields(type(obj)))


def _without_fields(ev: Evaluator, obj: Any, name: str, found: Any, absent: _Absent) -> Any:
    cls = python_class(obj)
    if isinstance(obj, tuple) and name in getattr(cls, "_fields", ()) and not is_readable(found):
        return tuple.__getitem__(obj, cls._fields.index(name))  # type: ignore[attr-defined]
    if is_readable(found) or isinstance(found, types.MethodDescriptorType):
        return bound(found, obj)
    is_computed = type(found) is property and not is_foreign(found.fget)
    if is_computed and (type(obj) is Choice or not _is_plain(ev, obj)):
        return _bind(ev, found, obj, name)
    if type(obj) is Choice:
        read = functools.partial(_of_constant, ev, name=name)
        general = functools.partial(get_attribute, ev, name=name, absent=absent)
        if absent is not None or issubclass(cls, type):
            return split_options(ev, obj, general)
        return for_each_option(ev, obj, read, general)
    if isinstance(obj, Value | tuple) or (type(obj) is np.ndarray and not is_constant(ev, obj)):
        return (
            (absent or _missing(ev, obj, name))()
            if found is MISSING
            else _bind(ev, found, obj, name)
        )
    if not ev.heap.is_unchanged(obj):
        raise Uncompilable(
            f"this {cls.__name__} differs from env to env, and compiled code cannot hold one",
            "turn it into numbers, arrays, lists or dicts in `__init__`",
        )
    if absent is not None and not hasattr(obj, name):
        return absent()
    if not is_foreign(cls) or name in getattr(obj, "__dict__", ()):
        try:
            return _of_constant(ev, obj, name)
        except AttributeError as error:
            fail_as(ev, error)
    is_constant(ev, obj)
    value = fold(ev, getattr, (obj, name), {}, modelled=is_computed)
    return _bind(ev, found, obj, name) if value is NOT_FOLDED else value


def _is_plain(ev: Evaluator, obj: Any) -> bool:
    """Whether Python itself can read its attributes, without running the program's code."""
    return not isinstance(obj, Value | tuple | enum.Enum) and is_constant(ev, obj)


def _of_constant(ev: Evaluator, obj: Any, name: str) -> Any:
    if name in getattr(obj, "__dict__", ()):
        ev.heap.note_read(obj, name)
    return getattr(obj, name)


def _bind(ev: Evaluator, found: Any, obj: Any, name: str) -> Any:
    """What an attribute of the class is, seen from an object."""
    kind = type(found)
    if kind is property:
        if found.fget is None:
            fail(
                ev, AttributeError, f"property '{name}' of '{type_name(obj)}' object has no getter"
            )
        return ev.call(found.fget, obj)
    if kind is staticmethod:
        return found.__func__
    if kind is classmethod:
        return bound(found.__func__, python_class(obj))
    if kind is ModelledMethod or (callable(found) and hasattr(kind, "__get__")):
        return found if kind is functools.partial else bound(found, obj)
    if not hasattr(kind, "__get__"):
        return found
    if is_readable(class_attribute(ev, kind, "__get__")):
        return call_method(ev, found, "__get__", obj, python_class(obj))
    raise Uncompilable(f"compiled code cannot read `{name}` of a {type_name(obj)}")


def _of_module(ev: Evaluator, module: types.ModuleType, name: str, absent: _Absent) -> Any:
    try:
        return _of_constant(ev, module, name)
    except AttributeError as error:
        return fail_as(ev, error) if absent is None else absent()


def _of_class(ev: Evaluator, cls: type, name: str, absent: _Absent) -> Any:
    found = (
        MISSING
        if name in vars(type) and name[:2] == "__" and not callable(vars(type)[name])
        else class_attribute(ev, cls, name)
    )
    if type(found) is staticmethod:
        return found.__func__
    if type(found) is classmethod:
        return bound(found.__func__, cls)
    if is_readable(found) or type(found) is property:
        return found
    try:
        return getattr(cls, name)
    except AttributeError as error:
        return fail_as(ev, error) if absent is None else absent()


def _of_super(ev: Evaluator, after: type, obj: Any, name: str) -> Any:
    if type(obj) is Union or type(obj) is Choice:
        return split_options(ev, obj, lambda variant: _of_super(ev, after, variant, name))
    cls = obj if isinstance(obj, type) else python_class(obj)
    if after not in cls.__mro__:
        fail(ev, TypeError, "super(type, obj): obj must be an instance or subtype of type")
    found = class_attribute(ev, cls, name, after)
    if found is MISSING:
        fail_to_find(ev, MissingName(name, "super"))
    if type(found) is classmethod:
        return bound(found.__func__, cls)
    return found if obj is cls and type(found) is not staticmethod else _bind(ev, found, obj, name)


def set_attribute(ev: Evaluator, obj: Any, name: str, value: Any) -> None:
    """With `UNSET`, delete it."""
    if type(obj) is Union or type(obj) is Choice:
        split_options(ev, obj, lambda variant: set_attribute(ev, variant, name, value))
        return
    cls, hook = python_class(obj), "__delattr__" if value is UNSET else "__setattr__"
    if _is_hidden(ev, cls, name) and class_attribute(ev, cls, name) is MISSING:
        store_field(ev, moved_to_heap(ev, obj) if is_container(obj) else obj, name, value)
    elif is_readable(class_attribute(ev, cls, hook)) and not is_foreign(cls):
        call_method(ev, obj, hook, *((name,) if value is UNSET else (name, value)))
    else:
        set_on_instance(ev, obj, name, value)


def set_on_instance(ev: Evaluator, obj: Any, name: str, value: Any) -> None:
    """What `object.__setattr__` does."""
    if type(obj) is Opaque:
        raise unusable(obj, "change")
    if isinstance(obj, type | types.ModuleType | types.FunctionType):
        raise Uncompilable(
            f"this sets an attribute of {obj.__name__}, which all envs share",
            "keep the value on the env, as in `self.name = ...`",
        )
    cls, deleting = python_class(obj), value is UNSET
    found = class_attribute(ev, cls, name)
    if type(found) is property:
        if (function := found.fdel if deleting else found.fset) is None and name in dir(cls):
            if getattr(found.fget, "__module__", "").startswith("manyenv."):
                raise Uncompilable(f"compiled code cannot set `{name}` of a {type_name(obj)}")
            role = "deleter" if deleting else "setter"
            fail(
                ev, AttributeError, f"property '{name}' of '{type_name(obj)}' object has no {role}"
            )
        ev.apply(function, (obj,) if deleting else (obj, value), {})
    elif is_readable(class_attribute(ev, type(found), "__set__")) and not deleting:
        call_method(ev, found, "__set__", obj, value)
    elif is_readable(class_attribute(ev, type(found), "__delete__")) and deleting:
        call_method(ev, found, "__delete__", obj)
    elif _lacks_half(ev, type(found), deleting):
        fail(ev, AttributeError, "__delete__" if deleting else "__set__")
    elif obj is None or isinstance(obj, tuple | str | int | float):
        _missing(ev, obj, name)()
    elif not _has_attributes(obj) or (name[:2] == "__" and hasattr(type(found), "__set__")):
        raise Uncompilable(f"compiled code cannot set `{name}` of a {type_name(obj)}")
    elif not (cls.__dictoffset__ or name in slots_of(cls) or cls is types.CellType):
        _missing(ev, obj, name)()
    else:
        if deleting:
            if_set(ev, load_field(ev, obj, name), _missing(ev, obj, name))
        store_field(ev, obj, name, value)


def _lacks_half(ev: Evaluator, kind: type, deleting: bool) -> bool:
    """A descriptor that has one of `__set__` and `__delete__` is asked for the other too."""
    return is_readable(class_attribute(ev, kind, "__set__" if deleting else "__delete__"))
