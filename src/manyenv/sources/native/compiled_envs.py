"""The source for a `CompiledEnv` class: columns where its state allows, and otherwise rows."""

import contextlib
import dataclasses
import functools
from typing import ClassVar

from gymnasium.envs.registration import EnvSpec

from manyenv.core.errors import CompileError, did_you_mean, env_failure
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import Assign, Source
from manyenv.sources.compiled.env import READ_ONLY_COUNT, CompiledEnv, annotated, has_own_step_count
from manyenv.sources.compiled.schema import EnvSchema
from manyenv.sources.compiled.source import CompiledSource
from manyenv.sources.native.source import NativeSource
from manyenv.sources.python.factories import make_with_limit
from manyenv.sources.python.shard import PythonShard
from manyenv.sources.python.source import PythonSource


def source_for(
    name: str,
    cls: type[CompiledEnv],
    kwargs: RowKwargs,
    num_envs: int,
    limit: int | None,
    spec: EnvSpec | None = None,
) -> Source:
    """A list or a record is a constant unless the code changes it, which only compiling shows."""
    factory = functools.partial(make_with_limit, cls, limit)
    python = _ObjectStateSource(name, factory, kwargs)
    python.traits = dataclasses.replace(python.traits, fixed_shapes=True)
    in_rows = NativeSource(python, fast_math=True)  # As every CompiledEnv rounds.
    try:
        source = CompiledSource(name, cls, kwargs, num_envs, limit, spec)
    except CompileError:
        # Rows may start with different lists. The schema's own refusals hold for them too.
        if not EnvSchema(factory(**kwargs.of(0))).objects:
            raise
        return in_rows
    if not source.schema.objects:
        return source
    if all(source.schema.objects.values()):
        with contextlib.suppress(CompileError):
            source.kernel()
            return source
    return in_rows


class _ObjectStateShard(PythonShard):
    def assign(self, request: Assign) -> None:
        """A misspelt parameter would otherwise be set, and silently change nothing."""
        name = request.name
        for row, env in zip(request.rows, self.env_objects(request.rows), strict=True):
            problem = None
            if name == "elapsed_steps" and not has_own_step_count(env):
                problem = READ_ONLY_COUNT
            elif name not in annotated(type(env)) and name not in dir(env):
                hint = did_you_mean(name, dir(env))
                problem = f"{type(env).__name__} has no attribute {name!r}.{hint}"
            if problem:
                error = AttributeError(problem)
                raise env_failure(error, row, f"set_attr({name!r})") from error
        super().assign(request)


class _ObjectStateSource(PythonSource):
    shard_class: ClassVar[type[PythonShard]] = _ObjectStateShard
