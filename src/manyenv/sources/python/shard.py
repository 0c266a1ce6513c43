"""A block of Python envs, stepped in a plain loop."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gymnasium
import numpy as np

from manyenv.core.buffers import Arrays, Buffers, join_seed
from manyenv.core.commands import REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.copies import own_copy, own_data
from manyenv.core.errors import EnvError, EnvsLost, env_failure
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import (
    UNWRAPPED,
    Assign,
    Call,
    Load,
    Placement,
    Rebuild,
    RowOptions,
    Save,
    StepExtras,
    StepRequest,
)
from manyenv.core.shard_features import RunsEachRow, SnapshotInspection
from manyenv.core.values import SpaceMismatch, own_info, read_number
from manyenv.sources.python.building import build_envs, close_envs, describe_env, rebuild_env
from manyenv.sources.python.layers import layers_of, names_of
from manyenv.sources.python.legacy import as_given, five_values, split_reset
from manyenv.sources.python.outputs import observation_writer
from manyenv.sources.python.rewards import VectorRewards
from manyenv.sources.python.snapshot import PythonSnapshots
from manyenv.state import code

_ALL = slice(None)
_Work = Iterator[tuple[int, int, Any]]  # Each row's place in the block, its command and its action.


class _ResetFailed(Exception):
    """Carries an error out of a reset, so that it is not reported as a step's."""


class PythonShard(RunsEachRow):
    row_by_row = True
    describe = staticmethod(describe_env)

    def __init__(
        self, make_env: Callable[[int], gymnasium.Env], placement: Placement, kwargs: RowKwargs
    ) -> None:
        self.envs, self.description = build_envs(make_env, placement, self.describe)
        self._make_env = make_env
        self._placement = placement
        self._block = placement.block
        self._cursor = placement.cursor
        self._copy_array = placement.copy_info_array
        self.snapshots = PythonSnapshots(self.envs, kwargs, placement)

    def attach(self, arrays: Arrays) -> None:
        self._buffers = buffers = Buffers(self.description, arrays)
        layout = self.description.observation
        self._store = observation_writer(layout, buffers.observations)
        self._store_final = observation_writer(layout, buffers.final_observations)
        # Reaching one element of a memoryview takes half the time that an array needs.
        self._commands = buffers.commands.data
        self._rewards: Any = buffers.rewards.data
        self._no_reward: Any = 0.0
        self._read_reward: Callable[[Any], Any] = functools.partial(read_number, name="reward")
        if self.description.has_vector_rewards:
            self._rewards = vectors = VectorRewards(buffers.rewards)
            self._no_reward, self._read_reward = np.zeros(buffers.rewards.shape[1]), vectors.read
        self._terminations = buffers.terminated.data.cast("B")
        self._truncations = buffers.truncated.data.cast("B")
        self._no_flags = bytes(len(self.envs))
        self._places = list(range(len(self.envs)))
        self._extras = StepExtras()
        self._views: list[Any] | None = None
        if layout.is_array and len(layout.leaves[0].shape) == 1:
            self._views = [row.data for row in buffers.observations[0]]

    def run(self, request: StepRequest) -> StepExtras | None:
        return self._carry_out(self._take_work(request.rows), request.options)

    def run_each(self, request: StepRequest) -> Iterator[tuple[int, StepExtras | None]]:
        for item in self._take_work(request.rows):
            yield self._block.start + item[0], self._carry_out(iter((item,)), request.options)

    def _take_work(self, rows: np.ndarray | None) -> _Work:
        """Clears the flags of these rows, or of all."""
        buffers = self._buffers
        if rows is None:
            self._terminations[:] = self._truncations[:] = self._no_flags
            return zip(self._places, buffers.commands.tobytes(), self._actions(_ALL))  # noqa: B905
        if len(rows) == 1:
            # Under restarts, first-ready use runs each row as a request of its own.
            i = rows.item() - self._block.start
            self._terminations[i] = self._truncations[i] = 0
            return zip((i,), (self._commands[i],), self._actions(slice(i, i + 1)))  # noqa: B905
        own = rows - self._block.start
        buffers.terminated[own] = buffers.truncated[own] = False
        return zip(own.tolist(), buffers.commands[own].tobytes(), self._actions(own), strict=True)

    def _carry_out(self, work: _Work, options: Any) -> StepExtras | None:
        watch = self.snapshots.watch
        if watch is not None:
            watch.begin()
        try:
            # `work` is an iterator, so each turn takes up after the row that failed.
            while (loss := self._work_through(work, options)) is not None:
                self._extras.losses.append(loss)
        finally:
            self._cursor[0] = -1
            extras = self._extras
            if has_extras := extras.infos or extras.final_infos or extras.losses:
                self._extras = StepExtras()
            if watch is not None:
                watch.end()
        return extras if has_extras else None

    def _work_through(self, work: _Work, options: Any) -> EnvsLost | None:
        envs, cursor, rewards, first = self.envs, self._cursor, self._rewards, self._block.start
        views, extras = self._views, self._extras
        i = command = 0
        # Written for speed: a cheap env takes only a few microseconds itself.
        try:
            for i, command, action in work:
                cursor[0] = first + i
                if command != STEP and command != STEP_THEN_RESET:
                    rewards[i] = self._no_reward
                    if command != REST:
                        self._reset(i, command, options)
                    continue
                result = envs[i].step(action)
                try:
                    observation, rewards[i], terminated, truncated, info = result
                except (TypeError, ValueError):
                    observation, reward, terminated, truncated, info = five_values(result)
                    rewards[i] = self._read_reward(reward)
                if terminated is not False or truncated is not False:
                    ended = self._set_flags(i, terminated, truncated)
                    if ended and command == STEP_THEN_RESET:
                        self._store_final(i, observation)
                        if info:
                            extras.final_infos[first + i] = own_info(info, self._copy_array)
                        self._reset(i, command, None)
                        continue
                if views is None:
                    self._store(i, observation)
                else:
                    try:
                        # A memoryview takes only its own shape and dtype, and checks them in C.
                        views[i][:] = observation
                    except (TypeError, ValueError, BufferError):
                        self._store(i, observation)
                if info:
                    extras.infos[first + i] = own_info(info, self._copy_array)
        except _ResetFailed as failed:
            return self._fail(failed.args[0], first + i, "reset()", command == STEP_THEN_RESET)
        except BaseException as error:
            return self._fail(error, first + i, "step()", False)
        return None

    def _set_flags(self, i: int, terminated: Any, truncated: Any) -> bool:
        self._terminations[i] = terminated = bool(read_number(terminated, "terminated"))
        self._truncations[i] = truncated = bool(read_number(truncated, "truncated"))
        return terminated or truncated

    def _fail(self, error: BaseException, row: int, during: str, stepped: bool) -> EnvsLost:
        if isinstance(error, SpaceMismatch):
            failure = EnvError(f"env {row} in {during}: {error}", row)
        else:
            failure = env_failure(error, row, during)
        if not self._placement.tolerant:
            raise failure from error
        return EnvsLost(failure, [row], stepped)

    def rebuild(self, request: Rebuild) -> None:
        for row in request.rows:
            i = row - self._block.start
            self._cursor[0] = row
            try:
                # An env that has failed may well fail to close.
                with contextlib.suppress(Exception):
                    self.envs[i].close()
                self._cursor[1] += 1
                description = self.description.of_row(i)
                self.envs[i] = rebuild_env(self._make_env, row, description, self.describe)
            finally:
                self._cursor[0] = -1

    def _actions(self, rows: np.ndarray | slice) -> Iterable[Any]:
        """Each row's action, in memory of its own: an env may keep or change it."""
        layout, buffers = self.description.action, self._buffers.actions
        if layout.is_array:
            return buffers[0][rows].copy()
        leaves: list[Any] = [buffer[rows].copy() for buffer in buffers]
        if keys := layout.flat_keys:
            return [dict(zip(keys, row)) for row in zip(*leaves)]  # noqa: B905
        count = len(self._buffers.commands[rows])
        return [layout.join([leaf[i] for leaf in leaves]) for i in range(count)]

    def _reset(self, i: int, command: int, options: Any) -> None:
        self._cursor[1] += 1
        if type(options) is RowOptions:
            options = options.of(self._block.start + i)
        seed = join_seed(self._buffers.seeds[i]) if command == SEEDED_RESET else None
        try:
            result = self.envs[i].reset(seed=seed, options=own_copy(options))
            observation, info = split_reset(result, self.description.observation.space)
            self._store(i, observation)
            if info:
                self._extras.infos[self._block.start + i] = own_info(info, self._copy_array)
        except BaseException as error:
            raise _ResetFailed(error) from None

    def env_objects(self, rows: list[int]) -> list[Any]:
        return [as_given(self.envs[row - self._block.start]) for row in rows]

    def call(self, request: Call) -> list[Any]:
        name = request.name.removeprefix(UNWRAPPED)

        def call(env: gymnasium.Env, _: int) -> Any:
            is_inner = name != request.name
            found = getattr(env.unwrapped, name) if is_inner else env.get_wrapper_attr(name)
            return own_copy(
                found(*own_data(request.args), **own_data(request.kwargs))
                if callable(found)
                else found
            )

        return self._each(request.rows, call, f"call({request.name!r})")

    def assign(self, request: Assign) -> None:
        name = request.name.removeprefix(UNWRAPPED)

        def assign(env: gymnasium.Env, place: int) -> None:
            if name == request.name:
                env.set_wrapper_attr(name, own_copy(request.values[place]))
            else:
                setattr(env.unwrapped, name, own_copy(request.values[place]))

        self.snapshots.note_assignment(request.rows, name)
        self._each(request.rows, assign, f"set_attr({request.name!r})")

    def global_draw(self) -> str | None:
        kinds = {tuple(names_of(layers)): layers for layers in map(layers_of, self.envs)}
        return next(filter(None, map(code.global_draw, kinds.values())), None)

    def inspect_snapshots(self) -> SnapshotInspection:
        return self.snapshots.inspect()

    def save(self, request: Save) -> Arrays:
        return self.snapshots.save(request.rows)

    def load(self, request: Load) -> None:
        self.snapshots.load(request.rows, request.state)

    def _each(
        self, rows: list[int], action: Callable[[gymnasium.Env, int], Any], during: str
    ) -> list[Any]:
        results = []
        for place, row in enumerate(rows):
            self._cursor[0] = row
            try:
                results.append(action(self.envs[row - self._block.start], place))
            except BaseException as error:
                raise env_failure(error, row, during) from error
            finally:
                self._cursor[0] = -1
        return results

    def close(self) -> None:
        close_envs(self.envs, self._block)
