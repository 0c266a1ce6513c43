"""Says why a `CompiledEnv` cannot be compiled: the cause, and the env's own line."""

import inspect
import re
from collections.abc import Container, Iterable

from manyenv.compiler.errors import Location, Obstacle
from manyenv.compiler.program import Program
from manyenv.core.errors import CompileError, did_you_mean
from manyenv.sources.compiled import env
from manyenv.sources.compiled.kernel import show_line
from manyenv.sources.compiled.row_code.receiver import CHANGES_A_TABLE
from manyenv.sources.compiled.schema import EnvSchema

# The method that returns what a problem begins with.
_METHODS = {"observation": "observe", "info": "info", "advance": "advance"}
_NO_ATTRIBUTE = r"AttributeError: '{}' object has no attribute '(\w+)'"


def compile_error(schema: EnvSchema, obstacles: Iterable[Obstacle]) -> CompileError:
    causes = dict.fromkeys(_explain(schema, obstacle) for obstacle in obstacles)
    return CompileError(f"{schema.cls.__name__} cannot be compiled: " + "\n".join(causes))


def check_names(schema: EnvSchema, program: Program) -> None:
    """A name that does not exist is refused even on a path that is seldom taken."""
    wrong = [
        Obstacle(fault.location, fault.summary(), "")
        for fault in program.faults
        if fault.cls is NameError or _missing_attribute(schema, fault.summary())
    ]
    if wrong:
        raise compile_error(schema, wrong)
    check_lookups(schema.cls, schema.unmentioned, program)


def check_lookups(cls: type, left_out: Container[str], program: Program) -> None:
    """Code that looks for one of these attributes would find the class's value, or a default."""
    own = set(cls.__mro__) - set(env.CompiledEnv.__mro__)
    for (_, name), (owner, _) in program.heap.globals_read.items():
        if name in left_out and isinstance(owner, type) and owner in own:
            raise CompileError(
                f"{cls.__name__} cannot be compiled: it finds `self.{name}` by a computed name. "
                "Declare it as a field, or write its name in the code"
            )


def _missing_attribute(schema: EnvSchema, problem: str) -> str | None:
    found = re.fullmatch(_NO_ATTRIBUTE.format(re.escape(schema.cls.__name__)), problem)
    return found[1] if found else None


def _explain(schema: EnvSchema, obstacle: Obstacle) -> str:
    location, cause = obstacle.location, _cause(schema, obstacle)
    if location is None or location.file == env.__file__:
        location = _definition(schema, cause)
    return cause if location is None else f"{cause}\n{show_line(location.file, location.line)}"


def _cause(schema: EnvSchema, obstacle: Obstacle) -> str:
    problem, remedy = obstacle.problem.removeprefix("FormMismatch: "), obstacle.remedy
    if name := _missing_attribute(schema, problem):
        if name in schema.unusable:
            return f"`self.{name}` cannot be used: {schema.unusable[name]}"
        hint = did_you_mean(name, [*schema.attributes, *dir(schema.cls)])
        return f"`self.{name}` is not declared in the class or set in `__init__`.{hint}"
    if found := re.fullmatch(r"NameError: name '(\w+)' is not defined", problem):
        return f"`{found[1]}` is not defined"
    if problem.startswith("KeyError: "):
        keys = [key for leaf in schema.action.leaves for key in leaf.path if isinstance(key, str)]
        return f"{problem}.{did_you_mean(problem.removeprefix('KeyError: '), keys)}"
    if problem.startswith("UFuncTypeError"):
        return "the result does not fit the array's dtype, as when a float would lose its fraction"
    if obstacle.is_forbidden_write:
        return CHANGES_A_TABLE
    # There is no `compile` to leave off.
    return f"{problem}. To mend it, {remedy}" if remedy and "`compile`" not in remedy else problem


def _definition(schema: EnvSchema, cause: str) -> Location | None:
    subject = re.match(r"(?:\w+Error: )?([a-z]+)", cause)
    if subject is None or subject[1] not in _METHODS:
        return None
    code = getattr(inspect.unwrap(getattr(schema.cls, _METHODS[subject[1]])), "__code__", None)
    return code and Location(code.co_filename, code.co_firstlineno, code.co_name)
