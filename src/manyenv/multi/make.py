"""`manyenv.make_multi`."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gymnasium.vector import AutoresetMode

from manyenv.core.errors import positive_or_none
from manyenv.frontend.kwargs import PerEnv, read_wrappers, refuse_unknown
from manyenv.frontend.make import Factory, make
from manyenv.multi.bridges.bridge import Bridge
from manyenv.multi.bridges.parallel import ParallelBridge
from manyenv.multi.bridges.turns import TurnBridge
from manyenv.multi.pool import MultiPool


def make_multi(
    factory: Factory | Sequence[Factory],
    num_envs: int = 1,
    *,
    backend: str = "auto",
    num_workers: int | None = None,
    batch_size: int | None = None,
    autoreset_mode: str | AutoresetMode = "NextStep",
    env_kwargs: Mapping[str, Any] | PerEnv | None = None,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    wrappers: Sequence[Callable[[Any], Any]] = (),
    timeout: float | None = None,
    on_error: str = "raise",
    episode_stats: bool = False,
    state: bool = False,
    copy: bool = True,
    require: Iterable[str] = (),
    backend_options: Mapping[str, Any] | None = None,
    **unknown: Any,
) -> MultiPool:
    """Build a pool of `num_envs` PettingZoo envs. Arguments not listed here are as for `make`.

    Args:
        factory: What builds a Parallel or an AEC env with `possible_agents`, or a list of those.
        max_episode_steps: Truncates every agent after this many steps or, in an AEC env, moves.
        wrappers: Functions from a PettingZoo env to another, applied in order.
        episode_stats: Report each agent's return, length and time when it ends.
        state: Put each env's `state()` in `info["state"]` at every step. `MultiPool.state` works
            without this, but cannot see the last state of an episode under SameStep.
    """
    known = inspect.signature(make_multi).parameters.keys() - {"unknown"}
    refuse_unknown(unknown, "make_multi()", known)
    around = read_wrappers(wrappers)
    limit = positive_or_none("max_episode_steps", max_episode_steps)

    def bridged(one: Any) -> _Builder:
        _require_factory(one)
        return _Builder(one, around, limit, bool(state), bool(episode_stats))

    pool = make(
        list(map(bridged, factory)) if isinstance(factory, list | tuple) else bridged(factory),
        num_envs,
        backend=backend,
        num_workers=num_workers,
        batch_size=batch_size,
        autoreset_mode=autoreset_mode,
        env_kwargs=env_kwargs,
        render_mode=render_mode,
        timeout=timeout,
        on_error=on_error,
        copy=False,  # The caller's copy is made as the records are taken apart.
        require=require,
        backend_options=backend_options,
    )
    return MultiPool(pool, bool(copy))


@dataclass
class _Builder:
    func: Factory  # As in a `functools.partial`, so that the pool is named after it.
    wrappers: tuple[Callable[[Any], Any], ...]
    limit: int | None
    state: bool
    statistics: bool

    def __call__(self, /, **kwargs: Any) -> Bridge:
        env = self.func(**kwargs)
        for wrapper in self.wrappers:
            env = wrapper(env)
        for name in ("possible_agents", "observation_space", "action_space", "reset", "step"):
            if not hasattr(env, name):
                raise TypeError(
                    f"make_multi() needs a PettingZoo env with `{name}`, and {env!r:.80} has none. "
                    "make() takes single-agent envs, and to_poll() agents that are not known ahead"
                )
        # On the class: a Parallel wrapper may pass on what an AEC env inside it has.
        kind = TurnBridge if hasattr(type(env), "last") else ParallelBridge
        return kind(env, self.limit, self.state, self.statistics)


def _require_factory(factory: Any) -> None:
    if callable(factory):
        return
    what = "is an env that is already built" if hasattr(factory, "step") else "is not a factory"
    raise TypeError(
        f"{factory!r:.80} {what}. Give make_multi() what builds a PettingZoo env, such as "
        "`simple_spread_v4.parallel_env`, or a list of those"
    )
