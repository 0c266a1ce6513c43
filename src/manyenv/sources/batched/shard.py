"""Turns each row's command into at most one step and one reset of a whole batch."""

from typing import Any, NoReturn

import numpy as np

from manyenv.core.buffers import Arrays, Buffers
from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.copies import own_copy
from manyenv.core.errors import EnvError, Unsupported, env_failure
from manyenv.core.infos import restrict
from manyenv.core.layout import Leaf
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import (
    EVERY_ROW,
    Assign,
    Call,
    InfoBlock,
    Load,
    Placement,
    Save,
    StepExtras,
    StepRequest,
)
from manyenv.core.shard_features import SnapshotInspection
from manyenv.core.values import SpaceMismatch, batch_values, unbatch_values
from manyenv.sources.batched.batch import Batch, GivenSeeds
from manyenv.sources.batched.snapshot import BatchSnapshots
from manyenv.sources.batched.user_batch import UserBatch
from manyenv.state import code

_BOOL, _FLOAT = np.dtype(np.bool_), np.dtype(np.float64)
_MOVES = STEP, RESET, STEP_THEN_RESET, SEEDED_RESET


class BatchedShard:
    """The same code runs on NumPy arrays and on tensors, and never waits for a device."""

    row_by_row = False

    def __init__(
        self, batch: Batch, max_episode_steps: int | None, placement: Placement, kwargs: RowKwargs
    ) -> None:
        self._batch = batch
        self.description = batch.description
        self._ops = batch.description.ops
        self._both = self._ops.xp.bitwise_and
        self._block = placement.block
        self._count = len(placement.block)
        self._reward_shape = (self._count, *batch.description.reward_shape)
        self._rows = np.arange(placement.block.start, placement.block.stop)
        self._limit = max_episode_steps or batch.max_episode_steps
        self._elapsed = self._ops.zeros((self._count,), np.int64)
        constant = self._ops.constant
        self._codes = {command: constant(command, np.uint8) for command in _MOVES}
        self._one = constant(1, np.int64)
        self._last_step = constant(min(self._limit or 0, np.iinfo(np.int64).max), np.int64)
        self._resets_itself = "masked_reset" not in batch.description.capabilities
        self._snapshots: BatchSnapshots | None = None
        if isinstance(batch, UserBatch):
            self._snapshots = BatchSnapshots(batch, self._elapsed, kwargs, self._limit, self._block)

    def attach(self, arrays: Arrays) -> None:
        self._buffers = Buffers(self.description, arrays)

    def run(self, request: StepRequest) -> StepExtras | None:
        ops, buffers = self._ops, self._buffers
        commands, named = buffers.commands, None
        if request.rows is not None:
            named = request.rows - self._block.start
            commands = ops.zeros((self._count,), np.uint8) + REST
            commands[named] = buffers.commands[named]
        # Which commands occur: bytes answer `in` sooner than any array does.
        held: Any = ops.fetch(commands).tobytes() if ops.readable else request.only
        resetting = self._told(commands, held, RESET, SEEDED_RESET)
        if resetting is not None and STEP in held and REST not in held:
            stepping = ~resetting
        else:
            stepping = self._told(commands, held, STEP, STEP_THEN_RESET)
        if stepping is None and request is EVERY_ROW and self._resets_itself:
            # Every row has ended. Its own autoreset may differ from `reset()`, so it still steps.
            stepping = ~resetting
        resets = None if resetting is None else ops.choose(resetting)
        extras, during = StepExtras([], []), "step()"
        try:
            if stepping is None:
                for buffer in (buffers.rewards, buffers.terminated, buffers.truncated):
                    buffer[... if named is None else named] = 0
            elif REST in held:
                info = self._step_some(stepping, named)
                gaps = ops.choose(~stepping)
            else:
                info = self._step_all(stepping, resets)
                gaps = resets
            if STEP_THEN_RESET in held:
                ended = buffers.terminated | buffers.truncated
                ended &= commands == STEP_THEN_RESET
                if ops.may_have(ended):
                    resetting = ended if resetting is None else resetting | ended
                    resets, stepping = ops.choose(resetting), stepping & ~ended
                    gaps = ops.choose(~stepping)
                    self._keep_finals(ops.choose(ended))
                    self._add_infos(extras.final_infos, info, ended)
            if stepping is not None:
                self._add_infos(extras.infos, info, stepping, gaps)
            if resetting is not None:
                seeds, during = None, "reset()"
                if SEEDED_RESET in held:
                    seeds = GivenSeeds(ops.fetch(commands == SEEDED_RESET), buffers.seeds.copy())
                observations, info = self._batch.reset(resetting, resets, seeds, request.options)
                self._store(observations, resets)
                ops.put(self._elapsed, 0, resets)
                self._add_infos(extras.infos, info, resetting)
        except BaseException as error:
            self._fail(error, during)
        return extras if extras.infos or extras.final_infos else None

    def _told(self, commands: Any, held: Any, one: int, other: int) -> Any:
        """The mask of the rows with either command, or None if there are none."""
        if one not in held:
            return commands == self._codes[other] if other in held else None
        told = commands == self._codes[one]
        return told | (commands == self._codes[other]) if other in held else told

    def _step_all(self, stepping: Any, resets: Any) -> Any:
        """No row rests: whole arrays are copied, and the few rows that reset are then mended."""
        buffers = self._buffers
        observations, buffers.rewards[...], terminated, truncated, info = self._step(
            stepping, self._one
        )
        self._store(observations, None)
        self._both(terminated, stepping, out=buffers.terminated)
        self._both(truncated, stepping, out=buffers.truncated)
        if resets is not None:
            self._ops.put(buffers.rewards, 0, resets)
        return info

    def _step_some(self, stepping: Any, named: np.ndarray | None) -> Any:
        ops, buffers, rows = self._ops, self._buffers, ... if named is None else named
        observations, rewards, terminated, truncated, info = self._step(stepping, stepping)
        self._store(observations, ops.choose(stepping))
        by_row = stepping[:, None] if self.description.reward_shape else stepping
        buffers.rewards[rows] = ops.xp.where(by_row, rewards, 0.0)[rows]
        buffers.terminated[rows] = (terminated & stepping)[rows]
        buffers.truncated[rows] = (truncated & stepping)[rows]
        return info

    def _step(self, stepping: Any, ticks: Any) -> tuple[Any, Any, Any, Any, Any]:
        conform, shape = self._ops.conform, (self._count,)
        result = self._batch.step(self._actions(), stepping)
        if type(result) not in (tuple, list) or len(result) != 5:
            raise SpaceMismatch(
                "step() must return (observation, reward, terminated, truncated, info), "
                f"got {result!r:.80}"
            )
        observations, rewards, terminated, truncated, info = result
        rewards = conform(rewards, self._reward_shape, _FLOAT, "reward")
        terminated = conform(terminated, shape, _BOOL, "terminated")
        truncated = conform(truncated, shape, _BOOL, "truncated")
        if self._limit is not None:
            self._elapsed += ticks
            truncated = truncated | (self._elapsed >= self._last_step)
        return observations, rewards, terminated, truncated, info

    def _actions(self) -> Any:
        """A copy: the env may keep or change it."""
        layout = self.description.action
        if layout.is_array:
            return self._ops.copy(self._buffers.actions[0])
        return layout.join(
            [
                self._ops.copy(buffer) if leaf.fixed else batch_values(leaf.space, list(buffer))
                for leaf, buffer in zip(layout.leaves, self._buffers.actions, strict=True)
            ]
        )

    def _store(self, observations: Any, choice: Any) -> None:
        layout = self.description.observation
        if layout.is_array:
            (leaf,), (buffer,) = layout.leaves, self._buffers.observations
            return self._store_leaf(leaf, buffer, observations, choice)
        parts = layout.split(observations)
        for leaf, buffer, part in zip(
            layout.leaves, self._buffers.observations, parts, strict=True
        ):
            (self._store_leaf if leaf.fixed else self._store_objects)(leaf, buffer, part, choice)

    def _store_leaf(self, leaf: Leaf, buffer: Any, batch: Any, choice: Any) -> None:
        batch = self._ops.conform(batch, buffer.shape, leaf.dtype, leaf.name)
        if choice is None:
            buffer[...] = batch
        else:
            self._ops.put(buffer, batch, choice)

    def _store_objects(self, leaf: Leaf, buffer: np.ndarray, batch: Any, choice: Any) -> None:
        items = unbatch_values(leaf.space, batch, self._count)
        if len(items) != self._count:
            raise SpaceMismatch(f"{leaf.name} must hold {self._count} values, got {len(items)}")
        for i in range(self._count) if choice is None else choice:
            buffer[i] = own_copy(leaf.conform(items[i]))

    def _keep_finals(self, choice: Any) -> None:
        buffers = self._buffers
        for final, last in zip(buffers.final_observations, buffers.observations, strict=True):
            self._ops.put(final, last, choice)

    def _add_infos(self, blocks: list[InfoBlock], info: Any, rows: Any, gaps: Any = None) -> None:
        if info is not None and (values := restrict(info, rows, self._ops, gaps)):
            blocks.append(InfoBlock(self._rows, values))

    def call(self, request: Call) -> list[Any]:
        try:
            return self._batch.call(request._replace(rows=self._local(request.rows)))
        except BaseException as error:
            self._fail(error, f"call({request.name!r})")

    def assign(self, request: Assign) -> None:
        try:
            self._batch.assign(request._replace(rows=self._local(request.rows)))
        except BaseException as error:
            self._fail(error, f"set_attr({request.name!r})")

    def env_objects(self, rows: list[int]) -> list[Any]:
        envs = self._batch.env_objects()
        return [None if envs is None else envs[row] for row in self._local(rows)]

    def global_draw(self) -> str | None:
        return code.global_draw([self._batch.env]) if isinstance(self._batch, UserBatch) else None

    def inspect_snapshots(self) -> SnapshotInspection:
        return self._require_snapshots().inspect()

    def save(self, request: Save) -> Arrays:
        return self._require_snapshots().save(request.rows)

    def load(self, request: Load) -> None:
        self._require_snapshots().load(request.rows, request.state)

    def _require_snapshots(self) -> BatchSnapshots:
        if self._snapshots is None or "snapshot" not in self.description.capabilities:
            raise Unsupported(f"{describe(self._block)} lacks the capability 'snapshot'")
        return self._snapshots

    def _local(self, rows: list[int]) -> list[int]:
        return [row - self._block.start for row in rows]

    def _fail(self, error: BaseException, during: str) -> NoReturn:
        if isinstance(error, Unsupported):
            raise error
        if isinstance(error, SpaceMismatch):
            row = self._block[error.index[0] if error.index else 0]
            who = f"env {row}" if error.index else describe(self._block)
            raise EnvError(f"{who} in {during}: {error}", row) from None
        raise batch_failure(error, self._block, during) from error

    def close(self) -> None:
        self._batch.close()


def describe(block: range) -> str:
    return f"the batch of envs {block.start} to {block.stop - 1}"


def batch_failure(error: BaseException, block: range, during: str) -> EnvError:
    """No single row is to blame, so the error carries the block's first."""
    return env_failure(error, block.start, f"{during}, with {describe(block)}")
