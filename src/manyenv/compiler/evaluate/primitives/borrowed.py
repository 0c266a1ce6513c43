"""The primitives for the models of objects that keep their own memory."""

from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import Array, Scalar
from manyenv.compiler.evaluate import faults
from manyenv.compiler.evaluate.folding import key_of
from manyenv.compiler.evaluate.primitives.arrays import contiguous
from manyenv.compiler.evaluate.primitives.common import cast, for_variants, pointer_to, whole
from manyenv.compiler.evaluate.primitives.constants import host_value
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.words import in_memory, operand


@for_variants
def borrow(ev: Evaluator, owner: Any, address: Any, shape: Any, dtype: Any) -> Array:
    dtype, shape, strides, _ = contiguous(ev, shape, dtype)
    # LLVM must not see that the pointer is null, or it would take every access for an error.
    null = pointer_to(ev, host_value(ev, int))
    offset = Scalar(int, operand(cast(ev, address, int)))
    shared = in_memory(ev, owner).shared
    return Array(dtype, shape, strides, offset, null, ev.heap.lent_type(), shared)


@whole
def constant_array(ev: Evaluator, function: Any, *args: Any) -> np.ndarray:
    if (key := ("constant array", function, key_of(args))) not in ev.facts.made:
        ev.facts.made[key] = array = np.array(function(*args))
        array.flags.writeable = False
        ev.heap.add_made(array)
    return ev.facts.made[key]


@whole
def abort(ev: Evaluator, cls: type[BaseException], *args: Any) -> None:
    faults.abort(ev, cls, *args)
