"""Why a program cannot be compiled."""

import enum
import linecache
from collections.abc import Sequence
from typing import Any, NamedTuple

from manyenv.core.errors import CompileError


class ForbiddenWrite(enum.Enum):
    """What a program would write to, and may not."""

    SHARED = enum.auto()
    READ_ONLY = enum.auto()


class MissingName(NamedTuple):
    """What an `AttributeError` or a `NameError` did not find."""

    name: str
    owner: str | None = None  # The name of the object's class, for an attribute.


class Raised(NamedTuple):
    """An exception, as far as it is known while compiling."""

    cls: type[BaseException]
    text: str  # As much of its message as is constant.
    missing: MissingName | None = None

    def __str__(self) -> str:
        return f"{self.cls.__name__}: {self.text}"


class Location(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.line).strip()
        place = f'  File "{self.file}", line {self.line}, in {self.function}'
        return f"{place}\n    {source}" if source else place


class Obstacle(NamedTuple):
    """`problem` and `remedy` are for people. Code acts on the other fields."""

    location: Location | None
    problem: str
    remedy: str = ""
    write: ForbiddenWrite | None = None
    raised: Raised | None = None  # If the obstacle is an exception that no path avoids...
    label: str | None = None  # ...the label of the `must_return` that met it.

    def __str__(self) -> str:
        place = f"{self.location}\n" if self.location else ""
        remedy = self.remedy or "write this line in another way, or leave `compile` off"
        return f"{place}  Problem: {self.problem}\n  Remedy: {remedy}"


class Uncompilable(Exception):
    """The path being evaluated cannot be compiled. Other paths go on, so that all are reported."""

    def __init__(self, problem: str, remedy: str = "", write: ForbiddenWrite | None = None) -> None:
        super().__init__(problem)
        self.problem, self.remedy, self.write = problem, remedy, write


class SimulationError(RuntimeError):
    """A simulator has failed in a way that Python lets pass, with wrong data."""


class Refused(CompileError):
    """Every obstacle of one program."""

    def __init__(self, obstacles: Sequence[Obstacle]) -> None:
        count = "1 obstacle" if len(obstacles) == 1 else f"{len(obstacles)} obstacles"
        listed = "\n\n".join(map(str, obstacles))
        super().__init__(f"the env cannot be compiled, for {count}:\n\n{listed}")
        self.obstacles = tuple(obstacles)

    def __reduce__(self) -> tuple[type, tuple[Sequence[Obstacle]]]:
        return type(self), (self.obstacles,)


class NeedsStreams(BaseException):
    """Ends the compile of rows that have no stand-ins for the global generators, at a draw."""

    heap: Any  # What the evaluator had read by then.
