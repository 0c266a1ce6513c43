"""The operator `is`."""

import operator as op
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import (
    Choice,
    Opaque,
    Record,
    Ref,
    Scalar,
    Union,
    Value,
    is_number,
    root_of,
)
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import numbers
from manyenv.compiler.evaluate.classes import python_class
from manyenv.compiler.evaluate.containers import is_container
from manyenv.compiler.evaluate.control import split_all
from manyenv.compiler.evaluate.faults import unusable
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.words import in_memory
from manyenv.compiler.ir.builder import word
from manyenv.compiler.library.objects import has_fields

# Their `is_` is asked by the program itself, and so must be exact.
_OPERATOR_MODELS = "manyenv.compiler.library.standard.operator"


def identical(ev: Evaluator, a: Any, b: Any) -> Any:
    """`a is b`."""
    if type(a) is Opaque or type(b) is Opaque:
        raise unusable(a if type(a) is Opaque else b, "compare")
    if a is b:
        if type(a) is np.ndarray and ev.heap.is_made(root_of(a)):
            # It stands for a new array each time, so from the next pass on it must be one.
            ev.heap.note_write(ev.heap.type_of_object(a))
        return True
    if type(a) is Union and b is None:
        tag = ev.heap.tag_of(None)
        return numbers.has_tag(ev, a, tag) if tag in a.type.variants else False
    if type(a) is Union or type(b) is Union:
        return split_all(ev, (a, b), lambda pair: identical(ev, *pair))
    cls = python_class(a)
    if cls is not python_class(b):
        return False
    if cls is bool or cls is np.bool_:
        return ev.truth(numbers.binary(ev, op.eq, a, b))
    if is_container(a) or is_container(b):
        for record in filter(is_container, (a, b)):
            ev.heap.move_to_heap(record.sites)
        return False
    if not any(isinstance(x, Value | tuple) for x in (a, b)) and not is_number(a):
        return ev.heap.canonical(a) is ev.heap.canonical(b) or (cls is str and a == b)
    if Choice in (type(a), type(b)) and Ref not in (type(a), type(b)):
        choice, other = (a, b) if type(a) is Choice else (b, a)
        if type(other) is Choice:
            return Scalar(bool, ev.ir.compare("eq", choice.operand, other.operand))
        index = ev.heap.constant_index(other)
        return index in choice.options and Scalar(
            bool, ev.ir.compare("eq", choice.operand, word(index))
        )
    if has_fields(cls) and Record not in (type(a), type(b)):
        first, second = in_memory(ev, a), in_memory(ev, b)
        can_be = first.target.find() is second.target.find()
        return can_be and Scalar(bool, ev.ir.compare("eq", first.pointer, second.pointer))
    return _identical_values(ev, a, b, cls)


def _identical_values(ev: Evaluator, a: Any, b: Any, cls: type) -> Any:
    """Compiled code keeps no identity for these, so it answers only where none is needed."""
    if cls is int and any(type(x) is int and -5 <= x <= 256 for x in (a, b)):
        return numbers.binary(ev, op.eq, a, b)
    if cls is np.ndarray and in_memory(ev, a).target.find() is not in_memory(ev, b).target.find():
        return False
    is_model = ev.frame.is_library and ev.frame.function.__module__ != _OPERATOR_MODELS
    if is_model and cls is not np.ndarray:
        # These never change, so a model goes on to compare them by value.
        return False
    raise Uncompilable(
        f"compiled code cannot tell whether two values of class {cls.__name__} are one object",
        "compare them with `==`, or with `np.array_equal`",
    )
