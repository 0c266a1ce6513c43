"""The decorators that say what a model stands for.

A model refuses what it does not implement with `raise NotImplementedError("why")`, or by not
having the parameter. The call then goes back to Python if the real function is pure, and is an
obstacle if it is not. Any other exception is the program's own, as the real function's would be.
"""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

# Keyed by id, as not every callable can be hashed. The value keeps the real one alive.
FUNCTIONS: dict[int, tuple[Any, Callable[..., Any]]] = {}
NAMED_FUNCTIONS: dict[str, Callable[..., Any]] = {}
CLASSES: dict[type, type] = {}
NAMED_CLASSES: dict[str, type] = {}  # Each joins `CLASSES` once its module has been imported.
ONCE_IMPORTED: dict[str, Callable[[], None]] = {}
STATIC: set[Callable[..., Any]] = set()
SPECIALIZED: set[Callable[..., Any]] = set()
OUTLINED: set[Callable[..., Any]] = set()
RESUMABLE: dict[Callable[..., Any], Callable[..., Any]] = {}
# Code in these packages may use primitives and hidden fields, and is left out of error messages.
LIBRARY_PACKAGES = ["manyenv.compiler."]


def models(*real: Any) -> Callable[[F], F]:
    """Compiled code calls this function in place of the real functions or classes.

    A string such as "package.module:Class.method" names one without importing it.
    """

    def register(model: F) -> F:
        for function in real:
            if isinstance(function, str):
                NAMED_FUNCTIONS[function] = model
            else:
                FUNCTIONS[id(function)] = function, model
        return model

    return register


def methods_of(*real: type | str) -> Callable[[C], C]:
    """The functions and properties of this class and its bases stand for those of the real ones.

    Operators are `__add__`, `__radd__`, `__iadd__` and so on, and may return `NotImplemented`.
    `__iter__` is a generator. Calling the real class runs `__new__` and `__init__` from here.

    A class whose objects live in the heap keeps them in hidden fields, named with one leading
    underscore, and has two static methods that run in Python, never in compiled code:

    - `to_fields(obj)` gives the hidden fields of a real object, as a dict of plain values, fresh
      `Vector`s and fresh arrays. The values inside a `Vector` are the object's own, not copies.
    - `from_fields(cls, fields, into)` gives the real object again. `into` is the object to update
      in place, or None.
    """

    def register(model: C) -> C:
        CLASSES.update((cls, model) for cls in real if not isinstance(cls, str))
        NAMED_CLASSES.update((name, model) for name in real if isinstance(name, str))
        return model

    return register


def once_imported(module: str) -> Callable[[F], F]:
    """It registers models that depend on the installed release, once the program imports that."""

    def register(function: F) -> F:
        ONCE_IMPORTED[module] = function
        return function

    return register


def static(function: F) -> F:
    """It runs in Python while compiling. Values that are not constant reach it as opaque objects.

    It must give the same result each time, since a program is evaluated several times.
    """
    STATIC.add(function)
    return function


def specialized(function: F) -> F:
    """Each argument has one class in its body, which is compiled once for each combination."""
    SPECIALIZED.add(function)
    return function


def outlined(function: F) -> F:
    """It is compiled once for each signature, not inlined. Numbers are never constant in it."""
    OUTLINED.add(function)
    return function


def called_back_for(purpose: str) -> Callable[[F], F]:
    """What `explain` says of a model's call back to this function, in place of its name."""

    def describe(function: F) -> F:
        function.called_back_for = purpose  # type: ignore[attr-defined]
        return function

    return describe


def collects(table: dict[int, Callable[..., Any]]) -> Callable[..., Callable[[F], F]]:
    """A decorator like `models`, for models that serve only for some arguments."""

    def models_in_table(*real: Any) -> Callable[[F], F]:
        def register(model: F) -> F:
            table.update(dict.fromkeys(map(id, real), model))
            return model

        return register

    return models_in_table


def resumable_form_of(generator: Callable[..., Any]) -> Callable[[F], F]:
    """It stands in for a model whose generator would be stored, joined or used again."""

    def register(model: F) -> F:
        RESUMABLE[generator] = model
        return model

    return register


def model_of(function: Any) -> Callable[..., Any] | None:
    if found := FUNCTIONS.get(id(function)):
        return found[1]
    module = getattr(function, "__module__", None)
    return NAMED_FUNCTIONS.get(f"{module}:{getattr(function, '__qualname__', None)}")


def heap_model(cls: type) -> Any:
    """The model that keeps the objects of a class in hidden fields, if there is one."""
    for base in cls.__mro__:
        if hasattr(CLASSES.get(base), "to_fields"):
            return CLASSES[base]
    return None


def is_hidden_name(name: Any) -> bool:
    """Whether it names a field of a container's model, which a subclass's attributes never do."""
    return type(name) is not str or (name[:1] == "_" == name[-1:] and name[:2] != "__")
