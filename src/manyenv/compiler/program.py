"""What the evaluator makes of a program."""

import contextlib
import pickle
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any, NamedTuple

from manyenv.compiler.analysis.heap import Heap
from manyenv.compiler.analysis.layout import HeapLayout
from manyenv.compiler.analysis.types import Type
from manyenv.compiler.errors import Location, MissingName, Obstacle, Raised
from manyenv.compiler.ir.nodes import Module

# Those of an f-string, as `ast` numbers them.
CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}


class Entry(NamedTuple):
    """It is compiled as `function(*constants, *ints)`, for `parameters` ints."""

    function: Callable[..., Any]
    constants: tuple[Any, ...]
    parameters: int
    fast_math: bool = False  # See the primitive `is_fast_math`.
    # With these, the rows are kept in columns if they can be. See `CompiledRows`.
    paths: tuple[tuple[str, ...], ...] = ()
    models: tuple[tuple[Any, Any], ...] = ()  # Functions, and what this program calls instead.
    room: int = 1  # How many times the usual limits its size may be.
    numba_extras: bool = False  # See `evaluate/numba_calls/extras.py`.


class Message(NamedTuple):
    """An f-string in a `raise`, which is formatted only if the exception leaves compiled code."""

    parts: tuple[Any, ...]  # Strings, and (value, conversion, format spec) as `ast` has them.

    def __str__(self) -> str:
        return "".join(part if type(part) is str else format_part(*part) for part in self.parts)


def format_part(value: Any, conversion: int, spec: str) -> str:
    return format(CONVERSIONS[conversion](value) if conversion in CONVERSIONS else value, spec)


class FaultSite(NamedTuple):
    """An exception that compiled code can raise. Its arguments are a slot of this tuple type."""

    cls: type[BaseException]
    arguments: Type
    location: Location | None = None
    text: str = ""  # As much of its message as is constant.
    missing: MissingName | None = None

    def as_obstacle(self, label: str | None = None) -> Obstacle:
        raised = Raised(self.cls, self.text, self.missing)
        return Obstacle(self.location, str(raised), raised=raised, label=label)


class CallOut(NamedTuple):
    """A call back into Python. `arguments` is the type of `(args, values of keywords)`."""

    function: Callable[..., Any]
    keywords: tuple[str, ...]
    arguments: Type
    result: Type | None  # None if the result is dropped.
    location: Location | None
    only_before_faults: bool  # It builds the message of an exception, so costs nothing otherwise.


class Caught(Exception):
    """What a call back into Python raised: the number of its handler, and its `str` and `repr`.

    Under a handler that takes everything, it also has the pickled exception, for `raise_again`.
    """

    def __str__(self) -> str:
        return str(self.args[1])

    def __repr__(self) -> str:
        return str(self.args[2])


def _pickled(error: Exception) -> str:
    with contextlib.suppress(Exception):
        pickle.loads(data := pickle.dumps(error))
        return data.hex()
    return pickle.dumps(RuntimeError(repr(error))).hex()


def raise_again(pickled: str) -> None:
    raise pickle.loads(bytes.fromhex(pickled))


@dataclass(frozen=True)
class Catching:
    """Calls a function, and returns `Caught` for an exception that one of the handlers takes."""

    function: Callable[..., Any]
    handlers: tuple[Any, ...]  # The classes that each catches, the innermost first.
    drops_result: bool

    @property
    def keeps_exception(self) -> bool:
        """A `finally` in bytecode is a handler that takes everything, and raises it again."""
        return BaseException in self.handlers

    def __getattr__(self, name: str) -> Any:
        if name not in ("__name__", "__qualname__", "called_back_for"):
            raise AttributeError(name)
        return getattr(self.function, name)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        try:
            result = self.function(*args, **keywords)
        except Exception as error:
            for number, classes in enumerate(self.handlers):
                if isinstance(error, classes):
                    whole = [_pickled(error)] if self.keeps_exception else []
                    return Caught(number, str(error), repr(error), *whole)
            raise
        return None if self.drops_result else result


class ColumnTable(NamedTuple):
    """How the runtime keeps rows in columns for one entry."""

    entry: str
    table: list[int]  # From `tables.BLOCK_COUNT` on.
    scalar_calls: int  # Those on the usual path that take one row at a time.


@dataclass
class Program:
    """The code has no address in it, so its text can be the key of a cache."""

    module: Module
    heap: Heap
    layout: HeapLayout
    faults: list[FaultSite]
    locations: list[Location | None]
    call_outs: list[CallOut]
    most_live_bytes: int | None  # In one row's heap, if there is a bound.
    columns: ColumnTable | str = ""  # Or what the entry's usual path does that rules them out.
    read_only: frozenset[str] = frozenset()  # The entries that leave the row as it was.
    key: str | None = None  # A digest of all that it was made from, if the cache could take it.

    def describe_call_outs(self, hidden: Container[Any] = ()) -> list[str]:
        """Those that a step can make without failing."""
        found: dict[str, None] = {}
        for call in self.call_outs:
            if not (call.only_before_faults or call.function in hidden):
                name, at = getattr(call.function, "__name__", repr(call.function)), call.location
                purpose = getattr(call.function, "called_back_for", f"{name}()")
                found[f"Python for {purpose}" + (f" at {at.file}:{at.line}" if at else "")] = None
        return list(found)

    @property
    def constants(self) -> list[Any]:
        return self.heap.constants
