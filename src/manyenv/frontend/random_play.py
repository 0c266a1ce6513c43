"""Plays a pool of one env with random actions, for `manyenv.check`."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.core.errors import EnvError
from manyenv.core.layout import Layout
from manyenv.core.values import batch_values, on_host
from manyenv.pool.engine import Engine
from manyenv.pool.legal_actions import LegalActions
from manyenv.pool.pool import Pool, engine_of

# When a reset or a step happened, and its results by name, each as a batch of one.
NamedResults = tuple[str, dict[str, Any]]
_NAMES = "observation", "reward", "terminated", "truncated", "info"


def play(pool: Pool, seed: int, steps: int) -> Iterator[NamedResults]:
    """The actions keep to the env's masks. The pool's autoreset must be off."""
    engine, space = engine_of(pool, "check()"), copy.deepcopy(pool.single_action_space)
    space.seed(seed)
    observation, info = _on_host(pool.reset(seed=seed))
    yield f"after reset(seed={seed})", {"observation": observation, "info": info}
    legal = LegalActions.of_engine(engine, seed)
    for step in range(1, steps + 1):
        actions = legal(batch_values(space, [space.sample()]), observation, info)
        results: dict[str, Any] = dict(zip(_NAMES, _on_host(pool.step(actions)), strict=True))
        observation, info = results["observation"], results["info"]
        # The seconds that Gymnasium's episode statistics report are no part of the env.
        if isinstance(episode := info.get("episode"), dict):
            episode.pop("t", None)
        yield f"at step {step} from seed {seed}", results
        if engine.episodes.ended[0]:
            observation, info = _on_host(pool.reset())
            when = f"at the reset after step {step} from seed {seed}"
            yield when, {"observation": observation, "info": info}


def play_checked(pool: Pool, seed: int, steps: int) -> Iterator[NamedResults]:
    """`play`, but an observation outside its space, or a reward that is not finite, is an error."""
    engine = engine_of(pool, "check()")
    for when, results in play(pool, seed, steps):
        _require_fit(engine, results, when)
        yield when, results


def _require_fit(engine: Engine, results: dict[str, Any], when: str) -> None:
    observation, reward = results["observation"], results.get("reward")
    if (agents := engine.buffers.agents) is None:
        _require_inside(engine.observation_layout, observation, when)
        if reward is not None and not np.isfinite(reward).all():
            raise EnvError(f"the reward is {reward[0]} {when}", 0)
        return
    for number, agent in enumerate(agents.layout.ids):
        if agents.observed[0, number]:
            _require_inside(agents.layout.observations[number], observation[agent], when)
        if reward is not None and not np.isfinite(reward[agent][0]):
            raise EnvError(f"the reward of {agent!r} is {reward[agent][0]} {when}", 0)


def _require_inside(layout: Layout, batch_of_one: Any, when: str) -> None:
    for leaf, batch in zip(layout.leaves, layout.split(batch_of_one), strict=True):
        value = batch[0, ...] if leaf.fixed else batch[0]
        try:
            inside = leaf.space.contains(value)
        except NotImplementedError:
            continue
        if not inside:
            raise EnvError(f"{leaf.name} is outside {leaf.space} {when}: {value!s:.200}", 0)


def _on_host(value: Any) -> Any:
    """Results with NumPy arrays in place of torch tensors."""
    if type(value) is dict:
        return {key: _on_host(part) for key, part in value.items()}
    if type(value) is tuple:
        return tuple(map(_on_host, value))
    return on_host(value)
