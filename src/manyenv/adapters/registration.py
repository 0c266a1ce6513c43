"""`manyenv.register`: Gymnasium ids for which `gymnasium.make_vec` builds a pool."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from manyenv.adapters.make_args import NAMES, overlay, require_known, varies
from manyenv.core.argument_checks import positive_or_none
from manyenv.core.errors import Unsupported
from manyenv.core.recipe import RowKwargs
from manyenv.frontend.choose_source import choose_source, resolve
from manyenv.frontend.families import atari
from manyenv.frontend.ids import RegisteredEnv
from manyenv.frontend.kwargs import read_env_kwargs, read_wrappers
from manyenv.frontend.make import make
from manyenv.frontend.pool_spec import arguments_of
from manyenv.frontend.request import Request
from manyenv.pool.pool import Pool
from manyenv.sources.batched.env import BatchedEnv
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.python.legacy import as_gymnasium_env
from manyenv.sources.python.source import PythonSource


def register(id: str, env: Any, *, reward_threshold: float | None = None, **make_args: Any) -> None:
    """Register a Gymnasium id for which `gymnasium.make_vec` builds a pool of `env`.

    Args:
        id: The new id. `gymnasium.make` and `manyenv.make` take it too.
        env: An id, an env class or a factory.
        reward_threshold: For the id's spec; by default that of `env`, if it is an id.
        make_args: As for `manyenv.make`. `env_kwargs`, `max_episode_steps`, `render_mode` and
            `wrappers` become part of the id. The others are defaults for `make_vec`.
    """
    require_known(make_args, "register()", "gymnasium.make_vec")
    env = resolve(env)
    if not (isinstance(env, EnvSpec) or callable(env)):
        raise TypeError(f"register() takes an id, an env class or a factory, got {env!r:.80}")
    given = make_args.pop("env_kwargs", None)
    if varies(given):
        raise ValueError("an id has no fixed number of envs: give PerEnv values to make_vec")
    kwargs = dict(read_env_kwargs(given, make_args.pop("render_mode", None), 1).shared)
    limit = positive_or_none("max_episode_steps", make_args.pop("max_episode_steps", None))
    wrappers = read_wrappers(make_args.pop("wrappers", ()))

    is_spec = isinstance(env, EnvSpec)
    base = atari.as_preprocessed(env) if is_spec else EnvSpec(id, _Single(env, limit))
    if wrappers or base.additional_wrappers:
        # Gymnasium would put a spec's time limit outside them, and `make` puts it inside.
        factory = functools.partial(_wrapped, env, limit, wrappers)
        base = dataclasses.replace(
            base, entry_point=_Single(factory, None), max_episode_steps=None, additional_wrappers=()
        )
        limit = None
    spec = dataclasses.replace(
        base,
        id=id,
        kwargs={**base.kwargs, **kwargs},
        max_episode_steps=limit or base.max_episode_steps,
        reward_threshold=base.reward_threshold if reward_threshold is None else reward_threshold,
    )
    gymnasium.register(**{**arguments_of(spec), "vector_entry_point": pool_maker(spec, make_args)})


def pool_maker(spec: EnvSpec, defaults: dict[str, Any]) -> Callable[..., Pool]:
    # A closure, because `make_vec` would deep-copy what any other callable holds.
    def make_pool(num_envs: int, **given: Any) -> Pool:
        # `given` includes the registered arguments, which stay the env's whatever their names.
        ours = {name: given.pop(name) for name in given.keys() & NAMES - spec.kwargs.keys()}
        env_kwargs = overlay(given, ours.pop("env_kwargs", None))
        return make(spec, num_envs, env_kwargs=env_kwargs, **{**defaults, **ours})

    return make_pool


class _Single(RegisteredEnv):
    """Builds one env for `gymnasium.make`."""

    def __init__(self, env: Callable[..., Any], limit: int | None) -> None:
        self.stands_for, self._limit = env, limit

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Single":
        return self

    @property
    def metadata(self) -> Any:
        return self.stands_for.metadata  # type: ignore[attr-defined]

    def __call__(self, **kwargs: Any) -> gymnasium.Env:
        creator = getattr(self.stands_for, "func", self.stands_for)
        if isinstance(creator, type) and issubclass(creator, BatchedEnv):
            raise Unsupported(
                f"{creator.__name__} is a BatchedEnv, which has no single env. Build it with "
                "gymnasium.make_vec, and leave out vectorization_mode"
            )
        env = self.stands_for(**kwargs)
        if isinstance(env, CompiledEnv) and self._limit is not None:
            env.max_episode_steps = None  # Gymnasium adds the id's limit in its place.
        return as_gymnasium_env(env)


def _wrapped(env: Any, limit: int | None, wrappers: Any, /, **kwargs: Any) -> gymnasium.Env:
    source = choose_source(Request(env, 1, RowKwargs(kwargs), limit, wrappers))
    assert isinstance(source, PythonSource)
    return source.make_env(0)
