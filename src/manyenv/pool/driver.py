"""Moves a pool's rows: plans the commands, runs them, and keeps track of the rows in flight."""

import warnings
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.batching import Info
from manyenv.core.buffers import Buffers, ShardSpec
from manyenv.core.copies import own_copy
from manyenv.core.errors import Unsupported
from manyenv.core.kernel import shard_kernel
from manyenv.core.shard import (
    IN_PROCESS,
    Executor,
    Query,
    RowOptions,
    Runner,
    Source,
    StepRequest,
)
from manyenv.pool.actions import ActionWriter
from manyenv.pool.agents.actions import AgentActionWriter
from manyenv.pool.agents.pipeline import AgentPipeline
from manyenv.pool.arguments import Seed, SeedWords, read_env_ids, read_mask, read_reset, read_seeds
from manyenv.pool.capabilities import lacking
from manyenv.pool.episodes import Episodes
from manyenv.pool.in_flight import InFlightRows
from manyenv.pool.pipeline import Pipeline
from manyenv.pool.plain_step import PlainStep, suits
from manyenv.pool.results import Step
from manyenv.pool.runners.resets.splitter import OptionSplitter
from manyenv.pool.runners.wrapper import RunnerWrapper
from manyenv.pool.tensors import TensorActionWriter

# From `_prepare_reset`, through the engine, its guard and `Pool.reset`.
_CALLER_OF_RESET = 8


class Driver:
    """The inside of an `Engine`, which alone calls it, one call at a time.

    Attributes:
        runner: The executor, under any runners that have been added.
    """

    def __init__(
        self,
        executor: Executor,
        description: ShardSpec,
        source: Source,
        mode: AutoresetMode,
        copy: bool,
    ) -> None:
        self._description, self._source, self._ops = description, source, description.ops
        self._num_envs = executor.blocks[-1].stop
        self.runner: Runner = executor
        self._executor = executor
        self._plain: PlainStep | None = None
        # Kept, since each rollout changes the mode twice.
        self._plain_steps: dict[tuple[Any, ...], PlainStep | None] = {}
        self.buffers = buffers = Buffers(description, executor.share(description.columns()))
        self.episodes = Episodes(mode, buffers.commands, self._ops)
        self.in_flight = InFlightRows(self._num_envs)
        self.metadata = dict(description.metadata)
        self.pipeline = (
            AgentPipeline(description, buffers, copy, self.episodes)
            if description.agents
            else Pipeline(description, buffers, copy)
        )
        self._actions = _action_writer(description, buffers)
        # After an error, workers may still be busy with the rest of the failed request.
        self._unsettled = False
        self.set_mode(mode)

    def step(self, actions: Any, mask: Any) -> Step:
        if self.in_flight.count:
            self.in_flight.require_idle("step()")
        episodes, plain = self.episodes, None
        if mask is None and episodes.all_started:
            plain = self._plan_plain_step() if self.pipeline.has_changed else self._plain
            try:
                if plain and (step := plain.run(actions)):
                    return step
            except BaseException as error:
                self.recover(error)
                raise
        if mask is None:
            # An unsettled pool has no started rows, so this fails before a buffer is written.
            valid = episodes.plan_step()
            try:
                self._actions.write_all(actions)
            except ValueError:
                # A row that only resets may be given anything.
                self._actions.write_masked(actions, valid)
            request = episodes.step_request
        else:
            mask = read_mask(mask, self._num_envs, self._description.device)
            if self._ops.may_have(~mask):
                self.require("rest", "step() with a mask")
            self.settle()
            valid = episodes.plan_step(mask)
            self._actions.write_masked(actions, valid)
            request = episodes.masked_step_request
        try:
            # Actions that came in another form than their buffers' are in those by now.
            if plain and (step := plain.run_written()):
                return step
            return self.pipeline.after_step(self.runner.run(request), episodes, valid, mask)
        except BaseException as error:
            self.recover(error)
            raise

    def _plan_plain_step(self) -> PlainStep | None:
        executor, pipeline, self._plain = self._executor, self.pipeline, None
        in_reach = executor.backend in IN_PROCESS and len(executor.blocks) == 1
        is_plain = self.runner is executor and all(stage.is_native for stage in pipeline.stages)
        if self._source.native and in_reach and is_plain and suits(self._description):
            key = *self.mode_settings(), len(pipeline.stages)
            if key not in self._plain_steps:
                # If Ctrl-C cuts the build short, the ordinary step serves in its place.
                self._plain_steps[key] = None
                (kernel,) = executor.access(Query([0], shard_kernel))
                parts = self._description, self.buffers, self.episodes, pipeline, key[0]
                self._plain_steps[key] = kernel and PlainStep(kernel, *parts)
            self._plain = self._plain_steps[key]
        pipeline.has_changed = False
        return self._plain

    def reset(self, seed: Seed, options: Any, mask: Any, automatic: bool) -> tuple[Any, Info]:
        rows, options = self._read_reset(options, mask)
        if rows is not None:
            self.in_flight.require_idle("a masked reset()")
        seeds = self._prepare_reset(seed, rows)
        try:
            if rows is None:
                self._ops.raise_faults()
            request = self._plan_reset(seeds, rows, options, others_rest=True)
            extras = self._runner_for(options).run(request._replace(automatic=automatic))
            return self.pipeline.after_reset(extras)
        except BaseException as error:
            self.recover(error)
            raise

    def async_reset(self, seed: Seed, options: Any, mask: Any, automatic: bool) -> None:
        self._require_arrays()
        rows, options = self._read_reset(options, mask)
        env_ids = np.arange(self._num_envs) if rows is None else rows.nonzero()[0]
        if rows is not None:
            self.in_flight.require_idle("async_reset()", env_ids)
            if len(env_ids) < self._num_envs:
                self.require("first_ready", "async_reset() with a mask")
        options, seeds = own_copy(options), self._prepare_reset(seed, rows)
        try:
            self._plan_reset(seeds, rows, options, others_rest=False)
            request = StepRequest(env_ids, options, automatic=automatic)
            self.in_flight.submit(self._runner_for(options), request, False)
        except BaseException as error:
            self.recover(error)
            raise

    def _read_reset(self, options: Any, mask: Any) -> tuple[Any, Any]:
        rows, options = read_reset(options, mask, self._num_envs, self._description.device)
        unable = rows is not None and "masked_reset" not in self._description.capabilities
        if unable and self._ops.may_have(rows) and self._ops.may_have(~rows):
            self.require("masked_reset", "a reset with a mask")
        if isinstance(options, RowOptions) and len(options.choices) > 1:
            self.require("masked_reset", "a reset with options for each env")
        return rows, options

    def _runner_for(self, options: Any) -> Runner:
        runner = self.runner
        splits = isinstance(runner, RunnerWrapper) and runner.splits_options
        if splits or not isinstance(options, RowOptions):
            return runner
        return OptionSplitter(runner, self.buffers.commands, self._ops, self._source.traits)

    def _prepare_reset(self, seed: Seed, rows: Any) -> SeedWords | None:
        seeds = None if seed is None else read_seeds(seed, self._num_envs)
        description = self._description
        if not (seed is None or "seed" in description.capabilities or description.takes_batch_seed):
            warnings.warn(
                f"the seed may not reach {self._source.name}, {self._source.kind}: its reset() "
                "takes no seed and it has no seed() method, so its episodes may not be "
                "reproducible",
                stacklevel=_CALLER_OF_RESET,
            )
        if rows is None and self.in_flight.count:
            self.drop_work("was dropped in flight")
        self.settle()
        return seeds

    def _plan_reset(
        self, seeds: SeedWords | None, rows: Any, options: Any, others_rest: bool
    ) -> StepRequest:
        seeded = None
        if seeds is not None:
            words, seeded = seeds
            # A mask on a device cannot be read without waiting. Only a seeded reset reads a seed.
            given = seeded & rows if isinstance(rows, np.ndarray) else seeded
            np.copyto(self.buffers.seeds, words, where=given[:, None])
        self.pipeline.before_reset(rows)
        return self.episodes.plan_reset(rows, seeded, others_rest)._replace(options=options)

    def send(self, actions: Any, env_ids: Any) -> None:
        self._require_arrays()
        rows = read_env_ids(env_ids, self._num_envs)
        self.in_flight.require_idle("send()", rows)
        if len(rows) < self._num_envs:
            self.require("first_ready", "send() to some of the rows")
        self.settle()
        valid = self.episodes.plan_send(rows)
        try:
            self._actions.write(actions, rows)
        except ValueError:
            self._actions.write(actions, rows, valid)
        try:
            self.in_flight.submit(self.runner, StepRequest(rows), valid)
        except BaseException as error:
            self.recover(error)
            raise

    def recv(self, batch_size: int) -> Step:
        if not self.in_flight.count:
            self._require_arrays()
            raise RuntimeError("no rows are in flight: call async_reset() or send() before recv()")
        return self._receive(min(batch_size, self.in_flight.count), None)

    def recv_ready(self, timeout: float | None, own_infos: dict[int, Info]) -> Step | None:
        try:
            count = self.in_flight.wait(self.runner, timeout)
        except BaseException as error:
            self.recover(error)
            raise
        return self._receive(count, own_infos) if count else None

    def recv_all(self, timeout: float | None) -> Step | None:
        if (count := self.in_flight.count) < self._num_envs:
            raise RuntimeError("the rows are no longer in flight: another call has taken them")
        try:
            if timeout is not None and self.in_flight.wait(self.runner, timeout, count) < count:
                return None
        except BaseException as error:
            self.recover(error)
            raise
        step = self._receive(count, None, in_order=True)
        del step[-1]["env_id"], step[-1]["_env_id"]
        return step

    def _receive(
        self, count: int, own_infos: dict[int, Info] | None, in_order: bool = False
    ) -> Step:
        try:
            rows, valid, extras = self.in_flight.receive(self.runner, count, in_order)
            if own_infos is not None and extras:
                own_infos |= extras.pop().infos
            return self.pipeline.after_recv(extras, self.episodes, valid, rows)
        except BaseException as error:
            self.recover(error)
            raise

    def _require_arrays(self) -> None:
        if self._description.device is not None:
            raise Unsupported(
                "envs that keep tensors lack the capability 'first_ready': use reset() and step()"
            )

    def change_mode(self, user: str, mode: AutoresetMode, *settings: bool) -> None:
        self.in_flight.require_idle(user)
        if mode is not self.autoreset_mode:
            self.require("masked_reset", user)
            if mode is AutoresetMode.SAME_STEP and self._ops.may_have(self.episodes.ended):
                self.reset(None, None, self.episodes.ended, automatic=True)
        try:
            self.set_mode(mode, *settings)
        except BaseException:
            self.set_mode(mode, *settings)  # An interrupt must not leave half of each mode.
            raise

    def mode_settings(self) -> tuple[AutoresetMode, bool, bool]:
        """The arguments of `set_mode` that hold now."""
        return self.autoreset_mode, self.pipeline.dense_finals, self.pipeline.env_infos

    def set_mode(
        self, mode: AutoresetMode, dense_finals: bool = False, env_infos: bool = True
    ) -> None:
        self.autoreset_mode = self.metadata["autoreset_mode"] = mode
        self.episodes.set_mode(mode)
        self.pipeline.set_mode(mode, dense_finals, env_infos)

    def drop_work(self, reason: str) -> None:
        self.episodes.forget(reason)
        self.in_flight.drop()
        self._unsettled = True

    def settle(self) -> None:
        if self._unsettled:
            try:
                self.runner.settle()
            except BaseException as error:
                self.recover(error)
                raise
            self._unsettled = False

    def recover(self, error: BaseException) -> None:
        """Some envs moved and their results are lost, so no episode may go on."""
        self.drop_work(f"lost a step to {type(error).__name__}")
        if self._plain:
            self._plain.abandon()

    def require(self, capability: str, what: str) -> None:
        if capability not in self._description.capabilities:
            raise lacking(self._source, capability, what)

    def release(self) -> None:
        """Shared memory is unmapped once no array looks into it."""
        del self.buffers, self._actions, self._plain, self._plain_steps
        self.episodes.release()
        self.pipeline.release()


def _action_writer(description: ShardSpec, buffers: Buffers) -> Any:
    if buffers.agents:
        return AgentActionWriter(buffers.agents, buffers.actions)
    if description.device:
        return TensorActionWriter(description.action, buffers, description.device)
    return ActionWriter(description.action, buffers.actions)
