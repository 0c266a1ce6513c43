"""`np.einsum` of two arrays, where NumPy adds the products one after another.

Whether it does depends on the shapes, the strides and the machine, so it is tried on samples.
"""

import functools
import re
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.library.numpy.shapes import picked
from manyenv.compiler.library.primitives import allocate, indices, is_constant, load, store
from manyenv.compiler.library.registry import models, specialized, static

_SUBSCRIPTS = re.compile(r"([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]?)")
_TRIALS, _MOST_PRODUCTS = 64, 4096


class _Loop(NamedTuple):
    """One axis for each letter, and the axes that index each array."""

    shape: tuple[int, ...]
    first: tuple[int, ...]
    second: tuple[int, ...]
    result: tuple[int, ...]


@models(np.einsum)
@specialized
def einsum(subscripts: Any, a: Any, b: Any) -> Any:
    if not (type(a) is np.ndarray and type(b) is np.ndarray):
        raise NotImplementedError("an operand is not an array")
    forms = (a.dtype, a.shape, a.strides), (b.dtype, b.shape, b.strides)
    if not (is_constant(subscripts) and is_constant(forms)):
        raise NotImplementedError("the subscripts or the shapes are known only at run time")
    loop = _loop(subscripts, forms)
    out = allocate(picked(loop.shape, loop.result), a.dtype, True)
    for index in indices(loop.shape):
        product = load(a, *picked(index, loop.first)) * load(b, *picked(index, loop.second))
        place = picked(index, loop.result)
        store(out, product + load(out, *place), *place)
    return out if out.ndim else load(out)


@static
@functools.cache
def _loop(subscripts: str, forms: Any) -> _Loop:
    (dtype, shape, _), (other_dtype, other_shape, _) = forms
    found = _SUBSCRIPTS.fullmatch(subscripts.replace(" ", ""))
    if not found or dtype != other_dtype or dtype.kind != "f":
        raise NotImplementedError("these subscripts or dtypes")
    pairs = [*zip(found[1], shape, strict=False), *zip(found[2], other_shape, strict=False)]
    lengths = dict(pairs)
    fits = (len(found[1]), len(found[2])) == (len(shape), len(other_shape))
    if not fits or len(set(pairs)) > len(lengths) or not set(found[3]) <= lengths.keys():
        raise NotImplementedError("operands that do not fit their subscripts")
    axes = (tuple(map(list(lengths).index, letters)) for letters in found.groups())
    loop = _Loop(tuple(lengths.values()), *axes)
    if not 0 < np.prod(loop.shape) <= _MOST_PRODUCTS or not _is_in_order(subscripts, forms, loop):
        raise NotImplementedError("NumPy adds these products in another order")
    return loop


def _is_in_order(subscripts: str, forms: Any, loop: _Loop) -> bool:
    random, operands = np.random.default_rng(0), []
    for dtype, shape, strides in forms:
        if min(strides) <= 0:
            return False
        size = int(np.dot(shape, strides)) // dtype.itemsize
        memory = random.standard_normal((_TRIALS, size)).astype(dtype)
        operands.append(
            np.ndarray((_TRIALS, *shape), dtype, memory, 0, (memory.strides[0], *strides))
        )
    a, b = operands
    ours = np.zeros((_TRIALS, *(loop.shape[axis] for axis in loop.result)), a.dtype)
    for index in np.ndindex(loop.shape):
        first, second, result = ((..., *(index[axis] for axis in axes)) for axes in loop[1:])
        ours[result] += a[first] * b[second]
    return np.array_equal(ours, [np.einsum(subscripts, x, y) for x, y in zip(a, b, strict=True)])
