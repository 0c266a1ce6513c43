"""Copies what a pool returned into the arrays that JAX expects."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from manyenv.adapters.jax.host_call import Arrays
from manyenv.adapters.jax.outputs import Output
from manyenv.core.agents import AgentLayout, info_key
from manyenv.core.batching import Info
from manyenv.core.infos import POOL_KEYS
from manyenv.core.layout import Path
from manyenv.core.values import SpaceMismatch, as_numbers, conform, first_true
from manyenv.pool.engine import Engine


class _Answer(NamedTuple):
    observations: Any = None
    reward: Any = None
    terminated: Any = None
    truncated: Any = None
    info: Any = None
    total: Any = None


class ResultWriter:
    def __init__(
        self, engine: Engine, outputs: Sequence[Output], structs: Sequence[jax.ShapeDtypeStruct]
    ) -> None:
        self._layout = engine.observation_layout
        self._agents = engine.description.agents
        self._device = engine.description.device
        self._outputs = outputs
        self._readers = [self._reader(output) for output in outputs]
        self._narrowed = [
            i
            for i, (output, struct) in enumerate(zip(outputs, structs, strict=True))
            if output.dtype.kind in "iu" and struct.dtype != output.dtype
        ]

    def write(self, results: Arrays, *parts: Any) -> None:
        answer = _Answer(*(parts if self._device is None else jax.tree.map(self._fetch, parts)))
        for i, read in enumerate(self._readers):
            results[i][...] = read(answer)
        for i in self._narrowed:
            values = self._readers[i](answer)
            if (changed := results[i] != values).any():
                index = first_true(changed)
                row, value = _row(answer, index[0]), values[index]
                raise ValueError(self._outputs[i].overflow(row, value, results[i].dtype))

    def _fetch(self, value: Any) -> Any:
        assert self._device is not None
        return self._device.fetch(value) if self._device.xp.is_tensor(value) else value

    def _reader(self, output: Output) -> Callable[[_Answer], Any]:
        role, key = output.role, output.key
        if role in _Answer._fields and role != "info":
            return operator.attrgetter(role)
        if role == "obs":
            path = self._layout.leaves[key].path
            whole = operator.attrgetter("observations")
            return (lambda answer: _at(answer.observations, path)) if path else whole
        if role == "final_obs":
            return functools.partial(_final_observations, self._layout.leaves[key].path)
        if role == "episode":
            return lambda answer: answer.info[role][key] if role in answer.info else 0
        if role == "final_episode_seed":
            return _final_seeds
        if role == "total_words":
            return lambda answer: answer.total.view(np.uint32).reshape(*answer.total.shape, 2)
        if role == "entry":
            return functools.partial(_entry, key)
        if role in ("state", "final_state"):
            return functools.partial(_state, output)
        if role in ("info", "final_info") and self._agents:
            return functools.partial(_agents_info, self._agents, output)
        if role in ("info", "final_info"):
            return functools.partial(_info if role == "info" else _final_info, output)
        return lambda answer: answer.info[role]


def _at(tree: Any, path: Path) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def _final_observations(path: Path, answer: _Answer) -> Any:
    """The pool gives a whole batch, or an object for each row that ended, or else nothing."""
    finals = answer.info.get("final_obs")
    if finals is None:
        return _at(answer.observations, path)
    if not isinstance(finals, np.ndarray) or finals.dtype != object:
        return _at(finals, path)
    batch = _at(answer.observations, path).copy()
    for place in answer.info["_final_obs"].nonzero()[0]:
        batch[place] = _at(finals[place], path)
    return batch


def _final_seeds(answer: _Answer) -> Any:
    seeds, final = answer.info["episode_seed"], answer.info.get("final_info", {})
    return np.where(final.get("_episode_seed", False), final.get("episode_seed", 0), seeds)


def _entry(path: Path, answer: _Answer) -> Any:
    """The pool leaves out the masks until there is one, and the statistics of most steps."""
    try:
        return _at(getattr(answer, path[0]), path[1:])
    except KeyError:
        return int(path[1] == "action_mask")


def _state(output: Output, answer: _Answer) -> np.ndarray:
    info = answer.info
    batch = np.zeros((len(info["episode_over"]), *output.shape), output.dtype)
    if "state" in info:
        batch[...] = _at(info["state"], output.key)
    if output.role == "final_state" and "final_state" in info:
        for place in info["_final_state"].nonzero()[0]:
            batch[place] = _at(info["final_state"][place], output.key)
    return batch


def _agents_info(agents: AgentLayout, output: Output, answer: _Answer) -> np.ndarray:
    (first, *rest), info = output.key, answer.info
    path, count = (info_key(first), *rest), len(info["episode_over"])
    column = _column(count, info, path, output)
    if output.role == "final_info" and "final_info" in info:
        ended = info["episode_over"] | (first in agents.numbers and info["_final_info"][first])
        final = _column(count, info["final_info"], path, output)
        return np.where(ended.reshape(-1, *[1] * len(output.shape)), final, column)
    return column


def _row(answer: _Answer, place: int) -> int:
    return int(answer.info["env_id"][place]) if "env_id" in (answer.info or ()) else place


def _info(output: Output, answer: _Answer) -> np.ndarray:
    first, *rest = output.key
    bare = first.removeprefix("_") if isinstance(first, str) else first
    if bare in POOL_KEYS:
        moved = first.replace(bare, f"env_{bare}")
        # The pool takes these two names only if it has a use for them.
        if moved in answer.info or bare not in ("env_id", "restarted", "episode"):
            first = moved
    return _column(len(answer.reward), answer.info, (first, *rest), output)


def _final_info(output: Output, answer: _Answer) -> np.ndarray:
    column = _info(output, answer)
    if "final_info" in answer.info:
        ended = (answer.terminated | answer.truncated).reshape(-1, *[1] * len(output.shape))
        final = _column(len(answer.reward), answer.info["final_info"], output.key, output)
        return np.where(ended, final, column)
    return column


def _column(count: int, info: Info, path: Path, output: Output) -> np.ndarray:
    """One info for all rows, with zeros for those that did not give it."""
    shape = (count, *output.shape)
    try:
        parent = _at(info, path[:-1])
        column = parent[path[-1]]
    except KeyError:
        return np.zeros(shape, output.dtype)
    except IndexError:
        raise ValueError(f"{output.name} was declared inside a dict, which it is not") from None
    try:
        if getattr(column, "dtype", None) == np.dtype(object):
            (places,) = parent[f"_{path[-1]}"].nonzero()
            given, column = column, np.zeros(shape, output.dtype)
            for place in places:
                column[place] = conform(as_numbers(given[place]), output.shape, output.dtype)
        return conform(column, shape, output.dtype)
    except SpaceMismatch as mismatch:
        raise ValueError(f"the batch of {output.name} {mismatch}, as to_jax() was told") from None
