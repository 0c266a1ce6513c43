"""Checks what one env gives its agents, and keeps it in the form of a row of the buffers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.agents import Agent, AgentLayout, ByAgent
from manyenv.core.blanks import blank_of
from manyenv.core.buffers import AgentBuffers, Arrays, Role, ShardSpec
from manyenv.core.copies import own_copy
from manyenv.core.layout import Layout
from manyenv.core.values import SpaceMismatch, as_numbers, read_number
from manyenv.sources.multi_agent.record import FLAGS, MARKS, AgentRecord

_BOOLS = bool, np.bool_


def bytes_of(array: np.ndarray) -> Any:
    """A memoryview, which takes one element or a small copy sooner than an array does."""
    return array.reshape(-1).view(np.uint8).data


def copy_pair(target: np.ndarray, source: np.ndarray) -> tuple[Any, Any]:
    """Views of both, between which `target[:] = source` is quickest."""
    return (target, source) if source.dtype.hasobject else (bytes_of(target), bytes_of(source))


class _Slot:
    """Where one agent's observation or move goes, or the state."""

    def __init__(self, layout: Layout, arrays: list[np.ndarray]) -> None:
        self._layout, self._arrays = layout, arrays
        self._blanks = [blank_of(leaf) for leaf in layout.leaves]
        # A memoryview takes only its own shape and dtype, and checks them in C.
        is_vector = layout.is_array and len(layout.leaves[0].shape) == 1
        self._view = arrays[0][0].data if is_vector else None

    def write(self, value: Any) -> None:
        if self._view is not None:
            try:
                self._view[:] = value
                return
            except (TypeError, ValueError, BufferError, NotImplementedError):
                pass
        self._put(self._layout.conform(value))

    def write_checked(self, value: Any) -> None:
        if self._layout.is_array:
            self._arrays[0][0] = value
        else:
            self._put(self._layout.split(value))

    def blank(self) -> None:
        self._put(self._blanks)

    def _put(self, leaves: list[Any]) -> None:
        for array, value in zip(self._arrays, leaves, strict=True):
            array[0] = own_copy(value) if array.dtype.hasobject else value


class AgentRow:
    """It outlives a step: an agent that waits for its turn keeps its observation.

    Agents are given by number.

    Attributes:
        memory: The bytes of its `AgentRecord`, of which the arrays below are views.
        current: An array of one row for each of the spec's CURRENT columns.
        flags: The same for each of `FLAGS`.
        rewards: An array with each agent's.
        alive, active, valid, terminated, truncated: A byte for each agent, as in `AgentBuffers`.
        has_stepped: Whether the flags are a step's, and not a reset's.
    """

    def __init__(self, spec: ShardSpec, agents: AgentLayout) -> None:
        self._spec, self._agents = spec, agents
        record = AgentRecord(spec)
        self.memory = np.zeros(record.size, np.uint8)
        arrays = record.arrays(self.memory)
        self.current: Arrays = {
            name: arrays[name] if name in arrays else np.full(1, None)
            for name, column in spec.columns().items()
            if column.role is Role.CURRENT
        }
        self.flags: Arrays = {name: arrays[name] for name in FLAGS}
        self._tables = tables = AgentBuffers(agents, self.current | self.flags)
        self.rewards = arrays["rewards"][0]
        self.has_stepped = False
        self.alive, self.active, self.valid, self.terminated, self.truncated = (
            bytes_of(arrays[name]) for name in MARKS
        )
        self.reward_view: Any = self.rewards.data
        self._fresh, self._zeros = (
            bytes_of(self.memory[: record.fresh_bytes]),
            bytes(record.fresh_bytes),
        )
        self._all_going_on = b"\1" * 3 * len(agents)
        self._going_on = self._fresh[record.offsets["alive"] :][: len(self._all_going_on)]
        self._observed, self._has_mask = bytes_of(tables.observed), bytes_of(tables.has_mask)
        self._slots = _slots(agents.observations, agents.observation_leaves, tables.observations)
        if tables.has_move is not None:
            self._has_move = bytes_of(tables.has_move)
            self._moves = _slots(agents.actions, agents.action_leaves, tables.moves)
        if agents.state and tables.has_state is not None:
            self._has_state = bytes_of(tables.has_state)
            self._state = _Slot(agents.state, tables.state)
        self._forbidden: list[Any] = [mask and tables.forbidden[0, mask] for mask in agents.masks]
        self._takes_mask = tuple(mask is not None for mask in agents.masks)
        self._observes_mask = tuple(
            _holds_mask(layout.space, forbidden)
            for layout, forbidden in zip(agents.observations, self._forbidden, strict=True)
        )
        self._views: ByAgent | None = None
        for slot in self._slots:
            slot.blank()
        self._blank = self.memory.copy()
        self._blank_objects = [(a, a.copy()) for a in self.current.values() if a.dtype.hasobject]

    def observations(self) -> ByAgent:
        """By agent. Its arrays are views, which the next step writes over."""
        if self._views is not None:
            return self._views
        arrays = self._tables.observations
        leaves = [array[0] if array.dtype.hasobject else array[0, ...] for array in arrays]
        observations = self._agents.observation.join(leaves)
        if not any(array.dtype.hasobject for array in arrays):
            self._views = observations
        return observations

    def clear(self) -> None:
        """Before a reset."""
        self.has_stepped = False
        self._blank_all()

    def next_step(self, departed: list[int]) -> None:
        """Before a step. The agents `departed` have had their last observation."""
        self.has_stepped = True
        self._clear_marks()
        for number in departed:
            self._blank_observation(number)
            self._observed[number] = False
            self._write_mask(number, None)

    def show(self, number: int, observation: Any, info: Any) -> None:
        self._put_observation(number, observation)
        self._observed[number] = True
        if self._observes_mask[number]:
            self._write_mask(number, observation["action_mask"])
        elif type(info) is dict or (info is not None and isinstance(info, Mapping)):
            if self._has_mask[number] or "action_mask" in info:
                self._write_mask(number, info.get("action_mask"))
        elif self._has_mask[number]:
            self._write_mask(number, None)

    def note_move(self, number: int, action: Any) -> None:
        self._put_move(number, action)
        self._has_move[number] = True

    def mark_all_going_on(self) -> None:
        """Every agent is alive, active and valid."""
        self._going_on[:] = self._all_going_on

    def read_reward(self, number: int, reward: Any) -> float:
        return reward if isinstance(reward, float) else self._read("reward", number, reward)

    def read_flags(self, number: int, terminated: Any, truncated: Any) -> tuple[bool, bool]:
        if type(terminated) in _BOOLS and type(truncated) in _BOOLS:
            return bool(terminated), bool(truncated)
        return (
            bool(self._read("terminated", number, terminated)),
            bool(self._read("truncated", number, truncated)),
        )

    def show_state(self, env: Any) -> None:
        if self._agents.state is not None:
            self._put_state(env.state())
            self._has_state[0] = True

    def _write_mask(self, number: int, mask: Any) -> None:
        if self._takes_mask[number]:
            self._has_mask[number] = mask is not None
            self._put_mask(number, mask)

    # Compiled code runs the methods above as they are, and has its own form of those below.

    def _blank_all(self) -> None:
        self.memory[:] = self._blank
        for array, blank in self._blank_objects:
            array[:] = blank

    def _clear_marks(self) -> None:
        self._fresh[:] = self._zeros

    def _blank_observation(self, number: int) -> None:
        self._slots[number].blank()

    def _put_observation(self, number: int, observation: Any) -> None:
        self._slots[number].write(observation)

    def _put_move(self, number: int, action: Any) -> None:
        self._moves[number].write_checked(action)

    def _put_state(self, state: Any) -> None:
        self._state.write(state)

    def _put_mask(self, number: int, mask: Any) -> None:
        forbid(self._agents.ids[number], mask, self._forbidden[number])

    def _read(self, what: str, number: int, value: Any) -> float:
        if type(value) is int and value.bit_length() < 64:
            return float(value)
        return read_agent_number(what, self._agents.ids[number], value)


def read_agent_number(what: str, agent: Agent, value: Any) -> float:
    return read_number(value, f"{what}[{agent!r}]")


def forbid(agent: Agent, mask: Any, forbidden: np.ndarray) -> None:
    """Note the actions that an agent's mask, if it has one, does not allow."""
    if mask is None:
        forbidden[:] = False
        return
    try:
        mask = as_numbers(mask)
        if mask.shape != forbidden.shape:
            raise SpaceMismatch(f"must have shape {forbidden.shape}, got shape {mask.shape}")
    except SpaceMismatch as mismatch:
        raise SpaceMismatch(f"the action mask of {agent!r} {mismatch}") from None
    np.logical_not(mask, out=forbidden)


def _slots(layouts: list[Layout], leaves: list[slice], arrays: list[np.ndarray]) -> list[_Slot]:
    return [_Slot(layout, arrays[own]) for layout, own in zip(layouts, leaves, strict=True)]


def _holds_mask(space: spaces.Space, forbidden: np.ndarray | None) -> bool:
    if forbidden is None or not isinstance(space, spaces.Dict):
        return False
    return "action_mask" in space.spaces and space["action_mask"].shape == forbidden.shape
