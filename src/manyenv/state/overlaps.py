"""Arrays that share memory. Saved one by one, they would come back apart."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from manyenv.core.numpy_versions import byte_bounds
from manyenv.core.shared_memory import PrivateMap
from manyenv.state.objects import is_a


def overlapping(arrays: Iterable[Any]) -> list[list[Any]]:
    """The groups of arrays and tensors in which a write to one may show in another."""
    groups: list[list[Any]] = []
    reach = 0
    for (start, stop), array in sorted(((_span(a), a) for a in arrays), key=lambda pair: pair[0]):
        if start == stop:
            continue
        if start >= reach:
            groups.append([])
        groups[-1].append(array)
        reach = max(reach, stop)
    return [group for group in groups if len(group) > 1 and any(map(_writable, group))]


def root_of(array: np.ndarray) -> np.ndarray:
    # An element of a structured array is a view too, and can be the base of others.
    base = array.base.base if isinstance(array.base, np.void) else array.base
    return root_of(base) if isinstance(base, np.ndarray) else array


def owner_of(array: np.ndarray) -> Any:
    """What holds an array's memory, if no array does."""
    owner = root_of(array).base
    return owner.obj if isinstance(owner, memoryview) else owner


def is_borrowed(array: np.ndarray) -> bool:
    """Whether an array may be a view of a native object, such as a simulator."""
    owner = owner_of(array)
    return not (
        owner is None
        or isinstance(owner, bytes | bytearray | PrivateMap)
        or is_a(owner, "torch.Tensor")
    )


def as_view(array: np.ndarray) -> tuple[Any, ...]:
    """How to pickle an array as a view of its root."""
    root = root_of(array)
    offset = array.ctypes.data - root.ctypes.data
    return view, (root, offset, array.shape, array.strides, array.dtype, array.flags.writeable)


# Pickles name this function, so a move needs an entry in `moved.py`.
def view(
    root: np.ndarray, offset: int, shape: Any, strides: Any, dtype: np.dtype, writable: bool
) -> np.ndarray:
    array = np.ndarray(shape, dtype, root.ravel("K").view(np.uint8), offset, strides)
    array.flags.writeable = writable
    return array


def _span(array: Any) -> tuple[int, int]:
    if isinstance(array, np.ndarray):
        return byte_bounds(array) if array.size else (0, 0)
    storage = array.untyped_storage()
    return storage.data_ptr(), storage.data_ptr() + storage.nbytes()


def _writable(array: Any) -> bool:
    return not isinstance(array, np.ndarray) or array.flags.writeable
