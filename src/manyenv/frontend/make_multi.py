"""`manyenv.make_multi`."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from gymnasium.vector import AutoresetMode

from manyenv.core.recipe import PerEnv
from manyenv.frontend.kwargs import refuse_unknown
from manyenv.frontend.make import Factory, make
from manyenv.frontend.request import FactoryFor
from manyenv.multi.pool import MultiPool
from manyenv.sources.multi_agent.source import MultiAgentSource


def make_multi(
    factory: Factory | Sequence[Factory],
    num_envs: int = 1,
    *,
    compile: bool | Literal["auto"] = False,
    fast_math: bool = False,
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
    episode_seeds: bool | Sequence[int] | None = None,
    state: bool = False,
    copy: bool = True,
    require: Iterable[str] = (),
    backend_options: Mapping[str, Any] | None = None,
    **unknown: Any,
) -> MultiPool:
    """Build a pool of `num_envs` PettingZoo envs. Arguments not listed here are as for `make`.

    Args:
        factory: What builds a Parallel or an AEC env with `possible_agents`, or a list of those.
        compile: As for `make`: steps the envs, with their wrappers, as machine code.
        max_episode_steps: Truncates every agent after this many steps or, in an AEC env, moves.
        wrappers: Functions from a PettingZoo env to another, applied in order.
        episode_stats: Report each agent's return, length and time when it ends.
        state: Put each env's `state()` in `info["state"]` at every step. `MultiPool.state` works
            without this, but cannot see the last state of an episode under SameStep.
    """
    known = inspect.signature(make_multi).parameters.keys() - {"unknown"}
    refuse_unknown(unknown, "make_multi()", known)
    source = functools.partial(MultiAgentSource, reports_state=bool(state))

    def for_source(one: Any) -> Any:
        _require_factory(one)
        return FactoryFor(source, one)

    many = isinstance(factory, list | tuple)
    pool = make(
        list(map(for_source, factory)) if many else for_source(factory),  # type: ignore[arg-type]
        num_envs,
        compile=compile,
        fast_math=fast_math,
        backend=backend,
        num_workers=num_workers,
        batch_size=batch_size,
        autoreset_mode=autoreset_mode,
        env_kwargs=env_kwargs,
        max_episode_steps=max_episode_steps,
        render_mode=render_mode,
        wrappers=wrappers,
        timeout=timeout,
        on_error=on_error,
        episode_stats=episode_stats,
        episode_seeds=episode_seeds,
        copy=copy,
        require=require,
        backend_options=backend_options,
    )
    return MultiPool(pool)


def _require_factory(factory: Any) -> None:
    if callable(factory):
        return
    what = "is an env that is already built" if hasattr(factory, "step") else "is not a factory"
    raise TypeError(
        f"{factory!r:.80} {what}. Give make_multi() what builds a PettingZoo env, such as "
        "`simple_spread_v4.parallel_env`, or a list of those"
    )
