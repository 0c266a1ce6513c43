"""Picks the fastest source that means what the user's `env` means."""

import dataclasses
import functools
import importlib
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from manyenv.core.errors import Unsupported
from manyenv.core.large_arrays import ArrayStore
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import Source
from manyenv.frontend import ids
from manyenv.frontend.families import FAMILIES
from manyenv.frontend.kwargs import require_accepted
from manyenv.frontend.pool_spec import PoolSpec
from manyenv.frontend.request import FactoryFor, Request
from manyenv.sources.batched.env import BatchedEnv
from manyenv.sources.batched.source import BatchedSource, VectorSource
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.external.external import External
from manyenv.sources.external.source import ExternalSource
from manyenv.sources.native.compiled_envs import source_for
from manyenv.sources.python.factories import make_from_spec, make_with_limit
from manyenv.sources.python.source import PythonSource


def resolve(env: Any) -> Any:
    """An id's `EnvSpec`. Anything else is returned as it is."""
    if isinstance(env, PoolSpec):
        return env.of_one_env()
    if not isinstance(env, str):
        return env
    # As in Gymnasium, `module:id` imports the module first.
    module, _, name = env.rpartition(":")
    if module:
        importlib.import_module(module)
    return ids.find_spec(name, "".join(family.prepare(name) for family in FAMILIES))


def choose_source(request: Request) -> Source:
    env, kwargs, wrappers = request.env, request.kwargs, request.wrappers
    limit = request.max_episode_steps
    if isinstance(env, EnvSpec):
        return _from_spec(request)
    if isinstance(env, FactoryFor):
        return env.source(_name(env.factory), env.factory, kwargs, limit, wrappers)
    if isinstance(env, list | tuple) and isinstance(first := env[0], FactoryFor):
        factories = {row: each.factory for row, each in enumerate(env)}
        return first.source(_name(first.factory), factories, kwargs, limit, wrappers)
    if isinstance(env, list | tuple):
        for row, factory in enumerate(env):
            _require_factory(factory, f"env[{row}]")
            require_accepted(factory, kwargs.of(row), _name(factory))
        return PythonSource(_name(env[0]), dict(enumerate(env)), kwargs, limit, wrappers)
    if isinstance(env, External):
        _refuse_wrappers(request, "an External")
        if kwargs.names() or limit is not None:
            raise Unsupported(
                "simulators run themselves, so an External takes no env_kwargs, render_mode or "
                "max_episode_steps"
            )
        return ExternalSource(env, request.num_envs, request.timeout)
    if isinstance(env, VectorEnv):
        _refuse_wrappers(request, "a vector env")
        if kwargs.names():
            raise ValueError("a vector env is already built, so it takes no arguments")
        return VectorSource(env, limit, request.autoreset_mode)
    if isinstance(env, functools.partial) and _is_subclass(env.func, BatchedEnv) and not env.args:
        kwargs = RowKwargs({**env.keywords, **kwargs.shared}, kwargs.own)
        env = env.func
    if _is_subclass(env, BatchedEnv):
        return _batched(env.__name__, env, kwargs, limit, request)
    _require_factory(env, "env")
    require_accepted(env, kwargs.names(), _name(env))
    if not _is_subclass(env, CompiledEnv):
        return PythonSource(_name(env), env, kwargs, limit, wrappers)
    if not wrappers:
        return source_for(_name(env), env, kwargs, request.num_envs, limit)
    factory = functools.partial(make_with_limit, env, limit)
    return PythonSource(_name(env), factory, kwargs, None, wrappers)


def _from_spec(request: Request) -> Source:
    for family in FAMILIES:
        if (source := family.choose(request)) is not None:
            return source
    spec = request.spec
    if spec.entry_point is None and spec.vector_entry_point is not None:
        return _from_vector_entry_point(request)
    creator = ids.creator_of(spec)
    if isinstance(creator, ids.RegisteredEnv) and not spec.additional_wrappers:
        env, kwargs = creator.stands_for, request.full_kwargs
        return choose_source(
            dataclasses.replace(request, env=env, kwargs=kwargs, max_episode_steps=request.limit)
        )
    if _is_subclass(creator, BatchedEnv):
        return _batched(spec.id, creator, request.full_kwargs, request.limit, request)
    require_accepted(creator, request.kwargs.names(), spec.id)
    compiled = _is_subclass(creator, CompiledEnv)
    if compiled and (source := ids.compiled_source(creator, request)) is not None:
        return source
    portable = ids.spec_by_value(spec, creator)
    factory = functools.partial(make_from_spec, portable, request.limit, compiled, ArrayStore())
    return PythonSource(spec.id, factory, request.kwargs, None, request.wrappers)


def _from_vector_entry_point(request: Request) -> Source:
    what = f"{request.spec.id}, which is registered only as a vector env,"
    _refuse_wrappers(request, what)
    if request.kwargs.own:
        raise Unsupported(f"{what} takes no PerEnv arguments")
    kwargs = dict(request.kwargs.shared)
    if request.max_episode_steps is not None:
        kwargs["max_episode_steps"] = request.max_episode_steps
    envs = gymnasium.make_vec(request.spec, request.num_envs, **kwargs)
    try:
        return VectorSource(envs, None, request.autoreset_mode)
    except BaseException:
        envs.close()
        raise


def _batched(
    name: str, cls: type[BatchedEnv], kwargs: RowKwargs, limit: int | None, request: Request
) -> Source:
    _refuse_wrappers(request, "a BatchedEnv")
    require_accepted(cls, kwargs.names() - {"render_mode"}, name)
    return BatchedSource(name, cls, kwargs, limit)


def _refuse_wrappers(request: Request, what: str) -> None:
    if request.wrappers:
        raise Unsupported(
            f"wrappers go around single envs, and {what} has none. Put a vector wrapper around "
            "the pool instead"
        )


def _is_subclass(env: Any, base: type) -> bool:
    return isinstance(env, type) and issubclass(env, base)


def _require_factory(factory: Any, where: str) -> None:
    if isinstance(factory, BatchedEnv):
        raise TypeError(f"{where} is a BatchedEnv that is already built. Pass its class")
    if isinstance(factory, gymnasium.Env):
        raise TypeError(
            f"{where} is an env that is already built. Pass what builds it: its id, its class, "
            "or a function such as `lambda: gymnasium.make(...)`"
        )
    if not callable(factory):
        raise TypeError(
            f"{where} must be a Gymnasium id, an env class, a factory or a list of factories; "
            f"got {factory!r:.80}"
        )


def _name(factory: Any) -> str:
    return getattr(getattr(factory, "func", factory), "__name__", type(factory).__name__)
