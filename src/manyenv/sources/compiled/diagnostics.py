"""Says why a `CompiledEnv` cannot be compiled: the cause, and the env's own line."""

import inspect
from collections.abc import Iterable

from manyenv.compiler.errors import Location, MissingName, Obstacle, Raised
from manyenv.compiler.program import Program
from manyenv.core.errors import CompileError, did_you_mean
from manyenv.sources.compiled import env
from manyenv.sources.compiled.kernel import show_line
from manyenv.sources.compiled.row_code.receiver import CHANGES_A_TABLE
from manyenv.sources.compiled.row_code.stores import FormMismatch
from manyenv.sources.compiled.schema import EnvSchema


def compile_error(schema: EnvSchema, obstacles: Iterable[Obstacle]) -> CompileError:
    causes = dict.fromkeys(_explain(schema, obstacle) for obstacle in obstacles)
    return CompileError(f"{schema.cls.__name__} cannot be compiled: " + "\n".join(causes))


def check_names(schema: EnvSchema, program: Program) -> None:
    """A name that does not exist is refused even on a path that is seldom taken."""
    wrong = [
        fault.as_obstacle()
        for fault in program.faults
        if fault.cls is NameError or _is_own_attribute(schema, fault.missing)
    ]
    if wrong:
        raise compile_error(schema, wrong)
    check_lookups(schema.cls, schema.unmentioned, program)
    for name in sorted(class_lookups(schema.cls, program) & schema.unusable.keys()):
        raise compile_error(schema, [Obstacle(None, _why_unusable(schema, name))])


def check_lookups(cls: type, left_out: Iterable[str], program: Program) -> None:
    """Refuse code that looks for one of the instance's attributes that its `self` lacks."""
    for name in sorted(class_lookups(cls, program).intersection(left_out)):
        raise CompileError(
            f"{cls.__name__} cannot be compiled: it finds `self.{name}` by a computed name. "
            "Declare it as a field, or write its name in the code"
        )


def class_lookups(cls: type, program: Program) -> set[str]:
    """The names for which the program may have taken the class's value, or a default."""
    own = set(cls.__mro__) - set(env.CompiledEnv.__mro__)
    reads = program.heap.globals_read.items()
    return {name for (_, name), (owner, _) in reads if isinstance(owner, type) and owner in own}


def _is_own_attribute(schema: EnvSchema, missing: MissingName | None) -> bool:
    return missing is not None and missing.owner == schema.cls.__name__


def _explain(schema: EnvSchema, obstacle: Obstacle) -> str:
    location, cause = obstacle.location, _cause(schema, obstacle)
    if location is None or location.file == env.__file__:
        # The env's own code has ended by then, so what a method returned is at fault.
        location = _definition(schema.cls, obstacle.label) if obstacle.label else None
    return cause if location is None else f"{cause}\n{show_line(location.file, location.line)}"


def _cause(schema: EnvSchema, obstacle: Obstacle) -> str:
    if obstacle.raised:
        return _cause_of_exception(schema, obstacle.raised)
    if obstacle.write:
        return CHANGES_A_TABLE
    problem, remedy = obstacle.problem, obstacle.remedy
    return f"{problem}. To mend it, {remedy}" if remedy else problem


def _cause_of_exception(schema: EnvSchema, raised: Raised) -> str:
    cls, text, missing = raised
    if missing and _is_own_attribute(schema, missing):
        name = missing.name
        if name in schema.unusable:
            return _why_unusable(schema, name)
        hint = did_you_mean(name, [*schema.attributes, *dir(schema.cls)])
        return f"`self.{name}` is not declared in the class or set in `__init__`.{hint}"
    if cls is NameError and missing:
        return f"`{missing.name}` is not defined"
    if cls is KeyError:
        keys = [key for leaf in schema.action.leaves for key in leaf.path if isinstance(key, str)]
        return f"{raised}.{did_you_mean(text, keys)}"
    if cls.__name__ == "UFuncTypeError":  # NumPy does not export the class.
        return "the result does not fit the array's dtype, as when a float would lose its fraction"
    return text if cls is FormMismatch else str(raised)


def _why_unusable(schema: EnvSchema, name: str) -> str:
    return f"`self.{name}` cannot be used: {schema.unusable[name]}"


def _definition(cls: type, method: str) -> Location | None:
    code = getattr(inspect.unwrap(getattr(cls, method)), "__code__", None)
    return code and Location(code.co_filename, code.co_firstlineno, code.co_name)
