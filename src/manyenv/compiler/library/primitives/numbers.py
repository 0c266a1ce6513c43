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
