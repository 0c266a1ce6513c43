"""Each row's weights, ranges and frame skip, as a table of numbers."""

from typing import Any

import numpy as np

from manyenv.sources.mujoco.task import Index, MujocoTask

# A value's type is kept beside it, because NumPy's arithmetic depends on it.
KINDS = (bool, int, float, np.bool_, np.int32, np.int64, np.float32, np.float64)
_WIDE = np.array([type(kind(0) * np.float32(0)) is np.float64 for kind in KINDS])
_MOST_FRAMES = 2**31 - 1


def attribute(name: str) -> str:
    """Where Gymnasium's env keeps a constructor argument."""
    return name if name == "frame_skip" else f"_{name}"


def setting_names(task: type[MujocoTask]) -> tuple[str, ...]:
    return ("frame_skip", *task.SETTINGS)


def read_setting(name: str, value: Any) -> list[Any]:
    """The one or two numbers of a setting. Raises `ValueError` for anything else."""
    if name.endswith("_range"):
        numbers = list(value) if isinstance(value, tuple | list) or np.ndim(value) == 1 else []
        if len(numbers) != 2 or not all(type(number) in KINDS for number in numbers):
            raise ValueError(f"{name} must be a pair of numbers, got {value!r:.80}")
        return numbers
    if type(value) not in KINDS:
        raise ValueError(f"{name} must be a number, got {value!r:.80}")
    if name == "frame_skip" and not (hasattr(value, "__index__") and 1 <= value <= _MOST_FRAMES):
        raise ValueError(f"frame_skip must be a positive integer, got {value!r}")
    return [value]


class TaskSettings:
    def __init__(self, task: type[MujocoTask], env: Any, count: int) -> None:
        """Every row starts with the settings of `env`, one of Gymnasium's."""
        self._class = task
        self._model = env.model
        self.constants = {name: getattr(env, attribute(name)) for name in task.CONSTANTS}
        self._places: dict[str, slice] = {}
        width = 0
        for name in setting_names(task):
            self._places[name] = slice(width, width := width + 1 + name.endswith("_range"))
        self.values = np.zeros((count, width))
        self.kinds = np.zeros((count, width), np.uint8)
        for name in self._places:
            self.set(slice(None), name, getattr(env, attribute(name)))

    def set(self, rows: int | slice, name: str, value: Any) -> None:
        numbers = read_setting(name, value)
        self.values[rows, self._places[name]] = numbers
        self.kinds[rows, self._places[name]] = [KINDS.index(type(number)) for number in numbers]
        self.changed()

    def changed(self) -> None:
        self._varied: list[str] | None = None

    def of(self, row: int) -> dict[str, Any]:
        pairs = zip(self.kinds[row].tolist(), self.values[row].tolist(), strict=True)
        numbers = [KINDS[kind](value) for kind, value in pairs]
        return {name: _one_or_pair(numbers[place]) for name, place in self._places.items()}

    def task(self, rows: Index | int) -> MujocoTask:
        """The task with the settings of these rows, or of this one."""
        if self._varied is None:
            differs = ((self.values != self.values[0]) | (self.kinds != self.kinds[0])).any(axis=0)
            self._varied = [name for name, place in self._places.items() if differs[place].any()]
            self._shared = self.of(0) | self.constants
            self._task = self._class(self._model, self._shared, dict.fromkeys(self._places))
        if not self._varied:
            return self._task
        values, wide = dict(self._shared), dict.fromkeys(self._places)
        for name in self._varied:
            place = self._places[name]
            values[name] = _one_or_pair(list(self.values[rows, place].T))
            wide[name] = _WIDE[self.kinds[rows, place.start]]
        return self._class(self._model, values, wide)

    def frame_skips(self, rows: Index) -> list[tuple[Index, int]]:
        """The rows in groups that skip the same number of frames."""
        skips = self.task(rows).frame_skip
        if not isinstance(skips, np.ndarray):
            return [(rows, int(skips))]
        places = np.arange(len(self.values))[rows]
        return [(places[skips == skip], int(skip)) for skip in np.unique(skips)]


def _one_or_pair(numbers: list[Any]) -> Any:
    return numbers[0] if len(numbers) == 1 else tuple(numbers)
