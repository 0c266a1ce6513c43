"""From the buffers to what the caller gets: runs the stages, and puts the info together."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.agents import OWN_KEYS
from manyenv.core.batching import Info, batch_dense_infos, put, vacate
from manyenv.core.buffers import Buffers, ShardSpec
from manyenv.core.layout import Layout
from manyenv.core.shard import StepExtras
from manyenv.pool.episodes import Episodes
from manyenv.pool.info_log import InfoLog
from manyenv.pool.results import Results, Step
from manyenv.pool.stages.device_faults import DeviceFaults
from manyenv.pool.stages.stage import Stage, StepOutcome
from manyenv.pool.tensors import TensorResults

# Looked up once, and not at each step.
_READERS = operator.attrgetter(
    "all_observations", "all_rewards", "all_terminated", "all_truncated", "all_true"
)


class Pipeline:
    """Turns what the shards wrote into the results of a reset, a step or a `recv`.

    Attributes:
        stages: In the order in which they run, the newest first.
        results: Reads the buffers that the caller is shown.
        shown: Those buffers.
        copies: Whether the caller gets observations of its own, and not views of them.
        adds_to_info: Whether a step's info may hold more than `valid` and the shards' extras.
        has_changed: Set whenever the mode, the stages or the runners change.
        learn: Whether stages may update their running statistics.
        occasional_keys: Those that the pool adds to the info of only some steps.
        dense_finals, env_infos: As in `Engine.claim`.
    """

    def __init__(self, description: ShardSpec, buffers: Buffers, copy: bool) -> None:
        self._description, self._buffers, self.copies = description, buffers, copy
        self.observation_layout = description.observation
        self.stages: list[Stage] = [DeviceFaults(description.device)] if description.device else []
        self._final_stages: list[Stage] = []
        self.learn = True
        self.info_log = InfoLog(len(buffers.commands), description.ops)
        self._restarted: np.ndarray | None = None
        self._resetting: Any = None  # The mask of the latest reset, or None for all rows.
        self._show(buffers)
        self.set_mode(AutoresetMode.NEXT_STEP, dense_finals=False, env_infos=True)

    def set_mode(self, mode: AutoresetMode, dense_finals: bool, env_infos: bool) -> None:
        self._same_step = mode is AutoresetMode.SAME_STEP
        self._outcome = StepOutcome(None, None, None, None, None, self._same_step, self.learn)
        self.dense_finals, self.env_infos = dense_finals, env_infos
        self._plan()

    def add(self, stage: Stage) -> None:
        self.stages.insert(0, stage)
        if stage.shown is not None:
            self._show(stage.shown)
        if stage.observation_space is not None:
            self.observation_layout = Layout(stage.observation_space, "observation")
        self._plan()

    def follow(self, restarted: np.ndarray | None) -> None:
        """Take a runner's mask of the rows that it has restarted."""
        self._restarted = restarted
        self._plan()

    def release(self) -> None:
        """Let go of the buffers."""
        del self._buffers, self.shown, self.results, self._readers, self._outcome
        self.stages = self._final_stages = []

    def own_info(self, started: Any) -> Info:
        """The envs' own entries in the info of each row's latest observation."""
        if layout := self._description.info:
            return batch_dense_infos(layout.join(self._buffers.infos), started)
        ours = {"valid", *self.occasional_keys, *(OWN_KEYS if self._description.agents else ())}
        return self.info_log.batched(lambda extras: self.results.infos(extras, None), ours)

    def current_info(self, started: Any) -> Info:
        info = self.own_info(started)
        for stage in self.stages:
            stage.add_current(info)
        return info

    def before_reset(self, rows: Any) -> None:
        self._resetting = rows
        for stage in self.stages:
            stage.before_reset(self.results.all_true() if rows is None else rows)

    def after_reset(self, extras: Sequence[StepExtras]) -> tuple[Any, Info]:
        if self._resetting is None:
            self.info_log.latest = extras
        else:
            self.info_log.note(extras, self._resetting)
        info = self.results.infos(extras, None)
        for stage in self.stages:
            stage.after_reset(self.learn, info)
        return self.results.all_observations(), info

    def after_step(
        self, extras: Sequence[StepExtras], episodes: Episodes, valid: Any, mask: Any
    ) -> Step:
        observations, rewards, all_terminated, all_truncated, all_true = self._readers
        terminated, truncated = all_terminated(), all_truncated()
        ended = terminated | truncated
        episodes.record(ended, mask)
        if mask is None:
            self.info_log.latest = extras
        else:
            self.info_log.note(extras, mask)
        if extras or self.adds_to_info:
            info = self._info(extras, None, valid, ended, all_true())
        else:
            info = {"valid": valid, "_valid": all_true()}
        return observations(), rewards(), terminated, truncated, info

    def after_recv(
        self, extras: Sequence[StepExtras], episodes: Episodes, valid: Any, rows: np.ndarray
    ) -> Step:
        results, buffers = self.results, self._buffers
        terminated, truncated = buffers.terminated[rows], buffers.truncated[rows]
        ended = terminated | truncated
        episodes.record_received(rows, ended)
        if extras or self.info_log.latest:
            self.info_log.note(extras, rows)
        everyone = results.some_true(len(rows))
        info = self._info(extras, rows, valid, ended, everyone)
        put(info, "env_id", rows.astype(np.int32), everyone.copy())
        return results.observations(rows), results.rewards(rows), terminated, truncated, info

    def start_info(
        self, extras: Sequence[StepExtras], rows: np.ndarray | None, valid: Any, everyone: Any
    ) -> Info:
        """The envs' own entries, and `valid`."""
        if not (self.env_infos and (extras or self.results.has_dense_infos)):
            return {"valid": valid, "_valid": everyone}
        info: Info = self.results.infos(extras, rows)
        for key in self.occasional_keys:
            vacate(info, key)
        put(info, "valid", valid, everyone)
        return info

    def add_finals(
        self, info: Info, extras: Sequence[StepExtras], rows: np.ndarray | None, ended: Any
    ) -> None:
        self.results.add_finals(info, extras, rows, ended, self.dense_finals)

    def _show(self, buffers: Buffers) -> None:
        kind = Results if self._description.device is None else TensorResults
        self.results: Any = kind(self._description, buffers, self.copies)
        self.shown, self._readers = buffers, _READERS(self.results)

    def _plan(self) -> None:
        """Work out now what need not be asked at each step."""
        self.has_changed = True
        # Ours on the steps where an episode ends, so an env's own must never be mistaken for them.
        self.occasional_keys = ["final_obs", "final_info"] if self._same_step else []
        self.occasional_keys += [key for stage in self.stages for key in stage.info_keys]
        self._final_stages = [stage for stage in self.stages if stage.has_final_info]
        self.adds_to_info = bool(
            self.stages
            or self._same_step
            or self._restarted is not None
            or self._description.expires
            or (self.env_infos and self.results.has_dense_infos)
        )

    def _info(
        self,
        extras: Sequence[StepExtras],
        rows: np.ndarray | None,
        valid: Any,
        ended: Any,
        everyone: Any,
    ) -> Info:
        buffers = self._buffers
        abandoned = restarted = self._restarted
        if restarted is not None:
            abandoned = restarted = restarted.copy() if rows is None else restarted[rows]
            valid = valid & ~restarted
        if buffers.expired is not None and buffers.void is not None:
            abandoned = buffers.expired if rows is None else buffers.expired[rows]
            valid = valid & ~(buffers.void if rows is None else buffers.void[rows])
        info = self.start_info(extras, rows, valid, everyone)
        if restarted is not None:
            put(info, "restarted", restarted, everyone.copy())
        if self.stages:
            outcome = self._outcome
            outcome.rows, outcome.valid, outcome.ended = rows, valid, ended
            outcome.restarted, outcome.abandoned, outcome.learn = restarted, abandoned, self.learn
            for stage in self.stages:
                stage.after_step(outcome, info)
        if self._same_step:
            self.add_finals(info, extras, rows, ended)
            if self._final_stages and "final_info" in info:
                for stage in self._final_stages:
                    stage.after_finals(self._outcome, info["final_info"])
        return info
