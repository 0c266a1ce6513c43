"""Copies an array without changing how NumPy goes through it.

NumPy chooses its loops by the strides, so the rounding of sums and products depends on them.
"""

import numpy as np


def laid_out_alike(array: np.ndarray) -> np.ndarray:
    if array.flags.forc or array.dtype.hasobject:
        return array.copy("A")
    return converted_alike(array, array.dtype, array.itemsize)


def converted_alike(array: np.ndarray, dtype: np.dtype, dense: int) -> np.ndarray:
    """A copy with the same order of axes, directions and gaps, though each gap is the smallest.

    `dense` is the stride with which the array's elements count as having no gap.
    """
    if not array.size:
        return array.astype(dtype)
    strides, start = list(array.strides), 0
    theirs, ours = dense, dtype.itemsize  # With these, the next axis would leave no gap.
    for axis in sorted(range(array.ndim), key=lambda axis: abs(strides[axis])):
        size, stride = array.shape[axis], strides[axis]
        if size == 1 or stride == 0:
            continue
        ours += dtype.itemsize * (abs(stride) > theirs)
        strides[axis] = ours if stride > 0 else -ours
        start += ours * (size - 1) * (stride < 0)
        theirs, ours = abs(stride) * size, ours * size
    copy = np.ndarray(array.shape, dtype, np.zeros(ours // dtype.itemsize, dtype), start, strides)
    copy[...] = array
    return copy
