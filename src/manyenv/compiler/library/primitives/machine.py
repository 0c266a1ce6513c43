"""Primitives for raw memory, loops over rows, and calls out of compiled code."""

from collections.abc import Callable
from typing import Any

from manyenv.compiler.library.primitives.declaring import primitive


@primitive
def c_call(function: str | int, result: Any, *args: Any, detail: str | None = None) -> Any:
    """Call the C library's function of this name, or the one at an address.

    Arguments pass by their class: `int` is 64 bits and serves for a pointer, `np.int32` is an
    `int` and `float` a `double`. `result` is such a class, or None. An array from
    `array_at` passes as LLVM's own kind of pointer, which its intrinsics need. `detail` tells
    later passes what is at an address.
    """


@primitive
def c_function(function: Callable[..., Any], result: Any, *parameters: Any) -> Any:
    """The address of a function, compiled with this C signature.

    It has no row: it must not raise, make objects or read constant arrays, and its ints wrap.
    """


@primitive
def over_rows(
    function: Callable[..., Any],
    first: int,
    count: int,
    columns: Any,
    *args: Any,
    chosen: Any = None,
    unless: Any = None,
    alike: Any = False,
    usual: tuple[tuple[int, int], ...] = (),
    vectors: bool = False,
) -> Any:
    """Call `function(index, entries, *args)` for up to `abi.TILE` rows. Returns whether any failed.

    The indices are `range(count)`, or that many from the int64 array `chosen`. A column is an array
    with a leading axis of rows, which overlaps no other, and its use, such as `abi.READ`. An entry
    is an array without that axis. A fault ends only its own row, and is reported for the row
    `first + index`. Each row gets all the scratch memory, so the caller must hold none. A row whose
    byte in `unless` is odd does not run, and may get anything in the columns of `abi.WRITE`.
    `alike` says that all rows have the same entries in those of `abi.PARAMETER` and `abi.TABLE`,
    and that some of them are as in `usual`, which pairs a column's place with the bits of a number.

    Several rows run with each instruction where that seems to pay, or with `vectors` wherever it
    can be done: with no column `abi.IN_PLACE`, no memory but the entries and what the row takes
    itself, no call out of the program, and no loop of unknown length.
    """


@primitive
def read(address: int, cls: Any = int) -> Any:
    """The number at an address."""


@primitive
def write(address: int, number: Any) -> None:
    """Store a number, in the size of its class."""


@primitive
def read_element(address: int, index: int, cls: Any, name: str) -> Any:
    """An element of a C array. Arrays of unlike names must not overlap."""


@primitive
def write_element(address: int, index: int, number: Any, name: str) -> None:
    """Set an element of a C array. See `read_element` for the name."""


@primitive
def stack_memory(size: int) -> Any:
    """The address of a constant number of bytes, which last until the compiled function returns."""


@primitive
def atomic(operation: str, address: int, number: int = 0) -> Any:
    """On a word that threads share: "load", "store", or "add" or "xchg", which give the old one."""


@primitive
def prefetch(address: int) -> None:
    """Start to bring memory into the cache. Any address is harmless."""


@primitive
def context_address() -> Any:
    """The address of the running thread's context, which `abi` describes."""


@primitive
def abort(cls: type[BaseException], *args: Any) -> None:
    """End the entry with a fault that the program cannot catch, as Python would raise nothing."""


@primitive
def call_out(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call back into Python with copies of the arguments. Samples tell the type of the result."""


@primitive
def call_out_like(example: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The same, for a result of the example's type. With None, the result is dropped."""


@primitive
def rarely_call_out(function: Callable[..., Any], *args: Any) -> Any:
    """As `call_out`, for values so unusual that `explain` need not mention it."""
