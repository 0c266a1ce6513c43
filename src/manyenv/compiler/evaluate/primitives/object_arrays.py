"""The primitives for arrays of objects.

Their strides and offsets are NumPy's, with a word for each element, but their blocks are vectors.
"""

import operator as op
from typing import Any

import numpy as np

from manyenv.compiler.abi import WORD
from manyenv.compiler.analysis.heap_types import ITEM
from manyenv.compiler.analysis.values import Array, Ref
from manyenv.compiler.evaluate import memory, numbers
from manyenv.compiler.evaluate.primitives.arrays import contiguous
from manyenv.compiler.evaluate.primitives.common import for_variants, ints, whole
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.words import in_memory
from manyenv.compiler.library.primitives import Vector


@for_variants
def allocate_objects(ev: Evaluator, shape: Any) -> Array:
    _, shape, strides, size = contiguous(ev, shape, np.int64)
    target = ev.heap.type_of_site(ev.child("array"), np.ndarray, frozenset([ITEM]))
    ev.heap.field(target, ITEM)
    vector = memory.new_vector(ev, numbers.binary(ev, op.floordiv, size, WORD), target)
    return Array(np.dtype(object), shape, strides, 0, vector.pointer, target)


def _slot(ev: Evaluator, given: Any, index: Any) -> tuple[Ref, Any]:
    array = in_memory(ev, given)
    at = array.offset
    for place, stride in zip(ints(ev, index), array.strides, strict=True):
        at = numbers.unchecked(ev, op.add, at, numbers.unchecked(ev, op.mul, place, stride))
    vector = Ref(Vector, array.pointer, array.target, array.shared)
    return vector, numbers.binary(ev, op.floordiv, at, WORD)


@for_variants
def load_object(ev: Evaluator, array: Any, *index: Any) -> Any:
    return memory.load_item(ev, *_slot(ev, array, index))


@whole
def store_object(ev: Evaluator, array: Any, value: Any, *index: Any) -> None:
    memory.store_item(ev, *_slot(ev, array, index), value)
