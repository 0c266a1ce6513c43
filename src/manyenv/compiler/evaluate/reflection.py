"""The builtins that ask about classes and attributes, which only the evaluator can answer."""

import functools
from typing import Any

from manyenv.compiler.analysis.values import UNSET, Choice, Opaque, Record, Union, Value
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import operators
from manyenv.compiler.evaluate.attributes import (
    get_attribute,
    of_instance,
    set_attribute,
    set_on_instance,
)
from manyenv.compiler.evaluate.calls import intrinsic
from manyenv.compiler.evaluate.classes import MISSING, python_class
from manyenv.compiler.evaluate.construction import blank
from manyenv.compiler.evaluate.control import split, split_options
from manyenv.compiler.evaluate.expressions import make_slice
from manyenv.compiler.evaluate.faults import caught_in_python, fail, fail_as, unusable
from manyenv.compiler.evaluate.identity import identical
from manyenv.compiler.evaluate.names import load_name
from manyenv.compiler.evaluate.numbers import negation
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.unpacking import spread
from manyenv.compiler.program import Caught

intrinsic(len)(operators.length)
intrinsic(object.__new__)(lambda ev, cls, *args, **keywords: blank(ev, cls))
intrinsic(object.__init__)(lambda ev, obj, *args, **keywords: None)
intrinsic(object.__eq__)(identical)
intrinsic(object.__ne__)(lambda ev, a, b: negation(ev, identical(ev, a, b)))
intrinsic(tuple.__new__)(lambda ev, cls, items=(): tuple.__new__(cls, spread(ev, items)))


@intrinsic(bool)
def _bool(ev: Evaluator, value: Any = False) -> Any:
    return ev.truth(value)


@intrinsic(type)
def _type(ev: Evaluator, value: Any, *definition: Any) -> Any:
    if definition:
        raise Uncompilable("a class is defined while the env steps", "define it in the module")
    if type(value) is Opaque:
        raise unusable(value, "inspect")
    if type(value) is Union:
        return split(ev, value, functools.partial(_type, ev))
    cls = python_class(value)
    if cls is Caught and not ev.frame.is_library:
        raise caught_in_python()
    # To the program, a record of the library's own is what it stands for.
    is_disguised = type(value) is Record and not ev.frame.is_library
    return vars(cls).get("_stands_for_", cls) if is_disguised else cls


def _each_class(ev: Evaluator, classes: Any, use: Any) -> Any:
    """`use` a class, or a tuple of them, once all in it is constant."""
    if not isinstance(classes, tuple):
        return split_options(ev, classes, use)
    for i, item in enumerate(classes):
        if type(item) is Choice or type(item) is Union:
            before, after = classes[:i], classes[i + 1 :]
            return split_options(ev, item, lambda x: _each_class(ev, (*before, x, *after), use))  # noqa: B023
    return use(classes)


def _ask(ev: Evaluator, question: Any, subject: Any, classes: Any) -> Any:
    try:
        return question(subject, classes)
    except TypeError as error:
        fail_as(ev, error)


@intrinsic(isinstance)
def _isinstance(ev: Evaluator, value: Any, classes: Any) -> Any:
    if type(value) is Union:
        return split(ev, value, lambda variant: _isinstance(ev, variant, classes))
    if isinstance(value, Value):
        cls = _type(ev, value)
        return _each_class(ev, classes, lambda known: _ask(ev, issubclass, cls, known))
    return _each_class(ev, classes, lambda known: _ask(ev, isinstance, value, known))


@intrinsic(issubclass)
def _issubclass(ev: Evaluator, cls: Any, classes: Any) -> Any:
    return split_options(
        ev, cls, lambda x: _each_class(ev, classes, lambda known: _ask(ev, issubclass, x, known))
    )


@intrinsic(callable)
def _callable(ev: Evaluator, value: Any) -> Any:
    return split(ev, value, lambda x: any("__call__" in vars(b) for b in _type(ev, x).__mro__))


def _with_name(ev: Evaluator, name: Any, use: Any) -> Any:
    def known(text: Any) -> Any:
        if isinstance(text, Value) and python_class(text) is str:
            raise Uncompilable(
                "the name of this attribute is made at run time",
                "keep the values in a list or a dict",
            )
        if not isinstance(text, str):
            fail(ev, TypeError, "attribute name must be string")
        return use(text)

    return split_options(ev, name, known)


@intrinsic(getattr)
def _getattr(ev: Evaluator, obj: Any, name: Any, default: Any = MISSING) -> Any:
    absent = None if default is MISSING else lambda: default
    return _with_name(ev, name, lambda known: get_attribute(ev, obj, known, absent))


@intrinsic(hasattr)
def _hasattr(ev: Evaluator, obj: Any, name: Any) -> Any:
    def has(subject: Any, known: str) -> Any:
        if isinstance(subject, type):
            return hasattr(subject, known)
        found = get_attribute(ev, subject, known, lambda: UNSET)
        return split(ev, found, lambda variant: variant is not UNSET)

    return _with_name(
        ev,
        name,
        lambda known: (
            split_options(ev, obj, lambda x: has(x, known))
            if type(obj) is Union or python_class(obj) is type
            else has(obj, known)
        ),
    )


@intrinsic(setattr)
def _setattr(ev: Evaluator, obj: Any, name: Any, value: Any) -> None:
    _with_name(ev, name, lambda known: set_attribute(ev, obj, known, value))


@intrinsic(delattr)
def _delattr(ev: Evaluator, obj: Any, name: Any) -> None:
    _setattr(ev, obj, name, UNSET)


@intrinsic(object.__getattribute__)
def _object_getattr(ev: Evaluator, obj: Any, name: Any) -> Any:
    return _with_name(
        ev, name, lambda known: split(ev, obj, lambda x: of_instance(ev, x, known, None))
    )


@intrinsic(object.__setattr__)
def _object_setattr(ev: Evaluator, obj: Any, name: Any, value: Any) -> None:
    _with_name(
        ev, name, lambda known: split(ev, obj, lambda x: set_on_instance(ev, x, known, value))
    )


@intrinsic(slice)
def _slice(ev: Evaluator, *parts: Any) -> Any:
    return make_slice(*((None, *parts, None) if len(parts) == 1 else (*parts, None)[:3]))


@intrinsic(super)
def _super(ev: Evaluator, *args: Any) -> Any:
    if not args:
        frame = ev.frame
        while not frame.syntax.parameters and frame.parent is not None:
            frame = frame.parent
        args = load_name(ev, "__class__"), frame.first_argument
    return split(ev, args[1], lambda obj: Record(super, (args[0], obj)))
