"""The operations that models are written in. Only the evaluator carries them out.

Nothing here checks its arguments as the program runs: that is the models' work.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def primitive(declaration: Callable[P, R]) -> Callable[P, R]:
    def refuse(*args: P.args, **kwargs: P.kwargs) -> R:
        raise RuntimeError(f"{declaration.__name__} exists only in compiled code")

    refuse.__name__, refuse.__doc__ = declaration.__name__, declaration.__doc__
    return refuse


# What the compiler knows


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
def must_return(mistakes: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call it. If no path returns, its exceptions of these classes are obstacles."""


@primitive
def reached(point: str) -> None:
    """Name this point of the program, such as the end of a reset."""


@primitive
def takes_path(name: str) -> None:
    """Mark this part of an entry, for `Entry.paths`."""


@primitive
def assume_reached(point: str) -> None:
    """The row has passed that point, so the fields assigned by then are no longer None."""


# Objects


class Vector(list[Any]):
    """A block of slots that share one type. `v[i]` and `v[i] = x` are not checked."""


@primitive
def record(cls: type, **fields: Any) -> Any:
    """An object that never changes and so costs nothing, such as a range or a view of a dict."""


@primitive
def new(cls: type, more: Any = None, /, **fields: Any) -> Any:
    """An object in the heap. It has these fields for certain, and may be given others later.

    `more` is a fixed dict of further fields, for names that are not strings.

    Each place that calls this, in each chain of calls, makes objects of a type of their own. Two
    types of one class become one when their objects meet in a variable or a field.
    """


@primitive
def new_vector(size: int) -> Any:
    """A `Vector`. A slot must be written before it is read."""


@primitive
def resized(vector: Any, size: int, kept: int) -> Any:
    """A new `Vector` of the same type, with a copy of the first `kept` slots."""


@primitive
def move(vector: Any, target: int, source: int, count: int) -> None:
    """Copy slots within a `Vector`. The two ranges may overlap."""


@primitive
def field_names(obj: Any) -> Any:
    """The names of the fields that an object may have, as a tuple. Any constant can be a name."""


@primitive
def attribute_order(obj: Any) -> Any:
    """The keys of its `__dict__`, as a tuple. It is refused unless they are always the same."""


@primitive
def has_field(obj: Any, name: Any) -> Any:
    """The field functions go straight to the object, past properties and `__setattr__`."""


@primitive
def get_field(obj: Any, name: Any) -> Any:
    """The field must be there."""


@primitive
def set_field(obj: Any, name: Any, value: Any) -> None:
    """See `has_field`."""


@primitive
def delete_field(obj: Any, name: Any) -> None:
    """See `has_field`."""


@primitive
def identity(obj: Any) -> Any:
    """A number for a mutable object or an array's data. It holds only until the entry returns."""


@primitive
def heap_type_of(obj: Any) -> Any:
    """A constant that is the same for two mutable objects or arrays if they can be one object."""


@primitive
def row_generator(real: Any) -> Any:
    """The row's own stand-in for the hidden generator of `random` or `np.random`."""


# Arrays. The evaluator knows `shape`, `strides`, `ndim`, `size`, `dtype`, `itemsize` and `len`.
# Dtype and rank are always constants; each length and stride is a constant or a run-time int.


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


# Numbers. The evaluator does every operator on Python's and NumPy's scalars as they do: Python
# ints raise OverflowError beyond 64 bits, and NumPy's wrap. It also does `bool(x)`.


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


# The machine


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
    vectors: bool = False,
) -> Any:
    """Call `function(index, entries, *args)` for up to `abi.TILE` rows. Returns whether any failed.

    The indices are `range(count)`, or that many from the int64 array `chosen`. A column is an array
    with a leading axis of rows, which overlaps no other, and its use, such as `abi.READ`. An entry
    is an array without that axis. A fault ends only its own row, and is reported for the row
    `first + index`. Each row gets all the scratch memory, so the caller must hold none. A row whose
    byte in `unless` is odd does not run, and gets zeros in each column of `abi.WRITE`. `alike`
    says that all rows have the same entries in the columns of `abi.PARAMETER` and `abi.TABLE`.

    Several rows run with each instruction where that seems to pay, or with `vectors` wherever it
    can be done: with no column `abi.IN_PLACE`, no memory but the stack, no call out of the program,
    and no loop of unknown length.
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
    """See `read_element`."""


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
