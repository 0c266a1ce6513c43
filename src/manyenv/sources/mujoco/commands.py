"""Carries out the commands in the buffers.

Physics leaves the caches cold, so each NumPy call after it counts. Rows that stepped and rows
that reset are therefore read in one pass, and reported in one block.
"""

import numpy as np

from manyenv.core.buffers import Buffers, join_seed
from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP_THEN_RESET
from manyenv.core.shard import InfoBlock, StepExtras, StepRequest
from manyenv.sources.mujoco.rows import MujocoRows
from manyenv.sources.mujoco.task import ALL, Index, Info

_RESETS = np.isin(np.arange(REST + 1), [RESET, SEEDED_RESET])  # By command.


class CommandRunner:
    def __init__(self, rows: MujocoRows, buffers: Buffers, first: int) -> None:
        self._rows = rows
        self._buffers = buffers
        self._first = first
        self._places = np.arange(len(buffers.commands))

    def run(self, request: StepRequest) -> StepExtras | None:
        buffers, extras = self._buffers, StepExtras([], [])
        rows: Index = ALL if request.rows is None else np.sort(request.rows - self._first)
        commands = buffers.commands[rows].tobytes()
        if REST in commands:
            places, rests = self._places[rows], buffers.commands[rows] == REST
            self._no_transition(places[rests])
            rows = places[~rests]
        resets = commands.count(RESET) + commands.count(SEEDED_RESET)
        if resets + commands.count(REST) < len(commands):
            self._step(rows, resets > 0, STEP_THEN_RESET in commands, extras)
        elif resets:
            self._no_transition(rows)
            self._start_episodes(self._places[rows], extras)
        return extras if extras.infos or extras.final_infos else None

    def _step(self, rows: Index, some_reset: bool, same_step: bool, extras: StepExtras) -> None:
        buffers, state = self._buffers, self._rows
        task, actions = state.settings.task(rows), buffers.actions[0][rows]
        before = task.position(state.sims(rows))
        places = self._places[rows]
        if some_reset:
            resets = _RESETS.take(buffers.commands[rows])
            steps, fresh = ~resets, places[resets]
            self._reset(fresh)
            state.step(places[steps], actions[steps])
        else:
            state.step(rows, actions)
        sims = state.sims(rows)
        rewards, terminated, scores = task.score(sims, before, actions)
        buffers.observations[0][rows] = np.concatenate(task.observe(sims), axis=1)
        buffers.rewards[rows] = rewards
        buffers.terminated[rows] = terminated
        buffers.truncated[rows] = state.elapsed[rows] >= state.limit[rows]
        info = task.info(sims) | scores
        if some_reset:
            self._no_transition(fresh)
            for key, value in scores.items():
                value[resets] = 0
                info[f"_{key}"] = steps.copy()
        if same_step:
            ended = buffers.terminated[rows] | buffers.truncated[rows]
            final = ended & (buffers.commands[rows] == STEP_THEN_RESET)
            if np.count_nonzero(final):
                return self._finish_episodes(places, final, info, extras)
        self._add(extras.infos, places, info)

    def _finish_episodes(
        self, rows: np.ndarray, final: np.ndarray, info: Info, extras: StepExtras
    ) -> None:
        buffers, ended = self._buffers, rows[final]
        buffers.final_observations[0][ended] = buffers.observations[0][ended]
        for blocks, part in (extras.final_infos, final), (extras.infos, ~final):
            self._add(blocks, rows[part], {key: value[part] for key, value in info.items()})
        self._start_episodes(ended, extras)

    def _start_episodes(self, rows: np.ndarray, extras: StepExtras) -> None:
        self._reset(rows)
        task, sims = self._rows.settings.task(rows), self._rows.sims(rows)
        self._buffers.observations[0][rows] = np.concatenate(task.observe(sims), axis=1)
        self._add(extras.infos, rows, task.info(sims))

    def _reset(self, rows: np.ndarray) -> None:
        buffers = self._buffers
        seeds = [
            join_seed(buffers.seeds[row]) if buffers.commands.item(row) == SEEDED_RESET else None
            for row in rows.tolist()
        ]
        self._rows.reset(rows, seeds)

    def _no_transition(self, rows: Index) -> None:
        buffers = self._buffers
        buffers.rewards[rows] = 0.0
        buffers.terminated[rows] = buffers.truncated[rows] = False

    def _add(self, blocks: list[InfoBlock], rows: np.ndarray, info: Info) -> None:
        if info and len(rows):
            values = {key: np.ascontiguousarray(value) for key, value in info.items()}
            blocks.append(InfoBlock(rows + self._first, values))
