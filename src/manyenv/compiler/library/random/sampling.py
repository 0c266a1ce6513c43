"""`choice`, `shuffle` and `permutation`, for `Generator` and `RandomState`."""

import math
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.complex_numbers import ComplexArray
from manyenv.compiler.library.numpy.dtypes import bounds
from manyenv.compiler.library.numpy.record_arrays import RecordArray
from manyenv.compiler.library.numpy.text_arrays import object_array, text_array
from manyenv.compiler.library.primitives import (
    allocate,
    cast,
    dynamic,
    get_field,
    indices,
    is_constant,
    is_fixed,
    item_classes,
    load,
    store,
)
from manyenv.compiler.library.random.arguments import (
    empty,
    flat,
    has_length,
    integer_dtype,
    is_scalar,
)
from manyenv.compiler.library.random.bit_generators import next_double
from manyenv.compiler.library.random.integers import lemire, masked, up_to
from manyenv.compiler.library.registry import outlined, specialized, static

# What `Generator` and `RandomState` say about the same mistake.
_MESSAGES = {
    "count": (
        "a must be a positive integer unless no samples are taken",
        "a must be greater than 0 unless no samples are taken",
    ),
    "empty": (
        "a cannot be empty unless no samples are taken",
        "'a' cannot be empty unless no samples are taken",
    ),
    "rank": ("p must be 1-dimensional", "'p' must be 1-dimensional"),
    "length": ("a and p must have same size", "'a' and 'p' must have same size"),
    "nan": ("Probabilities contain NaN", "probabilities contain NaN"),
    "negative": ("Probabilities are not non-negative", "probabilities are not non-negative"),
    "sum": (
        "Probabilities do not sum to 1. See Notes section of docstring for more information.",
        "probabilities do not sum to 1",
    ),
    "many": (
        "Cannot take a larger sample than population when replace is False",
        "Cannot take a larger sample than population when 'replace=False'",
    ),
}


@static
def _message(cls: type, mistake: str) -> str:
    return _MESSAGES[mistake][issubclass(cls, np.random.RandomState)]


@outlined
def _shuffle_row(method: Any, bits: Any, row: Any, first: int) -> None:
    for i in range(len(row) - 1, first - 1, -1):
        j = up_to(method, bits, i)
        kept = load(row, j)
        store(row, load(row, i), j)
        store(row, kept, i)


@specialized
def shuffle(bits: Any, x: Any, axis: int) -> None:
    if isinstance(x, RecordArray | ComplexArray):
        # Their items can be views, which a swap would overwrite.
        if axis != 0:
            raise NotImplementedError("records or complex numbers along another axis than 0")
        x[...] = x[_shuffled_range(bits, len(x))]
    elif not isinstance(x, np.ndarray):
        if axis != 0:
            raise NotImplementedError("only an array has axes")
        for i in range(dynamic(len(x)) - 1, 0, -1):
            j = up_to(masked, bits, i)
            x[i], x[j] = x[j], x[i]
    elif x.ndim == 0:
        raise TypeError("len() of unsized object")
    elif x.ndim == 1 and axis in (0, -1):
        _shuffle_row(masked, bits, x, 1)
    elif x.size:
        rows = np.swapaxes(x, 0, axis)
        for i in range(dynamic(len(rows)) - 1, 0, -1):
            j = up_to(masked, bits, i)
            for index in indices(rows.shape[1:]):
                kept = load(rows, j, *index)
                store(rows, load(rows, i, *index), j, *index)
                store(rows, kept, i, *index)


def _shuffled_range(bits: Any, length: int, dtype: Any = np.int64) -> Any:
    order = np.arange(length, dtype=dtype)
    _shuffle_row(masked, bits, order, 1)
    return order


@static
def _range_dtype(cls: type, dtype: Any) -> Any:
    return np.result_type(cls, dtype) if issubclass(cls, np.signedinteger) else dtype


@specialized
def permutation(bits: Any, x: Any, axis: int, dtype: Any = np.int64) -> Any:
    if isinstance(x, int | np.integer):
        return _shuffled_range(bits, int(x), _range_dtype(type(x), dtype))
    if axis == 0 and not isinstance(x, np.ndarray):
        _, element = _single(x)
        if element is object or element is np.str_:
            return _several(x, element, _shuffled_range(bits, len(x)))
    array = np.asarray(x)
    if array.ndim == 0:
        raise NotImplementedError("it is neither an integer nor a sequence")
    order = _shuffled_range(bits, array.shape[axis])
    return array[order] if axis == 0 else np.take(array, order, axis)


@outlined
def compensated_sum(row: Any, length: int) -> Any:
    total, lost = 0.0, 0.0
    for i in range(length):
        term = cast(load(row, i), float) - lost
        following = total + term
        total, lost = following, (following - total) - term if i else 0.0
    return total


@static
def _tolerance(dtype: Any) -> float:
    return float(np.sqrt(np.finfo(np.float32 if dtype == np.float32 else np.float64).eps))


@outlined
def _checked_weights(cls: type, p: Any, population: int, tolerance: float) -> Any:
    if p.ndim != 1:
        raise ValueError(_message(cls, "rank"))
    if len(p) != population:
        raise ValueError(_message(cls, "length"))
    total = compensated_sum(p, len(p))
    if math.isnan(total):
        raise ValueError(_message(cls, "nan"))
    for i in range(dynamic(len(p))):
        if load(p, i) < 0:
            raise ValueError(_message(cls, "negative"))
    if abs(total - 1.0) > tolerance:
        raise ValueError(_message(cls, "sum"))


@outlined
def _weighted(bits: Any, p: Any, picks: Any, start: int) -> None:
    cdf, total = allocate(p.shape, np.float64), np.float64(0)
    for i in range(dynamic(len(p))):
        total += cast(load(p, i), np.float64)
        store(cdf, total, i)
    for i in range(start, len(picks)):
        level, low, high = next_double(bits), 0, dynamic(len(p))
        while low < high:
            middle = (low + high) >> 1
            if load(cdf, middle) / total <= level:
                low = middle + 1
            else:
                high = middle
        store(picks, low, i)


@outlined
def _weighted_distinct(bits: Any, p: Any, picks: Any) -> None:
    """Draw all that are still wanted, keep those that are new, and go on without them."""
    left, possible, found = allocate(p.shape, np.float64), 0, dynamic(0)
    for i in range(dynamic(len(p))):
        store(left, load(p, i), i)
        possible += bool(load(p, i) > 0)
    if possible < len(picks):
        raise ValueError("Fewer non-zero entries in p than size")
    while found < len(picks):
        _weighted(bits, left, picks, found)
        for i in range(found, len(picks)):
            pick = cast(load(picks, i), int)
            if load(left, pick):
                store(left, 0.0, pick)
                store(picks, pick, found)
                found += 1


@outlined
def _distinct(bits: Any, population: int, picks: Any, shuffled: bool) -> None:
    """The end of a partial shuffle for a large share of many, and otherwise Floyd's algorithm."""
    skipped = population - len(picks)
    if population > 10_000 and len(picks) > population // (50 if shuffled else 20):
        order = np.arange(population)
        _shuffle_row(lemire, bits, order, skipped or 1)
        for i in range(dynamic(len(picks))):
            store(picks, load(order, skipped + i), i)
        return
    slots = dynamic(2)
    while slots < 2 * len(picks):
        slots *= 2
    taken = allocate((slots,), np.int64, True)  # A hash set of the picks, each plus one.
    for i in range(dynamic(len(picks))):
        pick = up_to(lemire, bits, skipped + i)
        slot = pick & slots - 1
        while load(taken, slot):
            if load(taken, slot) == pick + 1:
                pick = skipped + i
                slot = pick & slots - 1
            else:
                slot = slot + 1 & slots - 1
        store(taken, pick + 1, slot)
        store(picks, pick, i)
    if shuffled:
        _shuffle_row(lemire, bits, picks, 1)


@specialized
def _pick(rng: Any, population: int, picks: Any, replace: Any, p: Any, shuffled: Any) -> None:
    bits, is_legacy = rng._bits_, isinstance(rng, np.random.RandomState)
    if p is not None:
        tolerance = _tolerance(p.dtype if isinstance(p, np.ndarray) else None)
        p = np.asarray(p)
        _checked_weights(type(rng), p, population, tolerance)
    if replace:
        if p is not None:
            _weighted(bits, p, picks, 0)
        else:
            for i in range(len(picks) if len(picks) == 1 else dynamic(len(picks))):
                store(picks, up_to(masked if is_legacy else lemire, bits, population - 1), i)
    elif len(picks) > population:
        raise ValueError(_message(type(rng), "many"))
    elif p is not None:
        _weighted_distinct(bits, p, picks)
    elif is_legacy:
        order = _shuffled_range(bits, population)
        for i in range(dynamic(len(picks))):
            store(picks, load(order, i), i)
    else:
        _distinct(bits, population, picks, bool(shuffled))


@static
def _element_class(classes: tuple[type, ...], all_present: bool) -> Any:
    """What an item of a list becomes in an array, if that can be told without making one."""
    if not classes:
        return None
    if len(classes) == 1 and classes[0] in (bool, int, float):
        return np.dtype(classes[0]).type
    if all(cls in (str, np.str_) for cls in classes):
        return np.str_
    if any(has_length(cls) or hasattr(cls, "__array__") for cls in classes):
        return None
    # Numbers stay as they are only beside something that is not one.
    numbers = [issubclass(cls, int | float | complex | np.generic) for cls in classes]
    return None if all(numbers) or (any(numbers) and not all_present) else object


@static
def _constant_elements(array: Any) -> Any:
    return tuple(array) if array.dtype.kind in "OU" and array.ndim == 1 else None


def _single(a: Any) -> Any:
    """A sequence to take one item from in place of `np.asarray(a)`, and what to convert it to."""
    if isinstance(a, range):
        return a, np.int64
    if isinstance(a, list | tuple):
        classes = item_classes(a if is_fixed(a) else get_field(a, "_items_"))
        return a, _element_class(classes, is_constant(a))
    if isinstance(a, np.ndarray) and is_constant(a) and _constant_elements(a) is not None:
        return _constant_elements(a), object
    return a, None


def _several(a: Any, element: Any, picks: Any) -> Any:
    """Strings or objects from a list or a tuple, as an array."""
    if element is np.str_:
        width = max([1, *[len(text) for text in a]])
        return text_array([np.str_(a[pick]) for pick in flat(picks)], picks.shape, width)
    if picks.ndim != 1:
        raise NotImplementedError("an array of objects has more than one axis")
    return object_array([a[pick] for pick in picks])


@specialized
def choice(rng: Any, a: Any, size: Any, replace: Any, p: Any, axis: int, shuffled: Any) -> Any:
    is_legacy = isinstance(rng, np.random.RandomState)
    is_count, element = is_scalar(a), None
    if is_count:
        if not isinstance(a[()] if isinstance(a, np.ndarray) else a, int | np.integer | np.bool_):
            if is_legacy:
                raise ValueError("a must be 1-dimensional or an integer")
            raise ValueError(f"a must be a sequence or an integer, not {type(a)}")
        population = int(a)
    else:
        if axis == 0 and (size is None or not isinstance(a, np.ndarray)):
            a, element = _single(a)
        if size is not None and element is not object and element is not np.str_:
            element = None
        if element is None:
            a = np.asarray(a)
            if is_legacy and a.ndim != 1:
                raise ValueError("a must be 1-dimensional")
        population = a.shape[axis] if element is None else len(a)
    picks = empty(() if size is None else size, integer_dtype(type(rng)))
    if population > bounds(picks.dtype)[1]:
        raise ValueError(f"high is out of bounds for {picks.dtype}")
    if population <= 0 and picks.size:
        raise ValueError(_message(type(rng), "count" if is_count else "empty"))
    _pick(rng, population, flat(picks), replace, p, shuffled)
    if size is not None:
        if picks.ndim == 0 and not is_count:
            raise NotImplementedError("the size is an empty tuple")
        if element is not None:
            return _several(a, element, picks)
        return picks if is_count else a[picks] if axis == 0 else np.take(a, picks, axis)
    pick = cast(load(picks), int)
    if is_count:
        return pick
    if element is None:
        return load(a, pick) if a.ndim == 1 else np.take(a, pick, axis)
    return a[pick] if element is object else element(a[pick])
