"""Checks what one env gives its agents, and keeps it in the form of a row of the buffers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.agents import AgentLayout, ByAgent
from manyenv.core.blanks import blank_of
from manyenv.core.buffers import AgentBuffers, Arrays, Role, ShardSpec
from manyenv.core.copies import own_copy
from manyenv.core.layout import Layout
from manyenv.core.values import SpaceMismatch, as_numbers, read_number

# The outcomes by agent, apart from the rewards.
FLAGS = ("agents_valid", "agents_terminated", "agents_truncated")
_BOOLS = bool, np.bool_


def bytes_of(array: np.ndarray) -> Any:
    """A memoryview, which takes one element or a small copy sooner than an array does."""
    return array.reshape(-1).view(np.uint8).data


def copy_pair(target: np.ndarray, source: np.ndarray) -> tuple[Any, Any]:
    """The two in the form in which `target[:] = source` is quickest."""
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
        current: An array of one row for each of the spec's CURRENT columns.
        flags: The same for each of `FLAGS`.
        rewards: An array with each agent's.
        alive, active, valid, terminated, truncated: A byte for each agent, as in `AgentBuffers`.
        has_stepped: Whether the flags are a step's, and not a reset's.
    """

    def __init__(self, spec: ShardSpec, agents: AgentLayout) -> None:
        self._agents = agents
        self.current: Arrays = {
            name: np.full(1, None) if c.dtype.hasobject else np.zeros((1, *c.shape), c.dtype)
            for name, c in spec.columns().items()
            if c.role is Role.CURRENT
        }
        # These begin each step afresh, so they share their memory, and one copy sets them all.
        marks = np.zeros((2 + len(FLAGS), 1, len(agents)), np.bool_)
        self.current["alive"], self.current["active"], *flags = marks
        self.flags: Arrays = dict(zip(FLAGS, flags, strict=True))
        self._marks, self._no_marks = bytes_of(marks), bytes(marks.size)
        self._all_going_on = (b"\1" * 3 * len(agents)).ljust(marks.size, b"\0")
        self._tables = tables = AgentBuffers(agents, self.current | self.flags)
        self.rewards = np.zeros(len(agents))
        self.has_stepped = False
        self.alive, self.active, self.valid, self.terminated, self.truncated = map(
            bytes_of,
            (tables.alive, tables.active, tables.valid, tables.terminated, tables.truncated),
        )
        self.reward_view: Any = self.rewards.data
        self._no_rewards = np.zeros(len(agents)).data
        self._observed, self._has_mask = bytes_of(tables.observed), bytes_of(tables.has_mask)
        self._slots = _slots(agents.observations, agents.observation_leaves, tables.observations)
        if tables.has_move is not None:
            self._has_move = bytes_of(tables.has_move)
            self._moves = _slots(agents.actions, agents.action_leaves, tables.moves)
        self._state = _Slot(agents.state, tables.state) if agents.state else None
        self._forbidden = [mask and tables.forbidden[0, mask] for mask in agents.masks]
        self._observes_mask = [
            _holds_mask(layout.space, forbidden)
            for layout, forbidden in zip(agents.observations, self._forbidden, strict=True)
        ]
        self._views: ByAgent | None = None
        for slot in self._slots:
            slot.blank()
        self._blank_row = [copy_pair(array, array.copy()) for array in self.current.values()]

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
        self.next_step([])
        self.has_stepped = False
        for target, blank in self._blank_row:
            target[:] = blank

    def next_step(self, departed: list[int]) -> None:
        """Before a step. The agents `departed` have had their last observation."""
        self.has_stepped = True
        self.reward_view[:] = self._no_rewards
        self._marks[:] = self._no_marks
        for number in departed:
            self._slots[number].blank()
            self._observed[number] = False
            self._write_mask(number, None)

    def show(self, number: int, observation: Any, info: Any) -> None:
        self._slots[number].write(observation)
        self._observed[number] = True
        if self._observes_mask[number]:
            self._write_mask(number, observation["action_mask"])
        elif type(info) is dict or (info is not None and isinstance(info, Mapping)):
            if self._has_mask[number] or "action_mask" in info:
                self._write_mask(number, info.get("action_mask"))
        elif self._has_mask[number]:
            self._write_mask(number, None)

    def note_move(self, number: int, action: Any) -> None:
        self._moves[number].write_checked(action)
        self._has_move[number] = True

    def mark_all_going_on(self) -> None:
        """Every agent is alive, active and valid."""
        self._marks[:] = self._all_going_on

    def read_reward(self, number: int, reward: Any) -> float:
        if isinstance(reward, float):
            return reward
        if type(reward) is int and reward.bit_length() < 64:
            return float(reward)
        return read_number(reward, f"reward[{self._agents.ids[number]!r}]")

    def read_flags(self, number: int, terminated: Any, truncated: Any) -> tuple[bool, bool]:
        if type(terminated) in _BOOLS and type(truncated) in _BOOLS:
            return bool(terminated), bool(truncated)
        agent = self._agents.ids[number]
        return (
            bool(read_number(terminated, f"terminated[{agent!r}]")),
            bool(read_number(truncated, f"truncated[{agent!r}]")),
        )

    def show_state(self, env: Any) -> None:
        if self._state is not None:
            self._state.write(env.state())
            self.current["has_state"][0] = True

    def _write_mask(self, number: int, mask: Any) -> None:
        forbidden = self._forbidden[number]
        if forbidden is None:
            return
        self._has_mask[number] = mask is not None
        if mask is None:
            forbidden[:] = False
            return
        try:
            mask = as_numbers(mask)
            if mask.shape != forbidden.shape:
                raise SpaceMismatch(f"must have shape {forbidden.shape}, got shape {mask.shape}")
        except SpaceMismatch as mismatch:
            agent = self._agents.ids[number]
            raise SpaceMismatch(f"the action mask of {agent!r} {mismatch}") from None
        np.logical_not(mask, out=forbidden)


def _slots(layouts: list[Layout], leaves: list[slice], arrays: list[np.ndarray]) -> list[_Slot]:
    return [_Slot(layout, arrays[own]) for layout, own in zip(layouts, leaves, strict=True)]


def _holds_mask(space: spaces.Space, forbidden: np.ndarray | None) -> bool:
    if forbidden is None or not isinstance(space, spaces.Dict):
        return False
    return "action_mask" in space.spaces and space["action_mask"].shape == forbidden.shape
