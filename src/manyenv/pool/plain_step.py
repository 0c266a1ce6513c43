"""A step of every row as a single native call, for a pool whose shard has a kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.compiler.routines.builtin import BuiltinRoutine, read_fault
from manyenv.compiler.routines.routine import Address, Operand
from manyenv.compiler.routines.words import NULL_BASE, Phase
from manyenv.core.buffers import Buffers, ShardSpec
from manyenv.core.kernel import ShardKernel
from manyenv.core.values import SpaceMismatch
from manyenv.pool.episodes import Episodes
from manyenv.pool.native import operations
from manyenv.pool.native.stage_routine import InfoWriter, StageRoutine
from manyenv.pool.native.step import KernelCall, StepColumns, add_step
from manyenv.pool.pipeline import Pipeline
from manyenv.pool.results import Step

# The routine's first results. The observations' leaves follow, and then the stages' own.
_REWARDS, _TERMINATED, _TRUNCATED, _VALID, _EVERYONE, _ENDED, _OBSERVATIONS = range(7)


def suits(description: ShardSpec) -> bool:
    """Whether a native step can stand in for the ordinary one with such envs."""
    leaves = [*description.action.leaves, *description.observation.leaves]
    dtypes = {leaf.dtype for leaf in leaves}
    unusual = description.device or description.agents or description.expires
    return not (unusual or description.reward_shape) and all(
        dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd") for dtype in dtypes
    )


class _Call(NamedTuple):
    function: Callable[..., Any]
    routine: BuiltinRoutine
    kernel_number: int
    info_writers: list[InfoWriter]


class PlainStep:
    """It holds until the pool's mode, stages or runners change."""

    def __init__(
        self,
        kernel: ShardKernel,
        description: ShardSpec,
        buffers: Buffers,
        episodes: Episodes,
        pipeline: Pipeline,
        mode: AutoresetMode,
    ) -> None:
        self._kernel, self._description, self._buffers = kernel, description, buffers
        self._episodes, self._pipeline, self._mode = episodes, pipeline, mode
        self._keeps_ended = mode is not AutoresetMode.SAME_STEP
        self._split = None if description.action.is_array else description.action.split
        # Stages may have to leave their running statistics alone, so there can be two.
        self._calls: dict[bool, _Call] = {}
        self._learners = [stage.learns for stage in pipeline.stages]
        self._usual = self._call_for(self._learns())
        self._is_bare = not (pipeline.adds_to_info or kernel.finish)
        self._is_one_array = pipeline.copies and description.observation.is_array

    def run(self, actions: Any) -> Step | None:
        """None, with nothing changed, if the actions or the rows need the ordinary step."""
        call = self._call_for(self._learns()) if self._learners else self._usual
        episodes, kernel = self._episodes, self._kernel
        if kernel.prepare and not kernel.prepare():
            return None
        if self._split is None:
            results = call.function(episodes.ended, actions)
        else:
            try:
                leaves = self._split(actions)
            except SpaceMismatch:
                return None
            results = call.function(episodes.ended, *leaves)
        if type(results) is not tuple:
            self._attend(call, results)
            return None
        if self._keeps_ended:
            episodes.ended = results[_ENDED]
        if self._is_bare:
            info = {"valid": results[_VALID], "_valid": results[_EVERYONE]}
        else:
            extras = (own,) if kernel.finish and (own := kernel.finish()) else ()
            self._pipeline.info_log.latest = extras
            info = self._pipeline.start_info(extras, None, results[_VALID], results[_EVERYONE])
            for write in call.info_writers:
                write(results, info)
            if not self._keeps_ended:
                self._pipeline.add_finals(info, extras, None, results[_ENDED])
        observations = results[_OBSERVATIONS] if self._is_one_array else self._observations(results)
        return observations, results[_REWARDS], results[_TERMINATED], results[_TRUNCATED], info

    def abandon(self) -> None:
        """After an error or an interrupt, so that no later move gets this step's infos."""
        if self._kernel.finish:
            self._kernel.finish()

    def _observations(self, results: tuple[Any, ...]) -> Any:
        layout = self._description.observation
        if self._pipeline.copies:
            return layout.join(results[_OBSERVATIONS : _OBSERVATIONS + len(layout.leaves)])
        return self._pipeline.results.all_observations()

    def _attend(self, call: _Call, answer: bytes) -> None:
        """The ordinary step says why it refuses what was refused before any env moved."""
        number, row, value = read_fault(answer)
        if number == call.kernel_number:
            self._kernel.fail(row, value)
        if number >= call.kernel_number:
            raise call.routine.complaints[number](row, value)

    def _learns(self) -> bool:
        # A loop, as a generator would take longer than all else here.
        for learns in self._learners:  # noqa: SIM110
            if learns(self._pipeline.learn):
                return True
        return False

    def _call_for(self, learn: bool) -> _Call:
        if learn not in self._calls:
            self._calls[learn] = self._build(learn)
        return self._calls[learn]

    def _build(self, learn: bool) -> _Call:
        buffers, kernel, rows = self._buffers, self._kernel, len(self._buffers.commands)
        routine = BuiltinRoutine(rows, kernel.threads)
        arrays = buffers.inputs | buffers.outcomes
        raw = {name: routine.memory(array) for name, array in arrays.items()}
        rewards = routine.result((rows,), np.float64)
        terminated, truncated, valid, everyone, ended = (
            routine.result((rows,), np.bool_) for _ in range(_TERMINATED, _ENDED + 1)
        )
        shown = self._pipeline.shown.observations if self._pipeline.copies else []
        observations = {i: routine.result(leaf.shape, leaf.dtype) for i, leaf in enumerate(shown)}
        waiting = routine.array((rows,), np.bool_)
        actions = [routine.array(buffer.shape, buffer.dtype) for buffer in buffers.actions]
        columns = StepColumns(raw, actions, None, waiting, valid, ended)
        table = Operand(NULL_BASE, kernel.table, 1, np.dtype(np.int64))
        call = KernelCall(Address(kernel.address, "kernel"), table, None)
        number = add_step(routine, columns, self._description.action, self._mode, call)
        work = StageRoutine(routine, columns, rewards, observations, not self._keeps_ended, learn)
        writers = [stage.add_to(work) for stage in self._pipeline.stages]
        copies = {rewards: raw["rewards"], terminated: raw["terminated"]}
        copies |= {truncated: raw["truncated"], everyone: routine.memory(np.ones(rows, np.bool_))}
        copies |= {result: routine.memory(shown[i]) for i, result in observations.items()}
        for result, source in copies.items():
            if result not in work.filled:
                routine.add(Phase.SHARED, operations.copy, result, source)
        return _Call(routine.function(), routine, number, list(filter(None, writers)))
