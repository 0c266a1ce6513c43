"""The order of an array's axes in memory.

It shows in results: it decides the order of a sum, and whether `reshape` gives a view.
"""

import itertools
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.shapes import Shape, each, require_constant
from manyenv.compiler.library.primitives import allocate, cast, load, select, store, unrolled, view
from manyenv.compiler.library.registry import outlined, static

Geometry = tuple[Shape, Shape, int]  # A shape, its strides and the size of an element.


def geometry(a: Any) -> Geometry:
    return (a.shape, a.strides, a.itemsize) if type(a) is np.ndarray else ((), (), 0)


@static
def is_known(*numbers: Any) -> bool:
    """Whether these ints, and those in these tuples, are all constants."""
    return all(is_known(*n) if type(n) is tuple else type(n) is int for n in numbers)


def is_contiguous(shape: Shape, strides: Shape, itemsize: int) -> Any:
    """Whether the elements follow each other in C order."""
    contiguous, size = True, itemsize
    for axis in unrolled(range(len(shape) - 1, -1, -1)):
        contiguous &= (strides[axis] == size) | (shape[axis] == 1)
        size *= shape[axis]
    return contiguous | (size == 0)


def extent(shape: Shape, strides: Shape) -> tuple[Any, Any]:
    """The least and the greatest offset of an element from the first. Python runs this too."""
    low = high = 0
    for axis in range(len(shape)):
        last = max(shape[axis] - 1, 0) * strides[axis]
        low, high = low + min(last, 0), high + max(last, 0)
    return low, high


def axis_ranks(ndim: int, geometries: tuple[Geometry, ...], mirrored: bool = False) -> Shape:
    """The place of each axis, from the outermost, as NumPy's iterator sorts them.

    `concatenate` sorts from the other end, which is `mirrored`.
    """
    ranks = known_ranks(ndim, geometries, mirrored)
    if ranks is not None:
        return ranks
    if ndim == 2:
        return _matrix_ranks(geometries)
    table = allocate((len(geometries), ndim), np.int64, zeroed=True)
    for row in unrolled(range(len(geometries))):
        shape, strides, _ = geometries[row]
        for axis in unrolled(range(-len(shape), 0)):
            store(table, select(shape[axis] == 1, 0, abs(strides[axis])), row, ndim + axis)
    return ranks_from_table(table, mirrored)


def _matrix_ranks(geometries: tuple[Geometry, ...]) -> Shape:
    by_columns = by_rows = False
    for shape, strides, _ in unrolled(geometries):
        if len(shape) == 2:
            has_say = (shape[0] != 1) & (shape[1] != 1) & (strides[0] != 0) & (strides[1] != 0)
            by_columns |= has_say & (abs(strides[0]) < abs(strides[1]))
            by_rows |= has_say & (abs(strides[0]) >= abs(strides[1]))
    first = cast(by_columns > by_rows, int)
    return first, 1 - first


def ranks_from_table(table: Any, mirrored: bool) -> Shape:
    """The table has a row for each array, with the size of each stride, or 0 to ignore it."""
    found = allocate((table.shape[1],), np.int64)
    _rank_either_way(table, found, mirrored)
    return each(int_at, range(len(found)), found)


def as_vector(numbers: Shape) -> Any:
    vector = allocate((len(numbers),), np.int64)
    for i in unrolled(range(len(numbers))):
        store(vector, numbers[i], i)
    return vector


def int_at(index: int, vector: Any) -> Any:
    return cast(load(vector, index), int)


@static
def known_ranks(ndim: int, geometries: tuple[Geometry, ...], mirrored: bool = False) -> Any:
    """The same, or None if they depend on run-time strides."""
    if all(_is_descending(*one) for one in geometries):
        return tuple(range(ndim))
    if not all(is_known(strides) for _, strides, _ in geometries):
        return None
    table, ranks = np.zeros((len(geometries), ndim), int), np.zeros(ndim, int)
    for row, (shape, strides, _) in zip(table, geometries, strict=True):
        row[ndim - len(shape) :] = [abs(s) * (n != 1) for n, s in zip(shape, strides, strict=True)]
    _rank_either_way(table, ranks, mirrored)
    return tuple(ranks.tolist())


def _is_descending(shape: Shape, strides: Shape, itemsize: int) -> bool:
    steps = [(n, s) for n, s in zip(shape, strides, strict=True) if n != 1 and s != 0]
    if len(steps) < 2:
        return True
    if is_known(tuple(s for _, s in steps)):
        return all(abs(outer[1]) >= abs(inner[1]) for outer, inner in itertools.pairwise(steps))
    # A run-time stride must be the largest if the other axes leave no gap between elements.
    size = itemsize
    for length, stride in steps[:0:-1]:
        if stride != size:
            return False
        size = size * length if type(length) is int else -1
    return True


def _rank_either_way(table: Any, ranks: Any, mirrored: bool) -> None:
    if mirrored:
        _rank_axes(-table[:, ::-1], ranks)
        ranks[:] = len(ranks) - 1 - ranks[::-1]
    else:
        _rank_axes(table, ranks)


@outlined
def _rank_axes(table: Any, ranks: Any) -> None:
    """An insertion sort. A stride of 0 has no say, and C order wins where operands disagree."""
    count, ndim = table.shape
    for i in range(ndim - 1, -1, -1):
        # Until the end, `ranks` holds the axes in their order.
        place = i
        for j in range(i + 1, ndim):
            verdict = 0
            for row in range(count):
                mine, other = table[row, i], table[row, ranks[j]]
                if mine != 0 and other != 0 and verdict >= 0:
                    verdict = 1 if other > mine else -1
            if verdict < 0:
                break
            if verdict > 0:
                place = j
        for j in range(i, place):
            ranks[j] = ranks[j + 1]
        ranks[place] = i
    order = ranks.copy()
    for place in range(ndim):
        ranks[order[place]] = place


def allocate_ranked(shape: Shape, dtype: Any, ranks: Shape, zeroed: bool = False) -> Any:
    out = allocate(shape, dtype, zeroed)
    if is_c_order(ranks):
        return out
    strides: Shape = ()
    for rank in ranks:
        stride = out.itemsize
        for axis in unrolled(range(len(shape))):
            stride *= select(ranks[axis] > rank, shape[axis], 1)
        strides += (stride,)
    return view(out, shape, strides)


@static
def is_c_order(ranks: Shape) -> bool:
    return ranks is not None and is_known(ranks) and ranks == tuple(range(len(ranks)))


def is_in_c_order(a: Any) -> bool:
    """Whether its strides are known to descend."""
    return is_c_order(known_ranks(a.ndim, (geometry(a),)))


def allocate_like(a: Any, dtype: Any, order: Any = "K", zeroed: bool = False) -> Any:
    if a.ndim < 2 or order == "C":
        return allocate(a.shape, dtype, zeroed)
    return allocate_ranked(a.shape, dtype, ranks_for(a, order), zeroed)


def ranks_for(a: Any, order: Any) -> Shape:
    require_constant(order, "order")
    if order == "K" or order is None:
        return axis_ranks(a.ndim, ((a.shape, _without_zeros(a.shape, a.strides), a.itemsize),))
    return fixed_ranks(a.ndim, order)


@static
def _without_zeros(shape: Shape, strides: Shape) -> Shape:
    """A copy has the broadcast axes of its original innermost."""
    return tuple(1 if s == 0 and n != 1 else s for n, s in zip(shape, strides, strict=True))


@static
def fixed_ranks(ndim: int, order: Any) -> Shape:
    if order not in ("C", "F", None):
        raise NotImplementedError("`order` is neither 'C' nor 'F'")
    return tuple(range(ndim))[:: -1 if order == "F" else 1]


def in_order(a: Any, ranks: Shape) -> Any:
    """A view with each axis at its rank."""
    return view(a, ordered(a.shape, ranks), ordered(a.strides, ranks))


def ordered(items: Shape, ranks: Shape) -> Shape:
    if is_known(ranks):
        return _ordered(items, ranks)
    table = allocate((len(ranks),), np.int64)
    for axis in unrolled(range(len(ranks))):
        store(table, items[axis], ranks[axis])
    return each(int_at, range(len(ranks)), table)


@static
def _ordered(items: Shape, ranks: Shape) -> Shape:
    return tuple(items[ranks.index(place)] for place in range(len(ranks)))


@static
def merged(shape: Shape, *strides: Shape) -> tuple[Shape, ...]:
    """The fewest axes that visit the same elements in the same order: a shape, then strides."""
    axes: list[Shape] = []
    for axis in zip(shape, *strides, strict=True):
        if axis[0] == 1:
            continue
        known = axes and is_known(axis, axes[-1])
        if known and axes[-1][1:] == tuple(axis[0] * stride for stride in axis[1:]):
            axes[-1] = (axes[-1][0] * axis[0], *axis[1:])
        else:
            axes.append(axis)
    return tuple(tuple(axis[k] for axis in axes) for k in range(1 + len(strides)))


def simplified(a: Any) -> Any:
    """A view of the elements in C order, with as few axes as are known to be needed."""
    if a.ndim < 2:
        return a
    shape, strides = merged(a.shape, a.strides)
    return view(a, shape, strides)


@static
def stand_in(shape: Shape, strides: Shape, dtype: Any) -> Any:
    """Zeros with a known geometry, on which NumPy itself can show what it would do."""
    low, high = extent(shape, strides)
    return np.ndarray(shape, dtype, bytearray(high - low + 8), -low, strides)
