"""A step of every row as a single native call, for a pool whose shard has a kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.compiler.routines.builtin import MISMATCH, BuiltinRoutine, read_fault
from manyenv.compiler.routines.routine import Address, ColumnRef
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
from manyenv.pool.stages.stage import Stage

# The routine's first results. The observations' leaves follow, and then the stages' own.
_REWARDS, _TERMINATED, _TRUNCATED, _VALID, _EVERYONE, _OBSERVATIONS = range(6)
# Under SameStep the last is a mask of the episodes that have ended.
_ENDED = -1


def suits(description: ShardSpec) -> bool:
    """Whether a native step can stand in for the ordinary one with such envs."""
    leaves = [*description.action.leaves, *description.observation.leaves]
    unusual = description.device or description.agents or description.expires
    return not (unusual or description.reward_shape) and all(_is_usual(x.dtype) for x in leaves)


def _is_usual(dtype: np.dtype) -> bool:
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")


def _copied_info(description: ShardSpec, pipeline: Pipeline) -> dict[str, int]:
    """Each key's buffer, if the envs' infos are flat arrays whose keys clash with nothing."""
    layout = description.info if pipeline.env_infos else None
    if not (layout and layout.flat_keys and all(_is_usual(x.dtype) for x in layout.leaves)):
        return {}
    ours = {"valid", *pipeline.occasional_keys}
    clash = any(type(key) is not str or key[:1] == "_" or key in ours for key in layout.flat_keys)
    return {} if clash else layout.flat_keys


class _Call(NamedTuple):
    function: Callable[..., Any]
    routine: BuiltinRoutine
    kernel_number: int
    info_writers: list[InfoWriter]
    info_start: int  # Where the results have the envs' own entries and their masks.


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
        # They take turns as `episodes.ended`. A new array that outlived each step would shift the
        # next results in memory, onto lines that are in another thread's cache.
        self._masks = tuple(np.zeros(len(buffers.commands), np.bool_) for _ in range(2))
        self._split = None if description.action.is_array else description.action.split
        # By whether stages update their running statistics, and by the dtype of the actions.
        self._calls: dict[tuple[bool, np.dtype | None], _Call] = {}
        self._dtype: np.dtype | None = None  # That of the latest actions, if not their buffer's.
        self._learners = [s.learns for s in pipeline.stages if type(s).learns is not Stage.learns]
        self._own_info = _copied_info(description, pipeline)
        self._own_keys = [name for key in self._own_info for name in (key, f"_{key}")]
        self._latest = self._call_for(None)
        self._is_bare = not (pipeline.adds_to_info or kernel.finish)
        self._is_one_array = pipeline.copies and description.observation.is_array

    def run(self, actions: Any, call: _Call | None = None) -> Step | None:
        """None, with nothing changed, if the actions or the rows need the ordinary step."""
        call = call or (self._call_for(self._dtype) if self._learners else self._latest)
        episodes, kernel = self._episodes, self._kernel
        if kernel.prepare and not kernel.prepare():
            return None
        waiting, (ended, other) = episodes.ended, self._masks
        if ended is waiting:
            ended = other
        if self._split is None:
            results = call.function(waiting, ended, actions)
        else:
            try:
                leaves = self._split(actions)
            except SpaceMismatch:
                return None
            results = call.function(waiting, ended, *leaves)
        if type(results) is not tuple:
            return self._attend(call, results, actions)
        if self._keeps_ended:
            episodes.ended = ended
        if self._is_bare:
            info = {"valid": results[_VALID], "_valid": results[_EVERYONE]}
        else:
            extras = (own,) if kernel.finish and (own := kernel.finish()) else ()
            self._pipeline.info_log.latest = extras
            if self._own_keys:
                info = dict(zip(self._own_keys, results[call.info_start :], strict=False))
                info["valid"], info["_valid"] = results[_VALID], results[_EVERYONE]
            else:
                info = self._pipeline.start_info(extras, None, results[_VALID], results[_EVERYONE])
            for write in call.info_writers:
                write(results, info)
            if not self._keeps_ended:
                self._pipeline.add_finals(info, extras, None, results[_ENDED])
        observations = results[_OBSERVATIONS] if self._is_one_array else self._observations(results)
        return observations, results[_REWARDS], results[_TERMINATED], results[_TRUNCATED], info

    def run_written(self) -> Step | None:
        """The same, for actions that have been converted into their buffers."""
        return self.run(self._description.action.join(self._buffers.actions), self._call_for(None))

    def abandon(self) -> None:
        """After an error or an interrupt, so that no later move gets this step's infos."""
        if self._kernel.finish:
            self._kernel.finish()

    def _observations(self, results: tuple[Any, ...]) -> Any:
        layout = self._description.observation
        if self._pipeline.copies:
            return layout.join(results[_OBSERVATIONS : _OBSERVATIONS + len(layout.leaves)])
        return self._pipeline.results.all_observations()

    def _attend(self, call: _Call, answer: bytes, actions: Any) -> Step | None:
        """The ordinary step says why it refuses what was refused before any env moved."""
        number, row, value = read_fault(answer)
        if number == call.kernel_number:
            self._kernel.fail(row, value)
        if number >= call.kernel_number:
            raise call.routine.error_factories[number](row, value)
        if number != MISMATCH or self._split or type(actions) is not np.ndarray:
            return None
        # Such as JAX's int32, which NumPy would convert without a word.
        wanted = self._buffers.actions[0].dtype
        if not (_is_usual(actions.dtype) and np.can_cast(actions.dtype, wanted)):
            return None
        self._dtype = None if actions.dtype == wanted else actions.dtype
        self._latest = self._call_for(self._dtype)
        return None if self._latest is call else self.run(actions)

    def _call_for(self, dtype: np.dtype | None) -> _Call:
        learn = False
        for learns in self._learners:
            learn |= learns(self._pipeline.learn)
        if (call := self._calls.get((learn, dtype))) is None:
            call = self._calls[learn, dtype] = self._build(learn, dtype)
        return call

    def _build(self, learn: bool, dtype: np.dtype | None) -> _Call:
        buffers, kernel, rows = self._buffers, self._kernel, len(self._buffers.commands)
        routine = BuiltinRoutine(rows, kernel.threads)
        arrays = buffers.inputs | buffers.outcomes
        raw = {name: routine.memory(array) for name, array in arrays.items()}
        rewards = routine.result((rows,), np.float64)
        terminated, truncated, valid, everyone = (
            routine.result((rows,), np.bool_) for _ in range(_TERMINATED, _OBSERVATIONS)
        )
        shown = self._pipeline.shown.observations if self._pipeline.copies else []
        observations = {i: routine.result(leaf.shape, leaf.dtype) for i, leaf in enumerate(shown)}
        waiting, ended = (routine.array((rows,), np.bool_) for _ in range(2))
        actions = [
            routine.array(a.shape, a.dtype if dtype is None else dtype) for a in buffers.actions
        ]
        columns = StepColumns(raw, actions, None, waiting, valid, ended)
        table = ColumnRef(NULL_BASE, kernel.table, 1, np.dtype(np.int64))
        call = KernelCall(Address(kernel.address, "kernel"), table, None)
        action, has_threads = self._description.action, kernel.threads is not None
        number = add_step(routine, columns, action, self._mode, call, narrow=has_threads)
        work = StageRoutine(routine, columns, rewards, observations, not self._keeps_ended, learn)
        writers = [stage.add_to(work) for stage in self._pipeline.stages]
        copies = {rewards: raw["rewards"], terminated: raw["terminated"]}
        all_true, info_start = routine.memory(np.ones(rows, np.bool_)), len(routine.results)
        copies |= {truncated: raw["truncated"], everyone: all_true}
        for place in self._own_info.values():
            leaf = buffers.infos[place]
            copies[routine.result(leaf.shape, leaf.dtype)] = routine.memory(leaf)
            copies[routine.result((rows,), np.bool_)] = all_true
        copies |= {result: routine.memory(shown[i]) for i, result in observations.items()}
        if not self._keeps_ended:
            copies[routine.result((rows,), np.bool_)] = ended
        for result, source in copies.items():
            if result not in work.filled:
                routine.add(Phase.SHARED, operations.copy, result, source)
        return _Call(routine.function(), routine, number, list(filter(None, writers)), info_start)
