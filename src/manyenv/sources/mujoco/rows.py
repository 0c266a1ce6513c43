"""Everything that a block of MuJoCo envs remembers, and its steps and resets."""

from typing import Any

import numpy as np
from gymnasium.utils import seeding

from manyenv.sources.mujoco.physics import Physics
from manyenv.sources.mujoco.settings import TaskSettings
from manyenv.sources.mujoco.task import Index, MujocoTask, Sims

NO_LIMIT = np.iinfo(np.int64).max


class MujocoRows:
    def __init__(
        self, task: type[MujocoTask], env: Any, limit: int | None, block: range, threads: int
    ) -> None:
        count = len(block)
        self.outputs = task.FIELDS
        self.physics = physics = Physics(env.model, task.FIELDS, block, threads)
        self.settings = TaskSettings(task, env, count)
        self.init_qpos = np.tile(env.init_qpos, (count, 1))
        self.init_qvel = np.tile(env.init_qvel, (count, 1))
        self.first_qpos = self.init_qpos.copy()  # Of the episode under way.
        self.started = np.zeros(count, np.bool_)
        self.elapsed = np.zeros(count, np.int64)
        self.limit = np.full(count, min(limit or NO_LIMIT, NO_LIMIT), np.int64)
        # A row's last step, to play again when someone wants its whole `MjData`.
        # No frames means that its state was set since.
        self.last_state = physics.state.copy()
        self.last_frames = np.zeros(count, np.int64)
        # With its seed, and made on first use.
        self.generators: list[tuple[np.random.Generator, int] | None] = [None] * count
        self._fields = physics.fields | {"init_qpos": self.init_qpos}

    def generator(self, row: int, seed: int | None = None) -> tuple[np.random.Generator, int]:
        found = self.generators[row]
        if found is None or seed is not None:
            found = self.generators[row] = seeding.np_random(seed)
        return found

    def sims(self, rows: Index) -> Sims:
        return Sims(self._fields, rows)

    def step(self, rows: Index, actions: np.ndarray) -> None:
        physics = self.physics
        physics.fields["ctrl"][rows] = actions
        self.last_state[rows] = physics.state[rows]
        for group, frames in self.settings.frame_skips(rows):
            self.last_frames[group] = frames
            physics.step(group, frames)
        self.elapsed[rows] += 1

    def reset(self, rows: np.ndarray, seeds: list[int | None]) -> None:
        qpos, qvel = self.init_qpos.take(rows, 0), self.init_qvel.take(rows, 0)
        for i, (row, seed) in enumerate(zip(rows.tolist(), seeds, strict=True)):
            self.settings.task(row).start(self.generator(row, seed)[0], qpos[i], qvel[i])
        self.first_qpos[rows] = qpos
        self.elapsed[rows] = self.last_frames[rows] = 0
        self.started[rows] = True
        self.physics.reset(rows, qpos, qvel)
