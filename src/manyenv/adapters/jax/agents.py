"""The outputs of a multi-agent pool, each of which is a dict by agent."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from manyenv.adapters.jax.outputs import (
    Output,
    Outputs,
    Results,
    TimeStep,
    insert,
    require_holdable,
)
from manyenv.core.agents import AgentLayout, info_key
from manyenv.core.errors import Unsupported
from manyenv.core.layout import Path, path_name
from manyenv.pool.engine import Engine

_EPISODE_OVER = ("info", "episode_over")


def _entry(path: Path, dtype: Any = np.bool_, shape: tuple[int, ...] = ()) -> Output:
    """What lies at `path` in the pool's results, whose first key is a field of `TimeStep`."""
    return Output("entry", path, shape, np.dtype(dtype), path_name(path[0], path[1:]))


class AgentOutputs(Outputs):
    def __init__(self, engine: Engine, wanted: Mapping[str, Any], agents: AgentLayout) -> None:
        super().__init__(engine, wanted)
        self._agents = agents
        for key in wanted:
            if not isinstance(key, str):
                raise Unsupported(
                    f"JAX cannot hold info[{key!r}] beside the pool's own keys: it sorts the keys "
                    "of a dict, so they must all be strings"
                )
        self._core = [*self.reset, _entry(_EPISODE_OVER)]
        self._extras = [output for output in self._extras if output.role == "restarted"]
        self.evaluation_step = [*self._core, *self._totals, *self._extras]
        for agent, mask in zip(agents.ids, agents.masks, strict=True):
            self._core.append(_entry(("reward", agent), np.float64))
            self._core += [_entry((name, agent)) for name in ("terminated", "truncated")]
            self._core += [_entry(("info", name, agent)) for name in ("valid", "present", "active")]
            if mask:
                size = (mask.stop - mask.start,)
                self._core.append(_entry(("info", "action_mask", agent), np.int8, size))
            if engine.has_statistics:
                self._core.append(_entry(("info", "episode", agent, "r"), np.float64))
                self._core.append(_entry(("info", "episode", agent, "l"), np.int64))
                self._core.append(_entry(("info", "_episode", agent)))
        self._states: list[Output] = []
        if agents.state:
            require_holdable(agents.state)
            self._states = [
                Output(role, leaf.path, leaf.shape, leaf.dtype, leaf.name)
                for role in ("state", "final_state")
                for leaf in agents.state.leaves
            ]

    def step(self, same_step: bool) -> list[Output]:
        return [*super().step(same_step), *self._states]

    def ended(self, results: Results) -> jax.Array:
        return results["entry", _EPISODE_OVER]

    def time_step(self, results: Results, same_step: bool) -> TimeStep:
        fields: dict[str, Any] = {"info": {}}
        for (role, key), array in results.items():
            if role == "entry":
                insert(fields, key, array)
            elif role == "info":
                insert(fields, (role, info_key(key[0]), *key[1:]), array)
            elif role == "final_info":
                insert(fields, ("info", role, info_key(key[0]), *key[1:]), array)
            elif role in ("restarted", "episode_seed"):
                fields["info"][role] = array
            elif role == "final_episode_seed":
                insert(fields, ("info", "final_info", "episode_seed"), array)
        if state := self._agents.state:
            for role in ("state", "final_state"):
                fields["info"][role] = state.join([results[role, x.path] for x in state.leaves])
        rows = jax.lax.iota(np.int32, len(self.ended(results)))
        return TimeStep(
            obs=self.observations(results),
            final_obs=self.observations(results, "final_obs" if same_step else "obs"),
            valid=fields["info"].pop("valid"),
            env_id=results.get(("env_id", None), rows),
            **fields,
        )
