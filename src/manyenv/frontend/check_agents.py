"""Plays a PettingZoo env for `manyenv.check`."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.core.errors import EnvError
from manyenv.core.layout import Layout
from manyenv.core.values import batch_values
from manyenv.pool.agents.actions import legal_actions
from manyenv.pool.pool import Pool, engine_of

_NAMES = "observation", "reward", "terminated", "truncated", "info"


def play_agents(pool: Pool, seed: int, steps: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Random moves that the masks allow, in a pool of one. Raises at a result that is unfit."""
    agents = engine_of(pool, "check()", owns=False).buffers.agents
    assert agents is not None
    space, rng = copy.deepcopy(pool.single_action_space), np.random.default_rng(seed)
    space.seed(seed)

    def checked(when: str, results: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        layout = agents.layout
        for number, agent in enumerate(layout.ids):
            if agents.observed[0, number]:
                require_inside(layout.observations[number], results["observation"][agent], when)
            if "reward" in results and not np.isfinite(reward := results["reward"][agent][0]):
                raise EnvError(f"the reward of {agent!r} is {reward} {when}", 0)
        return when, results

    def reset(when: str, seed: int | None) -> tuple[str, dict[str, Any]]:
        observation, info = pool.reset(seed=seed)
        return checked(when, {"observation": observation, "info": info})

    yield reset(f"after reset(seed={seed})", seed)
    for step in range(1, steps + 1):
        actions = legal_actions(agents, batch_values(space, [space.sample()]), rng)
        results: dict[str, Any] = dict(zip(_NAMES, pool.step(actions), strict=True))
        yield checked(f"at step {step} from seed {seed}", results)
        if results["info"]["episode_over"][0]:
            yield reset(f"at the reset after step {step} from seed {seed}", None)


def require_inside(layout: Layout, batch_of_one: Any, when: str) -> None:
    for leaf, batch in zip(layout.leaves, layout.split(batch_of_one), strict=True):
        value = batch[0, ...] if leaf.fixed else batch[0]
        try:
            inside = leaf.space.contains(value)
        except NotImplementedError:
            continue
        if not inside:
            raise EnvError(f"{leaf.name} is outside {leaf.space} {when}: {value!s:.200}", 0)
