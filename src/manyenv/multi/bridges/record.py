"""Checks what one env gives its agents, and writes it into that env's record."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.copies import own_copy
from manyenv.core.values import SpaceMismatch, as_numbers, read_number
from manyenv.multi.roster import ACTIVE, ALIVE, MARKS, PRESENT, VALID, Part, Roster


class _Slot:
    """Where one `Part` goes."""

    def __init__(self, part: Part, fields: np.ndarray, objects: list[Any]) -> None:
        self._part = part
        self._targets: list[tuple[Any, Any]] = [
            (fields[place], ...) if leaf.fixed else (objects, place)
            for leaf, place in zip(part.layout.leaves, part.places, strict=True)
        ]
        # A memoryview takes only its own shape and dtype, and checks them in C.
        is_vector = part.layout.is_array and len(part.layout.leaves[0].shape) == 1
        self._view = self._targets[0][0].data if is_vector else None

    def write(self, value: Any) -> None:
        if self._view is not None:
            try:
                self._view[:] = value
                return
            except (TypeError, ValueError, BufferError, NotImplementedError):
                pass
        self._put(self._part.layout.conform(value))

    def blank(self) -> None:
        self._put(self._part.blanks)

    def _put(self, leaves: list[Any]) -> None:
        for (holder, place), value in zip(self._targets, leaves, strict=True):
            holder[place] = value if place is ... else own_copy(value)


class Record:
    """It outlives a step: an agent that waits for its turn keeps its observation.

    Agents are given by number. Memoryviews take one element sooner than arrays do.

    Attributes:
        observation: What the ordinary pool takes for the env's observation.
        marks: For each of `MARKS`, a byte for each agent.
    """

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        count = len(roster.agents)
        self.bytes = np.zeros(roster.dtype.itemsize, np.uint8)
        self.objects = list(roster.objects)
        self.observation = (self.bytes, self.objects) if self.objects else self.bytes
        self.fields = fields = self.bytes.view(roster.dtype).reshape(())
        self.rewards: Any = fields["rewards"].data
        self.marks: list[Any] = [row.view(np.uint8).data for row in fields["marks"]]
        # The rewards and the marks come first, so one copy clears them.
        self._zeros = bytes(count * (8 + len(MARKS)))
        self._outcome = self.bytes[: len(self._zeros)].data
        self._all_marks = self._outcome[count * 8 :]
        going_on = [mark in (PRESENT, ALIVE, ACTIVE, VALID) for mark in MARKS]
        self._going_on = np.repeat(going_on, count).tobytes()
        self._slots = [_Slot(part, fields, self.objects) for part in roster.observations]
        self._state = _Slot(roster.state, fields, self.objects) if roster.state else None
        self._has_mask: Any = fields["has_mask"].view(np.uint8).data
        self._has_state = fields["has_state"]
        self._forbidden = [None if name is None else fields[name] for name in roster.masks]
        self._observes_mask = [
            _holds_mask(part.layout.space, forbidden)
            for part, forbidden in zip(roster.observations, self._forbidden, strict=True)
        ]

    def clear(self) -> None:
        """Before a reset."""
        self.bytes[:] = 0
        for slot in self._slots:
            slot.blank()

    def next_step(self, departed: list[int]) -> None:
        """Before a step. The agents `departed` have had their last observation."""
        self._outcome[:] = self._zeros
        for number in departed:
            self._slots[number].blank()
            self._write_mask(number, None)

    def show(self, number: int, observation: Any, info: Any) -> None:
        self._slots[number].write(observation)
        self.marks[PRESENT][number] = True
        if self._observes_mask[number]:
            self._write_mask(number, observation["action_mask"])
        elif type(info) is dict or isinstance(info, Mapping):
            if self._has_mask[number] or "action_mask" in info:
                self._write_mask(number, info.get("action_mask"))
        else:
            self._write_mask(number, None)

    def mark_all_going_on(self) -> None:
        self._all_marks[:] = self._going_on

    def pay(self, number: int, reward: Any) -> None:
        if not isinstance(reward, float):
            reward = read_number(reward, f"reward[{self._roster.agents[number]!r}]")
        self.rewards[number] += reward

    def flags(self, number: int, terminated: Any, truncated: Any) -> tuple[bool, bool]:
        """The two as the env gave them, checked."""
        agent = self._roster.agents[number]
        return (
            bool(read_number(terminated, f"terminated[{agent!r}]")),
            bool(read_number(truncated, f"truncated[{agent!r}]")),
        )

    def show_state(self, env: Any) -> None:
        if self._state is not None:
            self._state.write(env.state())
            self._has_state[...] = True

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
            raise SpaceMismatch(
                f"the action mask of {self._roster.agents[number]!r} {mismatch}"
            ) from None
        np.logical_not(mask, out=forbidden)


def _holds_mask(space: spaces.Space, forbidden: np.ndarray | None) -> bool:
    if forbidden is None or not isinstance(space, spaces.Dict):
        return False
    return "action_mask" in space.spaces and space["action_mask"].shape == forbidden.shape
