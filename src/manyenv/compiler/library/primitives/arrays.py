"""Primitives that make arrays, and reach their elements.

The evaluator itself knows `shape`, `strides`, `ndim`, `size`, `dtype`, `itemsize` and `len`. Dtype
and rank are always constants; each length and stride is a constant or a run-time int.
"""

from collections.abc import Callable, Iterator
from typing import Any

from manyenv.compiler.library.primitives.declaring import primitive


@primitive
def allocate(shape: Any, dtype: Any, zeroed: bool = False) -> Any:
    """A new array in C order, of a bool, integer, float32 or float64 dtype."""


@primitive
def view(
    array: Any,
    shape: Any,
    strides: Any,
    offset: int = 0,
    dtype: Any = None,
    read_only: bool = False,
) -> Any:
    """The same memory, from `offset` bytes after the array's first element."""


@primitive
def load(array: Any, *index: Any) -> Any:
    """An element, as a NumPy scalar."""


@primitive
def store(array: Any, value: Any, *index: Any) -> None:
    """Set an element to a number, converted as `cast` does."""


@primitive
def character_codes(array: Any) -> Any:
    """An array of dtype U1 or S1 as unsigned integers, in the same memory."""


@primitive
def character(code: Any, dtype: Any) -> Any:
    """The `np.str_` or `np.bytes_` that an element with this code is, as a choice."""


@primitive
def character_code(choice: Any, dtype: Any) -> Any:
    """The code that an element of that dtype has after a string or bytes is stored in it."""


@primitive
def allocate_objects(shape: Any) -> Any:
    """A new array of objects in C order. An element must be written before it is read."""


@primitive
def load_object(array: Any, *index: Any) -> Any:
    """As `load`, from an array of objects."""


@primitive
def store_object(array: Any, value: Any, *index: Any) -> None:
    """As `store`, but with no conversion."""


@primitive
def position(index: Any, length: int, axis: int) -> Any:
    """An index as an int counted from the start. Out of bounds, it raises NumPy's IndexError."""


@primitive
def indices(shape: Any) -> Iterator[Any]:
    """Loop over every index of a shape, as tuples of ints in C order."""
    raise NotImplementedError


@primitive
def may_overlap(first: Any, second: Any) -> Any:
    """A constant: False if two arrays can never share memory."""


@primitive
def address_of(array: Any, writing: bool = False) -> Any:
    """The address of the first element, until the entry returns. Say if it will be written to."""


@primitive
def array_at(address: int, shape: Any, dtype: Any) -> Any:
    """Memory that someone else owns, in C order. It must not be kept in the row."""


@primitive
def borrow(owner: Any, address: int, shape: Any, dtype: Any) -> Any:
    """A native object's memory, in C order. A row may keep it: see `borrowed.py`."""


@primitive
def constant_array(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, run in Python on constants, as an array that cannot be written to."""
