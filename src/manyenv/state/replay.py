"""Tries snapshots out on a copy of an env, in a process of its own.

It plays on from a snapshot, restores it and plays the same actions again: first in the same env,
and then in a new one. State that the snapshot lacks, wherever it is kept, shows as a difference.
"""

import contextlib
import enum
import pickle
import time
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.buffers import Arrays, Buffers, lay_out
from manyenv.core.commands import RESET, SEEDED_RESET, STEP
from manyenv.core.errors import EnvError, Unsupported
from manyenv.core.shard import Load, Placement, Save, Source, StepRequest, own_cursor
from manyenv.core.shard_features import InspectsSnapshots
from manyenv.state import plain
from manyenv.state.isolation import Isolation

_STEPS_BEFORE, _STEPS_AFTER, _STEPS_AFTER_RESET = 4, 256, 16
# A slow env plays fewer steps.
_SECONDS = 0.5


class Outcome(enum.Enum):
    EXACT = enum.auto()
    DIFFERS = enum.auto()
    UNSAVABLE = enum.auto()  # The shard refused, in words of its own.
    UNTRIED = enum.auto()  # There is no evidence either way.


class Verdict(NamedTuple):
    outcome: Outcome
    detail: str = ""
    # A sign of state outside the env, which was seen while it ran.
    suspicion: str | None = None


class _Move(NamedTuple):
    command: int
    action: list[Any]  # Its leaves.
    result: dict[str, bytes | None] | None  # None if the env raised.


def replay(recipes: bytes, folder: str) -> Iterator[Verdict]:
    """Yields the verdict that stands if the process should now crash or hang. The last is final.

    Args:
        recipes: A pickled list of sources, each with the one row that it is to build.
        folder: Where the envs' files go.
    """
    isolation = Isolation(folder)
    verdict = Verdict(Outcome.EXACT)
    for source, row in pickle.loads(recipes):
        yield Verdict(Outcome.UNTRIED, "its copy crashed or hung")
        try:
            found = yield from _replay_row(source, row, isolation)
        except Unsupported as refusal:
            found = Verdict(Outcome.UNSAVABLE, str(refusal))
        except Exception as error:
            found = Verdict(Outcome.UNTRIED, _first_line(error), isolation.contact)
        if found.outcome is not Outcome.EXACT:
            verdict = found
        if found.outcome in (Outcome.DIFFERS, Outcome.UNSAVABLE):
            break
    yield verdict


def _replay_row(
    source: Source, row: int, isolation: Isolation
) -> Generator[Verdict, None, Verdict]:
    with contextlib.closing(_TrialEnv(source, row, isolation)) as env:
        env.reset(seed=1)
        # In mid-episode, where a reset cannot stand in for what the snapshot lacks.
        env.play(_STEPS_BEFORE, ends_after_step=True)
        state = env.save()
        moves = env.play(_STEPS_AFTER)
        moves += env.play(_STEPS_AFTER_RESET, starts_with_reset=True)
        if not any(move.command == STEP and move.result for move in moves):
            raise env.failure or RuntimeError("it took no step")
        yield Verdict(Outcome.DIFFERS, "the restored env crashed or hung")
        # An env that refuses its own snapshot will say so in the pool too.
        env.load(state)
        if difference := env.first_difference(moves):
            return Verdict(Outcome.DIFFERS, f"the restored env {difference}")
    # One at a time: some simulators allow no more, and a handle must not find its target alive.
    yield Verdict(Outcome.UNTRIED, "its second copy crashed or hung")
    with contextlib.closing(_TrialEnv(source, row, isolation)) as env:
        env.reset(seed=2)
        yield Verdict(Outcome.DIFFERS, "a new env that was given the snapshot crashed or hung")
        try:
            env.load(state)
        except Exception as error:
            return Verdict(Outcome.DIFFERS, f"a new env refused it ({_first_line(error)})")
        if difference := env.first_difference(moves):
            return Verdict(Outcome.DIFFERS, f"a new env that was given the snapshot {difference}")
    return Verdict(Outcome.EXACT)


class _TrialEnv:
    """A shard of one row, driven as a pool would drive it."""

    def __init__(self, source: Source, row: int, isolation: Isolation) -> None:
        self.failure: EnvError | None = None
        self._row = row
        isolation.allows_processes = True
        self._shard = source.build(Placement(range(row, row + 1), row + 1, 1, own_cursor()))
        isolation.allows_processes = False
        spec = self._spec = self._shard.description
        arrays = lay_out(spec.columns(), 1)
        self._buffers = Buffers(spec, arrays)
        self._shard.attach(arrays)
        if isinstance(self._shard, InspectsSnapshots):
            self._shard.inspect_snapshots()
        self._space = pickle.loads(pickle.dumps(spec.action.space))
        self._space.seed(0)

    def reset(self, seed: int) -> None:
        self._buffers.seeds[0] = seed, 0
        self._buffers.commands[0] = SEEDED_RESET
        self._shard.run(StepRequest())

    def play(
        self, steps: int, starts_with_reset: bool = False, ends_after_step: bool = False
    ) -> list[_Move]:
        """Random actions. An env may raise at one that is illegal, and is then reset."""
        moves: list[_Move] = []
        command, deadline = RESET if starts_with_reset else STEP, time.monotonic() + _SECONDS
        while len(moves) < 2 or (len(moves) < steps and time.monotonic() < deadline):
            moves.append(self._move(command, self._sample()))
            command = RESET if self._has_ended(moves[-1]) else STEP
        if ends_after_step and command == RESET:
            self._move(RESET, self._sample())
            if self._has_ended(self._move(STEP, self._sample())):
                self._move(RESET, self._sample())
        return moves

    def first_difference(self, moves: list[_Move]) -> str | None:
        for number, move in enumerate(moves, 1):
            result = self._move(move.command, move.action).result
            if result == move.result:
                continue
            if result is None:
                return f"failed at step {number} ({_first_line(self.failure)})"
            name = next(k for k in result if not move.result or result[k] != move.result[k])
            return f"gave other {name.partition('_')[0]} at step {number} than the first time"
        return None

    def save(self) -> Arrays:
        return self._shard.save(Save([self._row]))

    def load(self, state: Arrays) -> None:
        self._shard.load(Load([self._row], state))

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._shard.close()

    def _sample(self) -> list[Any]:
        return self._spec.action.conform(self._space.sample())

    def _move(self, command: int, action: list[Any]) -> _Move:
        buffers, ops = self._buffers, self._spec.ops
        buffers.commands[0] = command
        for buffer, leaf in zip(buffers.actions, action, strict=True):
            buffer[0] = leaf if self._spec.device is None else ops.send(np.array(leaf))
        try:
            self._shard.run(StepRequest())
        except EnvError as error:
            self.failure = error
            return _Move(command, action, None)
        # Infos are left out, as so many hold a clock.
        arrays = {"observations_" + str(i): leaf for i, leaf in enumerate(buffers.observations)}
        arrays |= buffers.outcomes
        return _Move(command, action, {k: _as_bytes(ops.fetch(v)) for k, v in arrays.items()})

    def _has_ended(self, move: _Move) -> bool:
        return move.result is None or bool(self._buffers.terminated | self._buffers.truncated)


def _as_bytes(column: np.ndarray) -> bytes | None:
    """None for an object of the user's own class, which need not have an equality."""
    if column.dtype != object:
        return column.tobytes()
    try:
        return plain.encode(column[0], ())
    except plain.NotPlain:
        return None


def _first_line(error: BaseException | None) -> str:
    return str(error).partition("\n")[0][:200]
