"""Picks the fastest source that means what the user's `env` means."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import Source
from manyenv.frontend import ids
from manyenv.frontend.kwargs import require_accepted
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.compiled.source import CompiledSource
from manyenv.sources.python.factories import make_from_spec, make_with_limit
from manyenv.sources.python.source import PythonSource


def choose_source(
    env: Any,
    num_envs: int,
    kwargs: RowKwargs,
    limit: int | None,
    wrappers: Sequence[Callable[..., Any]],
) -> Source:
    if isinstance(env, EnvSpec):
        return _from_spec(env, num_envs, kwargs, limit, wrappers)
    if isinstance(env, list | tuple):
        for row, factory in enumerate(env):
            _require_factory(factory, f"env[{row}]")
            require_accepted(factory, kwargs.of(row), _name(factory))
        return PythonSource(_name(env[0]), dict(enumerate(env)), kwargs, limit, wrappers)
    _require_factory(env, "env")
    require_accepted(env, kwargs.names(), _name(env))
    if not (isinstance(env, type) and issubclass(env, CompiledEnv)):
        return PythonSource(_name(env), env, kwargs, limit, wrappers)
    if not wrappers:
        return CompiledSource(_name(env), env, kwargs, num_envs, limit)
    factory = functools.partial(make_with_limit, env, limit)
    return PythonSource(_name(env), factory, kwargs, None, wrappers)


def _from_spec(
    spec: EnvSpec,
    num_envs: int,
    kwargs: RowKwargs,
    limit: int | None,
    wrappers: Sequence[Callable[..., Any]],
) -> Source:
    creator = ids.creator_of(spec)
    # Against the class that the id names, so that a fast version takes nothing more.
    require_accepted(creator, kwargs.names(), spec.id)
    limit = limit or spec.max_episode_steps
    fast = ids.compiled_version(spec, creator)
    if fast is not None:
        full = RowKwargs({**spec.kwargs, **kwargs.shared}, kwargs.own)
        modes = {row.get("render_mode") for row in (full.shared, *full.own)} - {None}
        # Gymnasium draws a "human" env at every step, which only Python can do.
        if not wrappers and modes <= set(fast.metadata["render_modes"]) - {"human"}:
            return CompiledSource(spec.id, fast, full, num_envs, limit, spec)
    own_limit = fast is creator
    factory = functools.partial(make_from_spec, ids.spec_by_value(spec, creator), limit, own_limit)
    return PythonSource(spec.id, factory, kwargs, None, wrappers)


def _require_factory(factory: Any, where: str) -> None:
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
