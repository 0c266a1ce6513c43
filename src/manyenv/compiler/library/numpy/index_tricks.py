"""`np.r_[...]` and `np.c_[...]`."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.dtypes import result_dtype
from manyenv.compiler.library.numpy.elementwise import as_operand
from manyenv.compiler.library.numpy.shapes import each
from manyenv.compiler.library.primitives import sample
from manyenv.compiler.library.registry import methods_of, specialized


@methods_of(type(np.r_), type(np.c_))
class Concatenator:
    def __getitem__(self: Any, key: Any) -> Any:
        return _join(
            type(self) is type(np.c_), *each(as_operand, key if type(key) is tuple else (key,))
        )


@specialized
def _join(as_columns: bool, *parts: Any) -> Any:
    # Here a Python number takes its dtype from the other parts.
    dtype = result_dtype(*each(sample, parts))
    arrays = each(lambda part: np.array(part, dtype, ndmin=1), parts)
    if not as_columns:
        return np.concatenate(arrays)
    for a in arrays:
        if a.ndim > 2:
            raise NotImplementedError("more than two axes")
    return np.column_stack(arrays)
