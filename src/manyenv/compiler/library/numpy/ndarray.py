"""The methods and attributes of arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy import (
    array_bytes,
    assignment,
    conversion,
    index_functions,
    indexing,
    numeric,
    products,
    rearranging,
    reductions,
    searching,
    sorting,
    statistics,
    views,
)
from manyenv.compiler.library.numpy.conversion import as_array, copied
from manyenv.compiler.library.numpy.dtypes import (
    NUMBERS,
    as_python,
    convert,
    is_numeric,
)
from manyenv.compiler.library.numpy.layout import is_contiguous
from manyenv.compiler.library.numpy.operators import add_operators
from manyenv.compiler.library.numpy.shapes import as_index, each
from manyenv.compiler.library.primitives import indices, load, position, record, store, view
from manyenv.compiler.library.registry import methods_of
from manyenv.core.numpy_versions import NUMPY_VERSION


class ArrayOrScalar:
    """What arrays and NumPy scalars have in common."""

    all = reductions.all_
    any = reductions.any_
    argmax = reductions.argmax
    argmin = reductions.argmin
    argsort = sorting.argsort
    cumprod = reductions.cumprod
    cumsum = reductions.cumsum
    flatten = views.flatten
    max = reductions.amax
    mean = statistics.mean
    min = reductions.amin
    prod = reductions.prod
    ravel = views.ravel
    repeat = rearranging.repeat
    round = numeric.round_
    std = statistics.std
    sum = reductions.sum_
    take = index_functions.take
    var = statistics.var

    def clip(self: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return numeric.clip(self, min, max, out)

    def __deepcopy__(self: Any, memo: Any) -> Any:
        return self.__copy__()

    def conjugate(self) -> Any:
        return self

    conj = conjugate
    real = property(conjugate)

    @property
    def imag(self: Any) -> Any:
        return views.read_only(np.zeros_like(self)) if type(self) is np.ndarray else type(self)(0)


@methods_of(np.ndarray)
class NDArray(ArrayOrScalar):
    __getitem__ = indexing.get_item
    __setitem__ = indexing.set_item
    __matmul__ = products.matmul
    astype = conversion.astype
    diagonal = views.diagonal
    dot = products.dot
    nonzero = searching.nonzero
    put = index_functions.put
    searchsorted = searching.searchsorted
    sort = sorting.sort_in_place
    squeeze = views.squeeze
    swapaxes = views.swapaxes
    trace = reductions.trace
    tobytes = array_bytes.tobytes
    view = views.reinterpret

    def __rmatmul__(self: Any, other: Any) -> Any:
        return products.matmul(other, self)

    def __imatmul__(self: Any, other: Any) -> Any:  # type: ignore[misc]
        raise NotImplementedError("`@=`")

    def __iter__(self: Any) -> Iterator[Any]:
        if self.ndim == 0:
            raise TypeError("iteration over a 0-d array")
        for i in range(len(self)):
            yield _row(self, i)

    def __reversed__(self: Any) -> Iterator[Any]:
        for i in range(len(self) - 1, -1, -1):
            yield _row(self, i)

    def __contains__(self: Any, value: Any) -> bool:
        if not isinstance(value, NUMBERS):
            return bool((self == value).any())
        for index in indices(as_array(self).shape):  # noqa: SIM110
            if load(self, *index) == value:
                return True
        return False

    def __bool__(self: Any) -> bool:
        if self.size == 0:
            raise ValueError(
                "The truth value of an empty array is ambiguous. Use `array.size > 0` to check "
                "that an array is not empty."
            )
        if self.size > 1:
            raise ValueError(
                "The truth value of an array with more than one element is ambiguous. Use "
                "a.any() or a.all()"
            )
        return bool(load(self, *(0,) * self.ndim))

    def __int__(self: Any) -> int:
        return int(_only_element(self))

    def __float__(self: Any) -> float:
        return float(_only_element(self))

    def __index__(self: Any) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return as_python(load(self))

    def __copy__(self: Any) -> Any:
        return copied(as_array(self), None, "K")

    def copy(self: Any, order: Any = "C") -> Any:
        return copied(as_array(self), None, order)

    def fill(self: Any, value: Any) -> None:
        assignment.fill(as_array(self), value)

    def tolist(self: Any) -> Any:
        return conversion.to_list(as_array(self))

    def item(self: Any, *index: Any) -> Any:
        if len(index) == 1 and not isinstance(index[0], tuple):
            return as_python(self.flat[as_index(index[0])])
        if index:
            key = each(as_index, index[0] if len(index) == 1 else index)
            if len(key) != self.ndim:
                raise ValueError("incorrect number of indices for array")
            return as_python(self[key])
        if self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return as_python(load(self, *(0,) * self.ndim))

    def reshape(self: Any, *shape: Any, order: Any = "C") -> Any:
        return views.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self: Any, *axes: Any) -> Any:
        return views.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self: Any) -> Any:
        return view(self, self.shape[::-1], self.strides[::-1])

    @property
    def mT(self: Any) -> Any:
        if self.ndim < 2:
            raise ValueError("matrix transpose with ndim < 2 is undefined")
        return views.swapaxes(self, -1, -2)

    @property
    def nbytes(self: Any) -> Any:
        return self.size * self.itemsize

    @property
    def flat(self: Any) -> Any:
        return record(_Flat, _array=as_array(self))

    @flat.setter
    def flat(self: Any, values: Any) -> None:
        index_functions.put(self, np.arange(self.size), values)

    @property
    def flags(self: Any) -> Any:
        return record(_Flags, _array=self)


add_operators(NDArray)


def _row(a: Any, i: Any) -> Any:
    if not is_numeric(a.dtype):
        return a[i]
    return load(a, i) if a.ndim == 1 else view(a, a.shape[1:], a.strides[1:], i * a.strides[0])


# Before NumPy 2.4, an array of one element converted too.
_CONVERTS_ONE_ELEMENT = NUMPY_VERSION < (2, 4)


def _only_element(a: Any) -> Any:
    if a.ndim and not (_CONVERTS_ONE_ELEMENT and a.size == 1):
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return load(a, *(0,) * a.ndim)


class _Flags:
    _array: Any

    @property
    def c_contiguous(self) -> bool:
        return is_contiguous(self._array.shape, self._array.strides, self._array.itemsize)

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        return self._array.T.flags.c_contiguous

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(f"`flags.{name}`")


class _Flat(conversion.FlatIterator):
    """`a.flat`. It is refused where it would have to remember its place."""

    def copy(self) -> Any:
        return self._array.flatten()

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Any]:
        for index in indices(self._array.shape):
            yield load(self._array, *index)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, (int, np.integer)):
            return load(self._array, *self._index(key))
        return self._array.flatten()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        a = self._array
        if isinstance(key, (int, np.integer)):
            store(a, convert(value, a.dtype), *self._index(key))
        else:
            index_functions.put(a, np.arange(a.size)[key], value)

    def _index(self, key: Any) -> Any:
        i, size = as_index(key), self._array.size
        if not -size <= i < size:
            raise IndexError(f"index {i} is out of bounds for size {size}")
        return index_functions.unravel(position(i, size, 0), self._array.shape)

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(f"`flat.{name}`")
