"""The methods of ufuncs."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy import (
    index_functions,
    reductions,
    ufuncs,
)
from manyenv.compiler.library.numpy.conversion import as_array, takes_array
from manyenv.compiler.library.primitives import cases, cast, indices, load, store
from manyenv.compiler.library.registry import methods_of


@methods_of(np.ufunc)
class UFunc:
    __call__ = ufuncs.call

    def reduce(
        self,
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
    ) -> Any:
        for a in cases(as_array(array)):
            return reductions.reduce(self, a, axis, dtype, out, keepdims, initial)

    def accumulate(self, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
        for a in cases(as_array(array)):
            if a.ndim == 0:
                raise TypeError("cannot accumulate on a scalar")
            return reductions.accumulate(self, a, axis, dtype, out)

    def outer(self: Any, a: Any, b: Any) -> Any:
        return _outer(a, as_array(b), self)

    def at(self: Any, a: Any, key: Any, b: Any = None) -> None:
        places = np.asarray(np.arange(a.size).reshape(a.shape)[key])
        others = () if b is None else (np.broadcast_to(b, places.shape).copy(),)
        for index in indices(places.shape):
            at = index_functions.unravel(cast(load(places, *index), int), a.shape)
            rest = (load(others[0], *index),) if others else ()
            store(a, self(load(a, *at), *rest), *at)


@takes_array
def _outer(a: Any, b: Any, ufunc: Any) -> Any:
    return ufunc(a[(...,) + (None,) * b.ndim], b)
