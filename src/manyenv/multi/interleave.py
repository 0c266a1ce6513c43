"""Between a batch for each agent and one batch whose row is `env * agents + agent`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from manyenv.core.agents import OWN_KEYS, Agent, AgentLayout, ByAgent, info_key
from manyenv.core.batching import Info, batch_blocks, put, vacate
from manyenv.core.layout import Layout, Leaf
from manyenv.core.shard import InfoBlock
from manyenv.core.values import SpaceMismatch, as_numbers, batch_values, unbatch_values
from manyenv.pool.results import Step

MultiStep = tuple[ByAgent, ByAgent, ByAgent, ByAgent, Info]


class Interleaver:
    """For agents whose spaces are all the same."""

    def __init__(self, agents: AgentLayout) -> None:
        self._agents = agents
        self._observation = Layout(agents.observations[0].space, "observation")
        self._action = Layout(agents.actions[0].space, "action")

    def observations(self, by_agent: ByAgent) -> Any:
        return _batches(self._observation, list(by_agent.values()))

    def actions(self, actions: Any, rows: int) -> ByAgent:
        """Split a batch of `rows` rows into one for each agent."""
        try:
            each = _apart(self._action, actions, rows, len(self._agents))
        except SpaceMismatch as mismatch:
            raise ValueError(str(mismatch)) from None
        return dict(zip(self._agents.ids, each, strict=True))

    def infos(self, info: Info) -> Info:
        return _infos(info, self._agents.ids, self._agents.state)

    def step(self, step: MultiStep) -> Step:
        observations, rewards, terminated, truncated, info = step
        return (
            self.observations(observations),
            _arrays(rewards.values()),
            _arrays(terminated.values()),
            _arrays(truncated.values()),
            self.infos(info),
        )


def rows_of(envs: np.ndarray, count: int) -> np.ndarray:
    return (envs[:, None] * count + np.arange(count, dtype=envs.dtype)).reshape(-1)


def _arrays(each: Iterable[np.ndarray]) -> np.ndarray:
    first, *others = each
    count = 1 + len(others)
    merged = np.empty((len(first) * count, *first.shape[1:]), first.dtype)
    for number, array in enumerate((first, *others)):
        merged[number::count] = array
    return merged


def _batches(layout: Layout, each: list[Any]) -> Any:
    if layout.is_array:
        return _arrays(each)
    columns = zip(layout.leaves, zip(*map(layout.split, each), strict=True), strict=True)
    return layout.join([_arrays(c) if leaf.fixed else _objects(leaf, c) for leaf, c in columns])


def _objects(leaf: Leaf, each: Iterable[Any]) -> Any:
    if not leaf.has_own_batches:
        return tuple(item for env in zip(*each, strict=True) for item in env)
    lists = [unbatch_values(leaf.space, batch, 1) for batch in each]
    return batch_values(leaf.space, [item for env in zip(*lists, strict=True) for item in env])


def _apart(layout: Layout, batch: Any, rows: int, count: int) -> list[Any]:
    """The inverse of `_batches`. Raises `SpaceMismatch` unless there are `rows` rows."""
    columns = []
    for leaf, values in zip(layout.leaves, layout.split(batch), strict=True):
        own = leaf.has_own_batches
        if own:
            values = unbatch_values(leaf.space, values, rows)
        elif not isinstance(values, list | tuple | np.ndarray):
            values = as_numbers(values)
        given = len(values) if getattr(values, "ndim", 1) else "a scalar"
        if given != rows:
            raise SpaceMismatch(f"expected one {leaf.name} for each of {rows} rows, got {given}")
        parts = [values[number::count] for number in range(count)]
        columns.append([batch_values(leaf.space, part) for part in parts] if own else parts)
    return [layout.join(leaves) for leaves in zip(*columns, strict=True)]


def _infos(info: Info, agents: list[Agent], state: Layout | None) -> Info:
    """A `MultiPool`'s info in Gymnasium's form. What belongs to an env goes to each of its rows."""
    count, envs = len(agents), len(info["valid"][agents[0]])
    flat = _env_infos(info, agents, envs)
    if "action_mask" in info:
        # The pool's has every row's, whichever way the env gave it.
        for key in ("action_mask", "_action_mask"):
            flat.pop(key, None)
    for key in OWN_KEYS - {"action_mask"}:
        vacate(flat, key)
    everyone = np.ones(envs * count, np.bool_)
    for key in ("present", "active", "valid", "action_mask"):
        if key in info:
            put(flat, key, _arrays(info[key].values()), everyone.copy())
    for key in ("episode_over", "restarted", "final_state"):
        if key in info:
            put(flat, key, info[key].repeat(count), info[f"_{key}"].repeat(count))
    if state and "state" in info:
        put(flat, "state", _batches(state, [info["state"]] * count), info["_state"].repeat(count))
    if "env_id" in info:
        put(flat, "env_id", rows_of(info["env_id"], count), everyone)
    if "final_obs" in info:
        ended = _arrays(info["_final_obs"].values())
        put(flat, "final_obs", _arrays(info["final_obs"].values()), ended)
        put(flat, "final_info", _env_infos(info["final_info"], agents, envs), ended.copy())
    if "episode" in info:
        totals = {name: _arrays(e[name] for e in info["episode"].values()) for name in "rlt"}
        put(flat, "episode", totals, _arrays(info["_episode"].values()))
    return flat


def _env_infos(info: Info, agents: list[Agent], envs: int) -> Info:
    """What the envs themselves reported: each agent's own, and what is common to them."""
    keys = [key for key in info if key not in OWN_KEYS and f"_{key}" in info]
    if not keys:
        return {}
    count, blocks = len(agents), []
    numbers = {info_key(agent): number for number, agent in enumerate(agents)}
    for key in keys:
        value, entry = info[key], {key: info[key], f"_{key}": info[f"_{key}"]}
        for number in [numbers[key]] if key in numbers else range(count):
            own = value if key in numbers and isinstance(value, dict) else entry
            blocks.append(InfoBlock(np.arange(number, envs * count, count), own))
    return batch_blocks(blocks, envs * count)
