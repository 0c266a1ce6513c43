"""Primitives that ask what is known while compiling, or tell the evaluator what to know."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from manyenv.compiler.library.primitives.declaring import primitive


@primitive
def is_constant(value: Any) -> Any:
    """Whether the value, and all that it holds, is known while compiling."""


@primitive
def is_choice(value: Any) -> Any:
    """Whether it is a constant or one of several, as a string made at run time is not."""


@primitive
def is_fixed(container: Any) -> Any:
    """Whether a tuple, list or dict has a known length and known keys, and never changes.

    The evaluator does `len`, indexing and iteration on these by itself, as it does `in` and
    indexing with a constant key or a choice among constant strings. To touch a hidden field of a
    fixed list or dict is allowed, and moves it to the heap.
    """


@primitive
def sample(value: Any) -> Any:
    """A constant of the same class: 1 for a number, ones for an array (unknown lengths are 2)."""


@primitive
def item_classes(container: Any) -> Any:
    """The classes that the items of a `Vector` or a fixed container can have, as a tuple."""


@primitive
def cases(value: Any) -> Iterator[Any]:
    """`for x in cases(x):` runs its body once, compiled apart for each class that `x` can have.

    The evaluator does the same by itself for a local name in the test of an `if`, as in
    `isinstance(name, ...)`, `type(name) is ...`, `name is None` or `name`.
    """
    raise NotImplementedError


@primitive
def constants(value: Any) -> Iterator[Any]:
    """Like `cases`, and also apart for each string, enum or other constant that `x` can be."""
    raise NotImplementedError


@primitive
def unrolled(items: Iterable[Any]) -> Iterator[Any]:
    """Unroll a loop over a fixed container or a constant range, however long it is."""
    raise NotImplementedError


@primitive
def is_resumable(generator: Any) -> Any:
    """Whether a loop over it goes on where the last one stopped. If not, a later pass's may."""


@primitive
def dynamic(number: Any) -> Any:
    """The same number, but no longer a constant."""


@primitive
def lookup(function: Callable[[Any], Any], choice: Any) -> Any:
    """`function(choice)`, run in Python for each constant that it can be, and kept as a table."""


@primitive
def constant_index(choice: Any) -> Any:
    """The place of a string, enum or other such constant in `Program.constants`."""


@primitive
def host_value(function: Callable[..., int], *args: Any) -> Any:
    """`function(*args)`, run in Python: a constant of this process, such as an address.

    It is kept as data, and a process that takes the program from the cache works it out again.
    """


@primitive
def is_fast_math() -> Any:
    """Whether sine and cosine may be polynomials, whole powers products, and ufuncs libm's."""


@primitive
def must_return(
    label: str, mistakes: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Call it. If no path returns, its exceptions of these classes are obstacles, so labelled."""


@primitive
def reached(point: str) -> None:
    """Name this point of the program, such as the end of a reset."""


@primitive
def takes_path(name: str) -> None:
    """Mark this part of an entry, for `Entry.paths`. Code without branches leaves out others."""


@primitive
def assume_reached(point: str) -> None:
    """The row has passed that point, so the fields assigned by then are no longer None."""
