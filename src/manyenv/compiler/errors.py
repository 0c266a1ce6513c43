"""Why a program cannot be compiled."""

import linecache
from collections.abc import Sequence
from typing import Any, NamedTuple

from manyenv.core.errors import CompileError

# How the problems begin that other parts of the compiler act on.
WRITES_TO_SHARED = "this changes an object that all envs share"
WRITES_TO_READ_ONLY = "this writes to an array that is read-only"


class Location(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.line).strip()
        place = f'  File "{self.file}", line {self.line}, in {self.function}'
        return f"{place}\n    {source}" if source else place


class Obstacle(NamedTuple):
    location: Location | None
    problem: str
    remedy: str

    @property
    def is_forbidden_write(self) -> bool:
        return self.problem.startswith((WRITES_TO_SHARED, WRITES_TO_READ_ONLY))

    def __str__(self) -> str:
        place = f"{self.location}\n" if self.location else ""
        return f"{place}  Problem: {self.problem}\n  Remedy: {self.remedy}"


class Uncompilable(Exception):
    """The path being evaluated cannot be compiled. Other paths go on, so that all are reported."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.remedy = remedy or "write this line in another way, or leave `compile` off"
        self.location: Location | None = None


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
