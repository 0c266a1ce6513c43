"""Looks names up in classes, where a model's methods stand in for the real ones."""

import functools
import types
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import Record, Transient, class_of
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.library.registry import CLASSES

MISSING: Any = object()
NATIVE_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_NOT_METHODS = frozenset(("__dict__", "__doc__", "__module__", "__weakref__", "__annotations__"))


@dataclass(frozen=True, eq=False)
class ModelledMethod:
    """The real method, if there is one, still serves for constants and for calls back."""

    real: Any
    model: Any

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.real(*args, **keywords)


_modelled = functools.cache(ModelledMethod)


def python_class(value: Any) -> type:
    return value.stands_for if isinstance(value, Transient) else class_of(value)


def bound(function: Any, receiver: Any) -> Record:
    return Record(types.MethodType, (function, receiver))


def class_attribute(ev: Evaluator, cls: type, name: str, after: type | None = None) -> Any:
    """What the class or its bases hold under a name, or `MISSING`. `after` is `super`'s class."""
    key = cls, name, after
    if key not in ev.class_attributes:
        bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
        ev.class_attributes[key] = _search(ev, bases, name)
    return ev.class_attributes[key]


def _search(ev: Evaluator, bases: tuple[type, ...], name: str) -> Any:
    for i, base in enumerate(bases):
        if (found := _from_model(base, name)) is not MISSING:
            real = next((vars(b)[name] for b in bases[i:] if name in vars(b)), None)
            if type(real).__name__ == "instancemethod":  # pybind11's, which cannot be hashed.
                real = real.__func__  # type: ignore[union-attr]
            return _modelled(real, found) if type(found) is types.FunctionType else found
        if name in vars(base):
            real = vars(base)[name]
            # Each of NumPy's scalar classes repeats the methods that are modelled on their bases.
            for further in bases[i + 1 :] if issubclass(base, np.generic) else ():
                if issubclass(further, np.generic) and _from_model(further, name) is not MISSING:
                    found = _from_model(further, name)
                    return _modelled(real, found) if type(found) is types.FunctionType else found
            ev.heap.note_read(base, name)
            if isinstance(real, NATIVE_METHODS) and real.__objclass__ is not base:
                # It is borrowed from another class, as in `__getattr__ = dict.get`.
                return class_attribute(ev, real.__objclass__, real.__name__)
            return real
    return MISSING


def _from_model(cls: type, name: str) -> Any:
    for model in CLASSES[cls].__mro__[:-1] if cls in CLASSES and name not in _NOT_METHODS else ():
        if vars(model).get(name) is not None:
            return vars(model)[name]
    return MISSING


def is_readable(method: Any) -> bool:
    """Whether the evaluator has Python code for a method."""
    return type(method) in (types.FunctionType, ModelledMethod)


def call_method(ev: Evaluator, receiver: Any, name: str, *args: Any) -> Any:
    """Call a special method, which Python looks up on the class. `MISSING` if there is none."""
    method = class_attribute(ev, python_class(receiver), name)
    if method is MISSING or method is None:
        return MISSING
    if type(method) is staticmethod:
        return ev.apply(method.__func__, args, {})
    return ev.apply(method, (receiver, *args), {})


def type_name(value: Any) -> str:
    """As Python's messages give it."""
    cls = python_class(value)
    qualified = cls.__module__ in ("numpy", "collections") and cls.__name__ != "Counter"
    return f"{cls.__module__}.{cls.__name__}" if qualified else cls.__name__
