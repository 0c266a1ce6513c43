"""Primitives on numbers.

The evaluator itself does `bool(x)`, and every operator on Python's and NumPy's scalars, as they do.
"""

from typing import Any

from manyenv.compiler.library.primitives.declaring import primitive


@primitive
def cast(number: Any, cls: Any) -> Any:
    """Convert as C does, to `bool`, `int`, `float`, a NumPy scalar class or a dtype."""


@primitive
def bit_cast(number: Any, cls: Any) -> Any:
    """The same bits, as a class of the same size."""


@primitive
def select(condition: Any, first: Any, second: Any) -> Any:
    """One of two numbers of one class, without a branch."""


@primitive
def multiply_high(first: Any, second: Any) -> Any:
    """The upper half of the product of two `np.uint64`."""


@primitive
def intrinsic(name: str, *args: Any) -> Any:
    """An LLVM intrinsic whose arguments and result have one class, such as "sqrt" or "ctpop"."""


@primitive
def is_wide(value: Any) -> Any:
    """Whether it is a Python int that may need more than 64 bits. `cast` checks that it fits."""


@primitive
def widened(number: Any) -> Any:
    """A whole number as a Python int whose arithmetic may pass 64 bits."""


@primitive
def low_and_carry(number: Any) -> Any:
    """Two ints of 64 bits, with `number == low + (carry << 64)` unless carry is `LOST_CARRY`."""


@primitive
def with_carry(low: Any, carry: Any) -> Any:
    """The inverse of `low_and_carry`."""
