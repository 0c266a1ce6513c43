"""Primitives that make objects, and reach their fields."""

from typing import Any

from manyenv.compiler.library.primitives.declaring import primitive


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
    """This and the next three go straight to the object, past properties and `__setattr__`."""


@primitive
def get_field(obj: Any, name: Any) -> Any:
    """The value of a field, which must be there."""


@primitive
def set_field(obj: Any, name: Any, value: Any) -> None:
    """Set a field, which need not be there yet."""


@primitive
def delete_field(obj: Any, name: Any) -> None:
    """Remove a field."""


@primitive
def identity(obj: Any) -> Any:
    """A number for a mutable object or an array's data. It holds only until the entry returns."""


@primitive
def heap_type_of(obj: Any) -> Any:
    """A constant that is the same for two mutable objects or arrays if they can be one object."""


@primitive
def row_generator(real: Any) -> Any:
    """The row's own stand-in for the hidden generator of `random` or `np.random`."""


@primitive
def may_have_changed(obj: Any) -> Any:
    """Whether the code so far writes to an object or an array of its heap type."""
