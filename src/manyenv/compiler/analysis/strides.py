"""Copies an array without changing how NumPy goes through it."""

import numpy as np


def laid_out_alike(array: np.ndarray) -> np.ndarray:
    """A copy with the same order of axes, directions and gaps, though each gap is the smallest.

    NumPy chooses its loops by these, so the rounding of sums and products depends on them.
    """
    if array.flags.c_contiguous or array.flags.f_contiguous or array.dtype.hasobject:
        return array.copy("A")
    strides, start = list(array.strides), 0
    theirs = ours = array.itemsize  # The strides with which the next axis would leave no gap.
    for axis in sorted(range(array.ndim), key=lambda axis: abs(strides[axis])):
        size, stride = array.shape[axis], strides[axis]
        if size == 1 or stride == 0:
            continue
        ours += array.itemsize * (abs(stride) != theirs)
        strides[axis] = ours if stride > 0 else -ours
        start += ours * (size - 1) * (stride < 0)
        theirs, ours = abs(stride) * size, ours * size
    memory = np.zeros(ours // array.itemsize, array.dtype)
    copy = np.ndarray(array.shape, array.dtype, memory, start, strides)
    copy[...] = array
    return copy
