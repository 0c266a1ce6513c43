"""A block of Python envs, stepped in a plain loop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from manyenv.core.buffers import Arrays, Buffers, join_seed
from manyenv.core.commands import REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.copies import own_copy
from manyenv.core.errors import EnvError, env_failure
from manyenv.core.layout import Layout
from manyenv.core.shard import Assign, Call, Order, Placement, Report
from manyenv.core.values import Misfit, as_numbers
from manyenv.sources.python.building import build_envs, close_envs
from manyenv.sources.python.legacy import five_values, split_reset

_REAL = (int, float, np.floating, np.integer, np.bool_)


class PythonShard:
    row_by_row = True

    def __init__(self, make_env: Callable[[int], gymnasium.Env], placement: Placement) -> None:
        self._envs, self.description = build_envs(make_env, placement)
        self._block = placement.block
        self._cursor = placement.cursor

    def attach(self, arrays: Arrays) -> None:
        self._buffers = buffers = Buffers(self.description, arrays)
        layout = self.description.observation
        self._store = _observation_writer(layout, buffers.observations)
        self._store_final = _observation_writer(layout, buffers.final_observations)
        # Setting one element of a memoryview takes half the time that an array needs.
        self._outcomes: tuple[Any, ...] = tuple(
            array.data for array in (buffers.rewards, buffers.terminated, buffers.truncated)
        )

    def run(self, order: Order) -> Report | None:
        envs, cursor, store, first = self._envs, self._cursor, self._store, self._block.start
        rewards, terminations, truncations = self._outcomes
        work: Iterable[tuple[int, int, Any]]
        if order.rows is None:
            commands = self._buffers.commands.tolist()
            work = zip(range(len(envs)), commands, self._actions(None), strict=True)
        else:
            rows = order.rows - first
            commands = self._buffers.commands[rows].tolist()
            work = zip(rows.tolist(), commands, self._actions(rows), strict=True)
        infos: dict[int, Any] = {}
        final_infos: dict[int, Any] = {}
        i, resetting = 0, False
        try:
            for i, command, action in work:
                cursor[0] = first + i
                if command == STEP or command == STEP_THEN_RESET:
                    result = envs[i].step(action)
                    try:
                        observation, reward, terminated, truncated, info = result
                    except (TypeError, ValueError):
                        observation, reward, terminated, truncated, info = five_values(result)
                    rewards[i] = reward if type(reward) is float else _number(reward, "reward")
                    if type(terminated) is not bool or type(truncated) is not bool:
                        terminated = bool(_number(terminated, "terminated"))
                        truncated = bool(_number(truncated, "truncated"))
                    terminations[i] = terminated
                    truncations[i] = truncated
                    if command == STEP or not (terminated or truncated):
                        store(i, observation)
                        if info:
                            infos[first + i] = _own_info(info)
                        continue
                    self._store_final(i, observation)
                    if info:
                        final_infos[first + i] = _own_info(info)
                else:
                    rewards[i], terminations[i], truncations[i] = 0.0, False, False
                    if command == REST:
                        continue
                resetting = True
                observation, info = self._reset(i, command, order.options)
                store(i, observation)
                if info:
                    infos[first + i] = _own_info(info)
                resetting = False
        except Misfit as misfit:
            during = "reset()" if resetting else "step()"
            raise EnvError(f"env {first + i} in {during}: {misfit}", first + i) from None
        except (Exception, SystemExit) as error:
            raise env_failure(error, first + i, "reset()" if resetting else "step()") from error
        finally:
            cursor[0] = -1
        return Report(infos, final_infos) if infos or final_infos else None

    def _actions(self, rows: np.ndarray | None) -> Sequence[Any]:
        """Each row's action, in memory of its own: an env may keep or change it."""
        layout = self.description.action
        leaves: list[Any] = [b.copy() if rows is None else b[rows] for b in self._buffers.actions]
        if layout.is_array:
            return leaves[0]
        count = len(self._envs) if rows is None else len(rows)
        return [layout.join([leaf[i] for leaf in leaves]) for i in range(count)]

    def _reset(self, i: int, command: int, options: dict[str, Any] | None) -> tuple[Any, Any]:
        seed = join_seed(self._buffers.seeds[i]) if command == SEEDED_RESET else None
        result = self._envs[i].reset(seed=seed, options=own_copy(options))
        return split_reset(result, self.description.observation.space)

    def call(self, request: Call) -> list[Any]:
        def call(env: gymnasium.Env, _: int) -> Any:
            found = env.get_wrapper_attr(request.name)
            return own_copy(found(*request.args, **request.kwargs) if callable(found) else found)

        return self._each(request.rows, call, f"call({request.name!r})")

    def assign(self, request: Assign) -> None:
        def assign(env: gymnasium.Env, place: int) -> None:
            env.set_wrapper_attr(request.name, own_copy(request.values[place]))

        self._each(request.rows, assign, f"set_attr({request.name!r})")

    def _each(
        self, rows: list[int], action: Callable[[gymnasium.Env, int], Any], during: str
    ) -> list[Any]:
        results = []
        for place, row in enumerate(rows):
            self._cursor[0] = row
            try:
                results.append(action(self._envs[row - self._block.start], place))
            except (Exception, SystemExit) as error:
                raise env_failure(error, row, during) from error
            finally:
                self._cursor[0] = -1
        return results

    def close(self) -> None:
        close_envs(self._envs, self._block)


def _observation_writer(layout: Layout, buffers: list[np.ndarray]) -> Callable[[int, Any], None]:
    """A function that checks one env's observation and copies it to its row."""

    def write(i: int, observation: Any) -> None:
        for buffer, value in zip(buffers, layout.conform(observation), strict=True):
            buffer[i] = own_copy(value) if buffer.dtype == object else value

    if not layout.is_array:
        return write
    (buffer,), (leaf,) = buffers, layout.leaves
    shape, dtype = leaf.shape, leaf.dtype
    # NumPy refuses a Python int that an integer array cannot hold.
    takes_any_int = dtype.kind in "iu"

    def write_array(i: int, observation: Any) -> None:
        kind = type(observation)
        if kind is np.ndarray and observation.dtype == dtype and observation.shape == shape:
            buffer[i] = observation
        else:
            buffer[i] = leaf.conform(observation)

    def write_scalar(i: int, observation: Any) -> None:
        kind = type(observation)
        exact = kind is dtype.type or (kind is int and takes_any_int)
        buffer[i] = observation if exact else leaf.conform(observation)

    return write_array if shape else write_scalar


def _number(value: Any, name: str) -> float:
    if isinstance(value, _REAL):
        return float(value)
    try:
        array = as_numbers(value)
    except Misfit as misfit:
        raise Misfit(f"{name} {misfit}") from None
    if array.size != 1:
        raise Misfit(f"{name} must be one number, got shape {array.shape}")
    return float(array.item())


def _own_info(info: Any) -> dict[Any, Any]:
    if type(info) is dict:
        return own_copy(info)
    if not isinstance(info, Mapping):
        raise Misfit(f"info must be a dict, got {info!r:.80}")
    return own_copy(dict(info))
