"""What a MuJoCo task defines: how an episode starts, what is seen, and what it earns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Info = dict[str, np.ndarray]
# A setting that all rows share is a scalar. One that differs has an entry for each row.
Number = Any
Range = tuple[Number, Number]
# Ascending places in a block. A slice, which is quicker, stands for all of them.
Index = np.ndarray | slice
ALL = slice(None)


class Sims:
    """Fields of `MjData`, with `init_qpos`, for some rows: copies, made on first use."""

    def __init__(self, fields: Mapping[str, np.ndarray], rows: Index) -> None:
        self._fields = fields
        self._rows = rows

    def __getattr__(self, name: str) -> np.ndarray:
        field = self._fields[name]
        value = vars(self)[name] = field.copy() if self._rows is ALL else field[self._rows]
        return value


class MujocoTask:
    """The rules of one task. Every array has one row an env, except in `start`.

    Chaos magnifies any rounding, so each sum keeps the order and precision of Gymnasium's.
    """

    # The fields of `MjData` that it reads beside `qpos`, `qvel` and `ctrl`.
    FIELDS: tuple[str, ...] = ()
    # Constructor arguments, which become attributes. Settings are numbers and ranges that may
    # differ by row and change at any time. Constants are the same for all rows, for good.
    SETTINGS: tuple[str, ...] = ()
    CONSTANTS: tuple[str, ...] = ()

    frame_skip: Number

    def __init__(self, model: Any, values: Mapping[str, Any], wide: Mapping[str, Any]) -> None:
        """`wide` tells, by setting, whether its own type makes a float32 product float64."""
        vars(self).update(values)
        self.model = model
        self.dt = model.opt.timestep * self.frame_skip
        self._wide = wide

    def start(self, rng: np.random.Generator, qpos: np.ndarray, qvel: np.ndarray) -> None:
        """Turn one env's initial position and velocity into those of a new episode, in place."""
        raise NotImplementedError

    def observe(self, sims: Sims) -> list[np.ndarray]:
        """The parts of the observation, in order."""
        raise NotImplementedError

    def position(self, sims: Sims) -> Any:
        """What `score` must know from before the step."""

    def score(self, sims: Sims, before: Any, action: np.ndarray) -> tuple[Any, Any, Info]:
        """Rewards, terminations and the infos that only a step has."""
        raise NotImplementedError

    def info(self, sims: Sims) -> Info:
        """The infos of both a reset and a step."""
        return {}

    def reset_attributes(self, qpos: np.ndarray, init_qpos: np.ndarray) -> dict[str, Any]:
        """The attributes that a reset leaves on Gymnasium's env, given its first `qpos`."""
        return {}

    def effort(self, setting: str, action: np.ndarray) -> np.ndarray:
        """The weighted sum of squared actions, which stays float32 under a Python weight."""
        weight, wide, total = getattr(self, setting), self._wide[setting], squares(action)
        if not isinstance(weight, np.ndarray):
            # As for one env's scalar, which NumPy 1 promotes otherwise than an array.
            return weight * total.astype(type(weight * total.dtype.type(1)), copy=False)
        narrow = weight.astype(total.dtype) * total
        return np.where(wide, weight * total, narrow) if wide.any() else narrow


def flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def squares(values: np.ndarray) -> np.ndarray:
    return np.add.reduce(np.square(flat(values)), axis=1)


def length(vectors: np.ndarray) -> np.ndarray:
    # Through the dot product that `np.linalg.norm` uses for a single vector.
    return np.sqrt((vectors[..., None, :] @ vectors[..., None])[..., 0, 0])


def clip(values: np.ndarray, low: Number, high: Number) -> np.ndarray:
    return np.minimum(np.maximum(values, low), high)


def inside(values: np.ndarray, limits: Range) -> np.ndarray:
    return (limits[0] < values) & (values < limits[1])


def by_row(limits: Range) -> Range:
    """A range that lines up with arrays of two axes."""
    low, high = limits
    return (low[:, None], high[:, None]) if isinstance(low, np.ndarray) else limits
