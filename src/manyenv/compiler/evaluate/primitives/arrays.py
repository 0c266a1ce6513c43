"""The primitives for arrays."""

import operator as op
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import (
    MACHINE_TYPES,
    Array,
    Choice,
    Scalar,
    Union,
    class_of,
    has_memory,
    is_number,
    is_numeric_array,
)
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import memory, numbers
from manyenv.compiler.evaluate.control import split, split_options
from manyenv.compiler.evaluate.faults import fail, message
from manyenv.compiler.evaluate.functions import new_generator
from manyenv.compiler.evaluate.iteration import Body, count
from manyenv.compiler.evaluate.primitives.common import (
    cast,
    for_variants,
    ints,
    pointer_to,
    scalar_class,
    target_of,
    whole,
)
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.words import in_memory, operand
from manyenv.compiler.ir.builder import word
from manyenv.compiler.ir.nodes import I64


def _array(ev: Evaluator, value: Any) -> Array:
    if not (value.dtype.type in MACHINE_TYPES if type(value) is Array else is_numeric_array(value)):
        kind = getattr(value, "dtype", class_of(value).__name__)
        raise Uncompilable(
            f"compiled code holds arrays of bools, ints and floats, but not of {kind}",
            "use numbers as codes, or a list",
        )
    return in_memory(ev, value)


def contiguous(ev: Evaluator, shape: Any, dtype: Any) -> tuple[Any, ...]:
    """The dtype, shape and strides of an array in C order, and its size in bytes."""
    dtype, shape = np.dtype(dtype), ints(ev, shape)
    scalar_class(dtype)
    strides, size = [], dtype.itemsize
    for length in reversed(shape):
        strides.append(size)
        size = numbers.binary(ev, op.mul, size, length)
    return dtype, shape, tuple(strides[::-1]), size


@for_variants
def allocate(ev: Evaluator, shape: Any, dtype: Any, zeroed: bool = False) -> Array:
    if type(dtype) is Choice:
        return split_options(ev, dtype, lambda known: allocate(ev, shape, known, zeroed))
    dtype, shape, strides, size = contiguous(ev, shape, dtype)
    target = ev.heap.type_of_site(ev.child("array"), np.ndarray, frozenset())
    return Array(dtype, shape, strides, 0, memory.new_buffer(ev, target, size, zeroed), target)


@for_variants
def view(
    ev: Evaluator,
    array: Any,
    shape: Any,
    strides: Any,
    offset: Any = 0,
    dtype: Any = None,
    read_only: bool = False,
) -> Any:
    base = in_memory(ev, array) if type(array) is Array or has_memory(array) else _array(ev, array)
    start = numbers.unchecked(ev, op.add, base.offset, cast(ev, offset, int))
    dtype = base.dtype if dtype is None else np.dtype(dtype)
    geometry = ints(ev, shape), ints(ev, strides), start
    return Array(dtype, *geometry, base.pointer, base.target, base.shared or read_only)


@for_variants
def load(ev: Evaluator, array: Any, *index: Any) -> Any:
    array = _array(ev, array)
    place, cls = memory.element_address(ev, array, ints(ev, index)), array.dtype.type
    return Scalar(cls, ev.ir.load(MACHINE_TYPES[cls], place, _alias(ev, array)))


def _alias(ev: Evaluator, array: Array) -> str | None:
    """Memory that someone else owns may also be read and written as raw words."""
    return None if array.target.find() in ev.foreign_memory else "data"


@whole
def store(ev: Evaluator, array: Any, value: Any, *index: Any) -> None:
    def into(variant: Any) -> None:
        _array(ev, variant)
        target = memory.writable(ev, variant)
        number = operand(cast(ev, value, target.dtype))
        ev.ir.store(memory.element_address(ev, target, ints(ev, index)), number, _alias(ev, target))

    split(ev, array, into)


@whole
def position(ev: Evaluator, index: Any, length: Any, axis: int) -> Any:
    """It is here, and not a model, because it is in most lines of most envs."""
    if type(index) is Union:
        return split(ev, index, lambda variant: position(ev, variant, length, axis))
    if type(index) is int and not is_number(index):
        fail(ev, IndexError, "cannot fit 'int' into an index-sized integer")
    ir, i = ev.ir, cast(ev, index, int)
    if numbers.may_pass_int(class_of(index)):
        fits = numbers.binary(ev, op.ge, i, 0)
        numbers.require(ev, fits, OverflowError, "Python int too large to convert to C long")
    if type(i) is int and type(length) is int:
        place: Any = i + length * (i < 0)
        inside: Any = 0 <= place < length
    else:
        start, size = operand(i), operand(length)
        wrapped = ir.select(ir.compare("slt", start, word(0)), ir.binary("add", start, size), start)
        place = i if type(i) is int and i >= 0 else Scalar(int, wrapped)
        inside = Scalar(bool, ir.compare("ult", operand(place), size))
    text = message("index ", i, f" is out of bounds for axis {axis} with size ", length)
    numbers.require(ev, inside, IndexError, text)
    return place


@whole
def indices(ev: Evaluator, shape: Any) -> Any:
    def nest(lengths: tuple[Any, ...], index: tuple[Any, ...], take: Body) -> None:
        if not lengths:
            take(index)
        elif type(lengths[0]) is int and lengths[0] == 1:
            nest(lengths[1:], (*index, 0), take)
        else:
            site, ev.site = ev.site, ev.child(len(index))
            count(ev, 0, lengths[0], 1, lambda i: nest(lengths[1:], (*index, i), take))
            ev.site = site

    def run(take: Body) -> None:
        split(ev, shape, lambda variant: nest(ints(ev, variant), (), take))

    return new_generator(ev, run, "indices")


@for_variants
def may_overlap(ev: Evaluator, first: Any, second: Any) -> bool:
    targets = target_of(ev, first), target_of(ev, second)
    return targets[0] is targets[1] or all(target in ev.foreign_memory for target in targets)


@for_variants
def address_of(ev: Evaluator, array: Any, writing: bool = False) -> Scalar:
    found = memory.writable(ev, _array(ev, array)) if writing else _array(ev, array)
    return Scalar(
        int, ev.ir.emit(I64, "ptrtoint", ev.ir.offset(found.pointer, operand(found.offset)))
    )


@for_variants
def array_at(ev: Evaluator, address: Any, shape: Any, dtype: Any) -> Array:
    dtype, shape, strides, _ = contiguous(ev, shape, dtype)
    target = ev.heap.type_of_site(ev.child("array"), np.ndarray, frozenset())
    ev.foreign_memory.add(target)
    target.borrowed = True
    return Array(dtype, shape, strides, 0, pointer_to(ev, address), target)
