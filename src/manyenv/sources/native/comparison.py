"""Plays spare envs both as compiled and in Python, and compares everything that they give."""

import contextlib
import copy
import io
import logging
import math
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler import CompiledRows
from manyenv.compiler.errors import SimulationError
from manyenv.core.action_masks import find_mask, keep_to_masks
from manyenv.core.batching import batch_infos
from manyenv.core.buffers import lay_out
from manyenv.core.commands import RESET, SEEDED_RESET, STEP_THEN_RESET
from manyenv.core.copies import own_copy
from manyenv.core.differences import difference
from manyenv.core.errors import CompileError
from manyenv.core.locks import ProcessLock
from manyenv.core.shard import EVERY_ROW, StepExtras
from manyenv.sources.native import streams
from manyenv.sources.native.python_rows import PythonRows
from manyenv.sources.native.stepper import NativeStepper
from manyenv.sources.native.trial import TrialSettings

# An env may draw from the system's entropy so seldom that two compiled runs agree by chance.
_ATTEMPTS = 3
# Where an env gives a mask, one step in so many ignores it.
_ILLEGAL_EVERY = 16
_SIDES = "compiled", "in Python"
_INFOS = "info", "final_info"
# Output and logging are silenced for the whole process.
_SILENCE = ProcessLock()

Run = Callable[[], tuple[StepExtras | None, float]]  # It also gives the seconds that the envs took.
StepResult = dict[str, Any]
Trajectory = list[tuple[str, StepResult]]  # Each result comes with text that says when it was.


class Comparison(NamedTuple):
    summary: str
    gain: float  # Python's time for a step of one env, over the compiled code's.
    call_outs: float  # How often such a step calls back into Python.
    one_by_one: float  # How often it cannot be taken in columns, if the rows have any.


class _Mismatch(Exception):
    pass


def compare(
    compiled: CompiledRows, spares: PythonRows, first: int, trial: TrialSettings
) -> Comparison:
    """The spares are the compiled rows from `first` on. Raises `CompileError` if they differ."""
    with _silenced(), streams.globals_kept():
        runner = _TrialRunner(compiled, spares, first, trial)
        mismatches = []
        for _ in range(_ATTEMPTS):
            try:
                return runner.compare()
            except _Mismatch as mismatch:
                mismatches.append(mismatch)
    raise CompileError(
        f"the compiled env differs from the same env in Python {mismatches[0]}. Leave `compile` "
        "off for it. Unless it depends on a clock or on something else outside it, this is a "
        "fault in manyenv's compiler: please report it"
    )


class _TimedStepper(NativeStepper):
    """Times the kernel alone, as the rest of a run costs the same for any number of rows."""

    kernel_seconds = 0.0

    def _run_kernel(self, places: np.ndarray | None, has_options: bool) -> dict[int, Any]:
        began = time.perf_counter()
        faults = super()._run_kernel(places, has_options)
        self.kernel_seconds = time.perf_counter() - began
        return faults


class _TrialRunner:
    def __init__(
        self, compiled: CompiledRows, spares: PythonRows, first: int, trial: TrialSettings
    ) -> None:
        self._compiled, self._spares, self._first, self._trial = compiled, spares, first, trial
        self._description = description = spares.shard.description
        spares.attach(lay_out(description.columns(), len(spares.block)))
        self._buffers, self._has_played = spares.buffers, False
        self._stepper = _TimedStepper(compiled, description, spares.buffers, spares.block, first)
        self._space = space = copy.deepcopy(description.action.space)
        space.seed(trial.seeds[0])
        self._actions = [
            [description.action.conform(space.sample()) for _ in spares.block]
            for _ in range(trial.steps)
        ]

    def compare(self) -> Comparison:
        ours, our_times = self._play_compiled()
        before = self._compiled.count_call_outs(), self._compiled.count_one_by_one()
        again, times_again = self._play_compiled()
        after = self._compiled.count_call_outs(), self._compiled.count_one_by_one()
        rates = np.subtract(after, before) / len(again) / len(self._spares.block)
        theirs, their_times = self._play(self._run_python, self._trial.seconds)
        spent = sum(map(min, our_times[: len(theirs)], times_again))
        return Comparison(
            _compare_runs(ours, again, theirs), sum(their_times) / spent, *rates.tolist()
        )

    def _play_compiled(self) -> tuple[Trajectory, list[float]]:
        """Start from the state of the Python objects, and leave them unchanged."""
        roots = dict(enumerate(self._spares.roots, self._first))
        if self._has_played and self._compiled.store(roots):
            self._stepper.follow_program()
        self._has_played = True
        with self._compiled.borrowed_memory_kept(roots):
            return self._play(self._run_compiled, math.inf)

    def _run_compiled(self) -> tuple[StepExtras | None, float]:
        return self._stepper.run(EVERY_ROW, self._spares.run), self._stepper.kernel_seconds

    def _run_python(self) -> tuple[StepExtras | None, float]:
        began = time.perf_counter()
        return self._spares.run(EVERY_ROW), time.perf_counter() - began

    def _play(self, run: Run, seconds: float) -> tuple[Trajectory, list[float]]:
        results: Trajectory = []
        buffers, times = self._buffers, []
        for seed in self._trial.seeds:
            buffers.seeds[:, 0] = seed + np.arange(len(buffers.seeds))
            buffers.commands[:] = SEEDED_RESET
            for step in range(len(self._actions) + 1):
                for place, leaves in enumerate(self._actions[step - 1]):
                    for buffer, leaf in zip(buffers.actions, leaves, strict=True):
                        buffer[place] = leaf
                if buffers.agents and step:
                    # Games would otherwise end in a few moves.
                    buffers.agents.keep_to_masks(
                        buffers.actions, np.random.default_rng([seed, step])
                    )
                elif step % _ILLEGAL_EVERY:
                    self._keep_to_masks(results[-1][1], seed + step)
                extras, taken = run()
                when = f"at step {step} from seed {seed}" if step else f"after reset(seed={seed})"
                result = self._result(extras or StepExtras())
                results.append((when, result))
                times.append(taken)
                # An env may raise at an action that is illegal.
                buffers.commands[:] = np.where(result["raises"], RESET, STEP_THEN_RESET)
                # The first reset and step may pay for lazy imports, or for Numba's compiles.
                if sum(times[2:]) > seconds:
                    return results, times
        return results, times

    def _keep_to_masks(self, last: StepResult, seed: int) -> None:
        masks = find_mask(last["observation"], last["info"], lambda: None)
        if masks is not None and self._description.action.is_array and not last["raises"].any():
            (actions,) = self._buffers.actions
            actions[...] = keep_to_masks(self._space, actions, masks, np.random.default_rng(seed))

    def _result(self, extras: StepExtras) -> StepResult:
        buffers, block = self._buffers, self._spares.block
        errors = {loss.env_id: str(loss).partition("\n")[0] for loss in extras.losses}
        raises = np.array([row in errors for row in block])
        ended = (buffers.terminated | buffers.truncated) & ~raises

        shown, finals = (
            (buffers.outcomes | buffers.current, buffers.finals) if buffers.agents else ({}, {})
        )

        def observations(leaves: list[np.ndarray], rows: np.ndarray) -> Any:
            return self._description.observation.join([own_copy(leaf[rows]) for leaf in leaves])

        def batched(infos: Any) -> Any:
            if isinstance(infos, list):
                return infos[0].values
            return batch_infos({row - block.start: info for row, info in infos.items()}, len(block))

        return {
            "raises": raises,
            "terminated": buffers.terminated[~raises],
            "truncated": buffers.truncated[~raises],
            "reward": buffers.rewards[~raises],
            "final_obs": observations(buffers.final_observations, ended),
            "observation": observations(buffers.observations, ~raises),
            "agents": {name: a[~raises] for name, a in shown.items()},
            "final_agents": {name: a[ended] for name, a in finals.items()},
            "final_info": batched(extras.final_infos),
            "info": batched(extras.infos),
            "errors": errors,
            "unstable": any(isinstance(loss.__cause__, SimulationError) for loss in extras.losses),
        }


def _compare_runs(ours: Trajectory, again: Trajectory, theirs: Trajectory) -> str:
    """Say how far two compiled runs agree with one in Python, or raise `_Mismatch`."""
    unrepeatable: set[Any] = set()
    for (_, one), (_, other) in zip(ours, again, strict=True):
        if difference(_without(one, None), _without(other, None), _SIDES):
            return "not compared with Python, as a seed does not repeat it"
        for name in _INFOS:
            a, b = one[name], other[name]
            unrepeatable |= {k for k in a | b if difference(a.get(k), b.get(k), _SIDES)}
    for count, ((when, one), (_, other)) in enumerate(zip(ours, theirs, strict=False)):
        if one["unstable"]:
            return f"equal to Python over {count} steps, and then its simulation failed"
        errors = one["errors"] | other["errors"]
        one, other = _without(one, unrepeatable), _without(other, unrepeatable)
        if difference(one, other, _SIDES, typed=True):
            if found := difference(one, other, _SIDES, exact=False, typed=True):
                raised = "".join(f" ({error})" for error in errors.values())
                raise _Mismatch(f"{when}: {found}{raised}")
            # Rounding grows in a chaotic env, so later steps would prove nothing.
            return f"equal to Python up to rounding, over {count} steps"
    steps = sum(when.startswith("at") for when, _ in theirs)
    return f"equal to Python over {steps} steps"


def _without(result: StepResult, keys: set[Any] | None) -> StepResult:
    """The result without the text of errors, and without these info keys (None for all keys)."""
    kept = {name: value for name, value in result.items() if name not in ("errors", *_INFOS)}
    for name in _INFOS if keys is not None else ():
        kept[name] = {k: _untimed(v) for k, v in result[name].items() if k not in (keys or ())}
    return kept


def _untimed(value: Any) -> Any:
    """Gymnasium's episode statistics hold a duration, rounded so that two runs may agree on it."""
    if isinstance(value, dict) and value.keys() >= {"r", "l", "t"}:
        return value | {"t": None}
    return value


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """What the spares print, log or warn of is no part of the user's run."""
    with _SILENCE.held(), contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        before = logging.root.manager.disable
        logging.disable()
        try:
            yield
        finally:
            logging.disable(before)
