"""The constructors, methods and attributes of NumPy scalars."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy import (
    numeric,
)
from manyenv.compiler.library.numpy.conversion import as_array
from manyenv.compiler.library.numpy.dtypes import (
    NUMBERS,
    as_dtype,
    as_python,
    coerce,
)
from manyenv.compiler.library.numpy.ndarray import ArrayOrScalar
from manyenv.compiler.library.primitives import cast
from manyenv.compiler.library.registry import methods_of, models, specialized


@methods_of(np.generic)
class NumpyScalar(ArrayOrScalar):
    """The evaluator itself does their operators."""

    shape = property(lambda self: ())
    strides = property(lambda self: ())
    ndim = property(lambda self: 0)
    size = property(lambda self: 1)
    dtype = property(lambda self: np.dtype(type(self)))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = itemsize
    T = ArrayOrScalar.real
    __copy__ = copy = squeeze = transpose = ArrayOrScalar.conjugate

    def item(self) -> Any:
        return as_python(self)

    tolist = item

    def astype(self, dtype: Any, *, copy: Any = True) -> Any:
        return cast(self, as_dtype(dtype, float))

    def reshape(self, *shape: Any) -> Any:
        return as_array(self).reshape(*shape)[()]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, (int, np.integer, slice)):
            raise IndexError("invalid index to scalar variable.")
        return as_array(self)[key]


@methods_of(np.integer)
class Integer:
    def __index__(self) -> int:
        return as_python(self)

    def __round__(self, ndigits: Any = None) -> Any:
        return as_python(self) if ndigits is None else numeric.round_(self, ndigits)

    def is_integer(self) -> bool:
        return True


@methods_of(np.floating)
class Floating:
    def __round__(self, ndigits: Any = None) -> Any:
        return round(cast(self, float)) if ndigits is None else numeric.round_(self, ndigits)

    def is_integer(self) -> bool:
        return cast(self, float).is_integer()


def _add_constructor(dtype: Any) -> None:
    @models(dtype.type)
    @specialized
    def construct(value: Any = 0, /) -> Any:
        if isinstance(value, NUMBERS) or value is None:
            return coerce(value, dtype)
        return np.asarray(value, dtype)[()]


for _code in "?bhilqBHILQfd":
    _add_constructor(np.dtype(_code))
