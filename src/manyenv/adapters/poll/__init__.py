"""`manyenv.to_poll`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

from manyenv.adapters.poll.dicts import DictReader
from manyenv.adapters.poll.external import ExternalPoll
from manyenv.adapters.poll.multi import MultiAgentReader
from manyenv.adapters.poll.poller import Poller
from manyenv.adapters.poll.single import SingleAgentReader
from manyenv.frontend.kwargs import refuse_unknown
from manyenv.frontend.make import make
from manyenv.frontend.request import FactoryFor
from manyenv.multi.pool import MultiPool, engine_under
from manyenv.pool.arguments import Seed, read_seeds
from manyenv.pool.pool import Pool, engine_of
from manyenv.sources.external.external import External
from manyenv.sources.multi_agent.source import DictSource

_USER = "to_poll()"
_MAKE_ARGS = (
    "backend",
    "num_workers",
    "timeout",
    "on_error",
    "env_kwargs",
    "render_mode",
    "backend_options",
)
Factories = Sequence[Callable[..., Any]]


@overload
def to_poll(x: External) -> ExternalPoll: ...
@overload
def to_poll(x: Pool | MultiPool, *, seed: Seed = None) -> Poller: ...
@overload
def to_poll(x: Factories, *, seed: Seed = None, **make_args: Any) -> Poller: ...


def to_poll(x: Any, *, seed: Seed = None, **make_args: Any) -> Poller | ExternalPoll:
    """Agents that act at their own pace, behind `poll` and `send_actions`. It owns `x`.

    Args:
        x: A pool from `make` or `make_multi`, in any autoreset mode; an `External`; or a list of
            factories of envs that take and return dicts by agent.
        seed: For the reset that starts now, in any form that `Pool.reset` takes.
        make_args: Only with factories, and as for `make`: `backend`, `num_workers`, `timeout`,
            `on_error`, `env_kwargs`, `render_mode` and `backend_options`.
    """
    refuse_unknown(make_args, _USER, ("seed", *_MAKE_ARGS))
    if isinstance(x, list | tuple):
        return _from_factories(x, seed, make_args)
    for name in make_args:
        raise TypeError(f"{_USER} takes {name}= only with a list of factories")
    if isinstance(x, External):
        if seed is not None:
            raise TypeError(f"{_USER} cannot seed an External: its simulators start the episodes")
        return ExternalPoll(x)
    if isinstance(x, MultiPool):
        engine = engine_under(x, _USER)
        return Poller(engine, MultiAgentReader(engine), seed)
    if not isinstance(x, Pool):
        raise TypeError(
            f"{_USER} takes a pool from manyenv.make or make_multi, with no vector wrapper around "
            f"it; an External; or a list of factories. Got {x!r:.80}"
        )
    engine = engine_of(x, _USER)
    return Poller(engine, SingleAgentReader(engine.description.action), seed)


def _from_factories(factories: Factories, seed: Seed, make_args: dict[str, Any]) -> Poller:
    if not factories:
        raise ValueError(f"{_USER} got an empty list of factories")
    for row, factory in enumerate(factories):
        if not callable(factory):
            raise TypeError(
                f"{_USER} takes a list of what builds each env, such as its class; "
                f"item {row} is {factory!r:.80}"
            )
    read_seeds(seed, len(factories))
    source = functools.partial(DictSource, keeps_going=make_args.get("on_error") != "restart")
    builders: Any = [FactoryFor(source, factory) for factory in factories]
    pool = make(builders, autoreset_mode="Disabled", **make_args)
    try:
        engine = engine_of(pool, _USER)
        return Poller(engine, DictReader(pickles=not engine.in_process), seed)
    except BaseException:
        pool.close()
        raise
