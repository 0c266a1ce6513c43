"""What each call returns: flat lists of arrays, whose shapes are known before anything runs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from manyenv.core.errors import Unsupported, did_you_mean
from manyenv.core.layout import Layout, Path, path_name
from manyenv.pool.engine import Engine
from manyenv.pool.runners.resets.report import SeedReport

_BOOL, _FLOAT, _INT = np.dtype(np.bool_), np.dtype(np.float64), np.dtype(np.int64)
# `TimeStep.info` keeps these for itself. As in a pool, an env's own move to "env_" + key.
_MOVED = {
    mask + key: f"{mask}env_{key}"
    for key in ("episode", "final_info", "restarted")
    for mask in ("", "_")
}


class TimeStep(NamedTuple):
    """The outcome of a step. Every array has one entry for each row.

    From a multi-agent pool, each field but `env_id` and `info` is a dict by agent.

    Attributes:
        obs: What to act on next. Under SameStep, a new episode's first where one has ended.
        reward, terminated, truncated: As in Gymnasium.
        final_obs: What the action led to: the last observation where an episode has ended, and
            `obs` elsewhere.
        valid: Whether the row made a real transition.
        env_id: The row.
        info: A dict of arrays, with the same keys at every step.
    """

    obs: Any
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    final_obs: Any
    valid: jax.Array
    env_id: jax.Array
    info: dict[Any, Any]


class Output(NamedTuple):
    """One row's entry in one result."""

    role: str
    key: Any  # Among those of its role: a leaf's position, or the path to an info.
    shape: tuple[int, ...]
    dtype: np.dtype  # As the pool has it. JAX's is narrower if x64 is off.
    name: str

    def struct(self, *rows: int) -> jax.ShapeDtypeStruct:
        dtype = jax.dtypes.canonicalize_dtype(self.dtype)
        return jax.ShapeDtypeStruct((*rows, *self.shape), dtype)

    def overflow(self, row: int, value: int, dtype: np.dtype) -> str:
        return (
            f"env {row}: {self.name} holds {value}, which does not fit JAX's {dtype}: "
            "turn on jax_enable_x64"
        )


Results = dict[tuple[str, Any], jax.Array]


def _plain(role: str, dtype: Any, key: Any = None, shape: tuple[int, ...] = ()) -> Output:
    return Output(role, key, shape, np.dtype(dtype), role if key is None else f"{role}[{key!r}]")


class Outputs:
    """The outputs of each kind of call on one pool."""

    def __init__(self, engine: Engine, wanted: Mapping[str, Any]) -> None:
        self._layout = layout = engine.observation_layout
        dense = engine.description.info
        for one in (layout, engine.description.action):
            require_holdable(one)
        self.reset = [
            Output("obs", i, leaf.shape, leaf.dtype, leaf.name)
            for i, leaf in enumerate(layout.leaves)
        ]
        self._infos = _declared(wanted) if dense is None else _dense(dense, wanted)
        self.has_env_infos = bool(self._infos)
        self._extras, shape = [], engine.description.reward_shape
        if engine.has_statistics:
            self._extras += [_plain("episode", _FLOAT, "r", shape), _plain("episode", _INT, "l")]
        if engine.restarts:
            self._extras.append(_plain("restarted", _BOOL))
        self._seeds = [_plain("episode_seed", _INT)] if engine.find(SeedReport) else []
        self._core = [
            *self.reset,
            _plain("reward", _FLOAT, shape=shape),
            _plain("terminated", _BOOL),
            _plain("truncated", _BOOL),
            _plain("valid", _BOOL),
        ]
        # A step of an evaluation adds the reward to a float64 total, which travels as two words.
        self._totals = [
            _plain("total_words", np.uint32, shape=(*shape, 2)),
            _plain("total", _FLOAT, shape=shape),
        ]
        restarted = [output for output in self._extras if output.role == "restarted"]
        self.evaluation_step = [*self._core, *self._totals, *restarted]

    def step(self, same_step: bool) -> list[Output]:
        finals = [
            o._replace(role=f"final_{o.role}") for o in (*self.reset, *self._infos, *self._seeds)
        ]
        return [
            *self._core,
            *self._infos,
            *self._extras,
            *self._seeds,
            *(finals if same_step else ()),
        ]

    def recv(self, same_step: bool) -> list[Output]:
        return [*self.step(same_step), _plain("env_id", np.int32)]

    def observations(self, results: Results, role: str = "obs") -> Any:
        return self._layout.join([results[role, output.key] for output in self.reset])

    def ended(self, results: Results) -> jax.Array:
        """The rows whose episode is over."""
        return results["terminated", None] | results["truncated", None]

    def time_step(self, results: Results, same_step: bool) -> TimeStep:
        reward, terminated, truncated, valid = (
            results[role, None] for role in ("reward", "terminated", "truncated", "valid")
        )
        info: dict[Any, Any] = {}
        for (role, key), array in results.items():
            if role == "info":
                insert(info, (_MOVED.get(key[0], key[0]), *key[1:]), array)
            elif role == "final_info":
                insert(info, (role, *key), array)
            elif role == "episode":
                insert(info, (role, key), array)
                # Not the flags: a step lost to a fault is truncated, but scores no episode.
                info["_episode"] = results[role, "l"] > 0
            elif role in ("restarted", "episode_seed"):
                info[role] = array
            elif role == "final_episode_seed":
                insert(info, ("final_info", "episode_seed"), array)
        obs = self.observations(results)
        final_obs = self.observations(results, "final_obs" if same_step else "obs")
        env_id = results.get(("env_id", None), jax.lax.iota(np.int32, len(valid)))
        return TimeStep(obs, reward, terminated, truncated, final_obs, valid, env_id, info)


def by_role(outputs: Sequence[Output], arrays: Sequence[jax.Array]) -> Results:
    return {(o.role, o.key): array for o, array in zip(outputs, arrays, strict=True)}


def insert(tree: dict[Any, Any], path: Path, value: Any) -> None:
    for key in path[:-1]:
        tree = tree.setdefault(key, {})
    tree[path[-1]] = value


def _holdable(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative


def require_holdable(layout: Layout) -> None:
    for leaf in layout.leaves:
        if not _holdable(leaf.dtype):
            raise Unsupported(
                f"JAX cannot hold {leaf.name}, which is {leaf.space!s:.120}: to_jax() needs Box, "
                "Discrete, MultiDiscrete or MultiBinary, of at most 64 bits, in any Tuple or Dict"
            )
    try:
        jax.tree.leaves(layout.tree)
    except ValueError:
        raise Unsupported(
            f"JAX cannot hold the {layout.name} {layout.space!s:.120}: it sorts the keys of each "
            "Dict, so they must be of one type"
        ) from None


def _dense(layout: Layout, wanted: Mapping[str, Any]) -> list[Output]:
    known = [str(leaf.path[0]) for leaf in layout.leaves]
    for key in wanted:
        if key not in known:
            raise ValueError(f"the env has no info[{key!r}].{did_you_mean(key, known)}")
    return [Output("info", leaf.path, leaf.shape, leaf.dtype, leaf.name) for leaf in layout.leaves]


def _declared(wanted: Mapping[str, Any], path: Path = ()) -> list[Output]:
    """Each key, and beside it the mask of the rows that gave it."""
    if not isinstance(wanted, Mapping):
        raise TypeError(f"info must be a dict such as {{'lives': np.int32}}, got {wanted!r:.80}")
    outputs = []
    for key, form in wanted.items():
        if isinstance(form, Mapping):
            outputs += _declared(form, (*path, key))
            continue
        name = path_name("info", (*path, key))
        is_struct = isinstance(form, jax.ShapeDtypeStruct)
        try:
            dtype = np.dtype(form.dtype if is_struct else form)
        except TypeError:
            dtype = np.dtype(object)
        if form is None or not _holdable(dtype):
            raise TypeError(f"{name} needs a numeric dtype or a ShapeDtypeStruct, got {form!r:.80}")
        outputs.append(Output("info", (*path, key), form.shape if is_struct else (), dtype, name))
        outputs.append(Output("info", (*path, f"_{key}"), (), _BOOL, name))
    return outputs
