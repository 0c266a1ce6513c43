"""Keeps a pool's random actions to its envs' action masks, for the tools that play at random."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from manyenv.core.action_masks import MASK_METHOD, find_mask, keep_to_masks
from manyenv.core.buffers import AgentBuffers
from manyenv.core.shard import Call
from manyenv.pool.engine import Engine

# Gives what `MASK_METHOD` returns for each of these rows, or of all.
AskEnvs = Callable[[np.ndarray | None], Sequence[Any]]


class LegalActions:
    """`space` is one row's. The masks are the agents', or else as `find_mask` finds them."""

    def __init__(
        self,
        space: spaces.Space,
        seed: int,
        ask_envs: AskEnvs | None = None,
        agents: AgentBuffers | None = None,
    ) -> None:
        self._space, self._ask_envs, self._agents = space, ask_envs, agents
        # Not the stream of a space that has this seed.
        self._rng = np.random.default_rng([seed, 1])

    @classmethod
    def of_engine(cls, engine: Engine, seed: int) -> Self:
        def call(rows: Any, name: str, *args: Any) -> list[Any]:
            listed = list(range(engine.num_envs)) if rows is None else list(map(int, rows))
            return engine.access(f"reaching {name!r}", Call(listed, name, args, {}))

        space, agents = engine.description.action.space, engine.buffers.agents
        if agents is None and "call" in engine.capabilities:
            asked = None if engine.source.traits.calls_whole_batch else [0]
            if all(call(asked, "has_wrapper_attr", MASK_METHOD)):
                return cls(space, seed, lambda rows: call(rows, MASK_METHOD))
        return cls(space, seed, agents=agents)

    def has_masks(self, observations: Any, info: Any) -> bool:
        """Whether envs that show these results have any."""
        if self._agents or self._ask_envs:
            return True
        return find_mask(observations, info, lambda: None) is not None

    def __call__(
        self, actions: Any, observations: Any, info: Any, rows: np.ndarray | None = None
    ) -> Any:
        """`actions`, with others in place of those that are forbidden. All are for `rows`."""
        if agents := self._agents:
            layout = agents.layout.action
            leaves = [copy.copy(leaf) for leaf in layout.split(actions)]
            agents.keep_to_masks(leaves, self._rng, ... if rows is None else rows)
            return layout.join(leaves)
        ask = self._ask_envs
        masks = find_mask(observations, info, lambda: ask and np.fromiter(ask(rows), object))
        return actions if masks is None else keep_to_masks(self._space, actions, masks, self._rng)
