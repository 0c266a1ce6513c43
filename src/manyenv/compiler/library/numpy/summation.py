"""Reductions of floats, in the order that NumPy takes.

NumPy walks the array in the order of its memory. It hands each run of elements that go to one
result to the ufunc's loop, which adds them pairwise, and it cuts a run that it has to buffer.
"""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import copied
from manyenv.compiler.library.numpy.layout import as_vector
from manyenv.compiler.library.numpy.native import call_loop
from manyenv.compiler.library.numpy.shapes import Shape
from manyenv.compiler.library.primitives import (
    address_of,
    allocate,
    is_constant,
    load,
    select,
    store,
    view,
)
from manyenv.compiler.library.registry import outlined
from manyenv.core.numpy_versions import NUMPY_VERSION

_BUFFER = np.getbufsize()
# Below this length, the loop takes the elements one after another.
_SHORTEST_PAIRWISE = 8


def run_length(shape: Shape, ranks: Shape, axes: Shape, kept: Shape) -> Any:
    """How many elements in a row, in the order of memory, go to the same result."""
    run = 1
    for axis in axes:
        inside = True
        for other in kept:
            inside &= (ranks[axis] > ranks[other]) | (shape[other] == 1)
        run *= select(inside, shape[axis], 1)
    return run


def is_sequential(size: Any, run: Any) -> bool:
    """Whether a sum from zero is known to take one element after another."""
    if not is_constant(run):
        return False
    return run <= 1 or (is_constant(size) and run == size and size < _SHORTEST_PAIRWISE)


def reduce_in_runs(ufunc: Any, part: Any, run: Any, start: Any, skip: int) -> Any:
    """Reduce all of `part`, whose axes are in the order of memory, less its first `skip`."""
    dtype = np.dtype(type(start))
    # Before NumPy 2.3, every long run was cut, and always at the buffer's size.
    block, step = run, _BUFFER if NUMPY_VERSION < (2, 3) else run
    if part.ndim == 1 and part.dtype == dtype:
        return _reduce_vector(ufunc, *_address_size_stride(part), start, skip, block, step)
    if NUMPY_VERSION >= (2, 3) and run > _BUFFER:
        shape, strides = as_vector(part.shape), as_vector(part.strides)
        block, step = _buffering(shape, strides, run, part.dtype != dtype)
    flat = view(copied(part, dtype), (part.size,), (dtype.itemsize,))
    return _reduce_vector(ufunc, *_address_size_stride(flat), start, skip, block, step)


def _address_size_stride(vector: Any) -> tuple[Any, Any, Any]:
    return address_of(vector), len(vector), vector.strides[0]


@outlined
def _reduce_vector(
    ufunc: Any, address: int, size: int, stride: int, start: Any, skip: int, block: int, step: int
) -> Any:
    total = allocate((), type(start))
    store(total, start)
    at, dtypes = address_of(total, True), (total.dtype,) * 3
    first = 0
    while first < size:
        i, first = first, first + block
        while i < first:
            end = min(i + step, first)
            i = max(i, skip)
            if i < end:
                call_loop(ufunc, dtypes, (at, address + i * stride, at), (end - i,), (0, stride, 0))
            i = end
    return load(total)


@outlined
def _buffering(shape: Any, strides: Any, run: int, is_cast: bool) -> tuple[int, int]:
    """A long run is cut into blocks of the first size, and each of those into the second."""
    core, axis = 1, len(shape) - 1
    while True:
        # Take the next axis, with those that continue it in memory.
        length, stride = int(shape[axis]), int(strides[axis])
        axis -= 1
        while axis >= 0 and core * length < run:
            if shape[axis] != 1 and length != 1 and strides[axis] != length * stride:
                break
            stride = int(strides[axis]) if length == 1 else stride
            length *= int(shape[axis])
            axis -= 1
        if core * length > _BUFFER:
            break
        core *= length
    if core == 1 and not is_cast:
        return length, length
    return core * length, _BUFFER // core * core
