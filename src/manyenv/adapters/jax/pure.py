"""Compiled envs whose whole state is a JAX array. Each call is native code with no side effect."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.adapters.jax import helpers
from manyenv.adapters.jax.floats import usual_floats
from manyenv.adapters.jax.handlers import register_routine
from manyenv.adapters.jax.options import NO_OPTIONS, Options
from manyenv.adapters.jax.outputs import Output, Outputs, Results, by_role
from manyenv.adapters.jax.placement import ffi_or_callback, over_lanes
from manyenv.adapters.jax.seeds import Seeds
from manyenv.compiler.routines.builtin import BuiltinRoutine, read_fault
from manyenv.compiler.targets.cpu.machine import BUILD_LOCK
from manyenv.core.errors import Unsupported
from manyenv.pool.engine import Engine
from manyenv.pool.pure.layout import PureLayout, option
from manyenv.pool.pure.moves import Move

# XLA keeps each of these for good. No routine holds a pool or its parameters.
_targets: set[str] = set()


class PureBackend:
    def __init__(self, engine: Engine, outputs: Outputs, use_ffi: bool) -> None:
        self._layout = PureLayout(engine, "to_jax()")
        self._outputs = outputs
        self._use_ffi = use_ffi
        self.state_words = self._layout.state.words
        self.option_dtypes = self._layout.option_dtypes
        threads = engine.num_workers
        self._threads = helpers.thread_pool_of(threads) if threads > 1 else None
        engine.watch(refuse_access, helpers.keep(threads, engine))

    def init(
        self, seeds: Seeds, learns: bool = True, options: Options = NO_OPTIONS
    ) -> tuple[jax.Array, Results]:
        first = {"first_values": self._layout.first_values}
        arguments = {"seed_words": seeds.words, "seed_kinds": seeds.kinds, **_named(options)}
        return self._call(Move.init, arguments, self._outputs.reset, first)

    def reset(
        self,
        state: Any,
        mask: Any,
        seeds: Seeds,
        learns: bool = True,
        options: Options = NO_OPTIONS,
    ) -> tuple[jax.Array, Results]:
        arguments = {"state": state, "mask": mask, "seed_words": seeds.words}
        arguments |= {"seed_kinds": seeds.kinds, **_named(options)}
        return self._call(Move.reset, arguments, self._outputs.reset)

    def step(
        self, state: Any, actions: list[Any], mask: Any, mode: AutoresetMode
    ) -> tuple[jax.Array, Results]:
        arguments = {"state": state, "mask": mask, **_by_name(actions)}
        outputs = self._outputs.step(mode is AutoresetMode.SAME_STEP)
        return self._call(lambda move: move.step(mode), arguments, outputs)

    def evaluation_step(
        self, state: Any, actions: list[Any], mask: Any, totals: Any
    ) -> tuple[jax.Array, Results]:
        arguments = {"state": state, "mask": mask, "totals": totals, **_by_name(actions)}
        outputs = self._outputs.evaluation_step
        return self._call(lambda move: move.step(AutoresetMode.DISABLED), arguments, outputs)

    def _call(
        self,
        write: Callable[[Move], None],
        arguments: dict[str, Any],
        outputs: list[Output],
        constants: dict[str, np.ndarray] | None = None,
    ) -> tuple[jax.Array, Results]:
        layout = self._layout
        arguments = {name: value for name, value in arguments.items() if value is not None}
        constants = {"parameters": layout.constants, **(constants or {})}
        results = [(output, output.struct(layout.rows)) for output in outputs]
        move = Move(layout, self._threads, arguments, constants, results)
        write(move)
        call = _Call(move.routine, len(arguments), len(constants), "state" in arguments)
        bind = _mappable(call.through_either if self._use_ffi else call.through_python)
        state, *arrays = bind(list(arguments.values()), list(constants.values()))
        return state, by_role(outputs, arrays)


def _named(options: Options) -> dict[str, Any]:
    each = zip(options.forms, options.arrays, strict=True)
    return {option(form.name): array for form, array in each}


def _by_name(actions: list[Any]) -> dict[str, Any]:
    return {f"actions_{i}": batch for i, batch in enumerate(actions)}


class _Call:
    """A routine takes its arguments with any leading axes, and runs once for each entry of them."""

    def __init__(
        self, routine: BuiltinRoutine, arguments: int, constants: int, has_state: bool
    ) -> None:
        self._routine = routine
        *self._results, self._scratch = (
            jax.ShapeDtypeStruct(array.shape, array.dtype)
            for array in routine.arrays[arguments + constants :]
        )
        self._is_mapped = [True] * arguments + [False] * constants
        self._is_mapped += [True] * len(self._results) + [False]
        self._has_state = has_state

    def _target(self) -> str:
        routine = self._routine
        name = f"manyenv_{routine.digest()[:32]}"
        with BUILD_LOCK.held():
            if name not in _targets:
                each = zip(routine.arrays, self._is_mapped, strict=True)
                register_routine(name, routine, [array.nbytes * mapped for array, mapped in each])
                _targets.add(name)
        return name

    def _structs(self, arguments: list[Any]) -> list[Any]:
        # The first argument is the state, with one axis of its own, or the seeds, with two.
        lanes = arguments[0].shape[: -1 if self._has_state else -2]
        return [jax.ShapeDtypeStruct((*lanes, *s.shape), s.dtype) for s in self._results]

    def through_either(self, arguments: list[Any], constants: list[Any]) -> list[Any]:
        return ffi_or_callback(self._through_ffi, self.through_python, arguments, constants)

    def _through_ffi(self, arguments: list[Any], constants: list[Any]) -> list[Any]:
        call = jax.ffi.ffi_call(
            self._target(),
            [*self._structs(arguments), self._scratch],
            # XLA copies the state first if anything else still needs it.
            input_output_aliases={0: 0} if self._has_state else None,
        )
        return list(call(*arguments, *constants)[:-1])

    def through_python(self, arguments: list[Any], constants: list[Any]) -> list[Any]:
        structs, function = self._structs(arguments), self._routine.function()

        def run(*given: Any) -> list[np.ndarray]:
            results = [np.empty(s.shape, s.dtype) for s in (*structs, self._scratch)]
            arrays = [*map(np.ascontiguousarray, given), *results]
            for lane in np.ndindex(structs[0].shape[:-1]):
                each = zip(arrays, self._is_mapped, strict=True)
                with usual_floats():
                    answer = function(*(array[lane] if mapped else array for array, mapped in each))
                if type(answer) is bytes:
                    number, row, value = read_fault(answer)
                    raise self._routine.error_factories[number](row, value)
            return results[:-1]

        return jax.pure_callback(run, structs, *arguments, *constants)


def _mappable(bind: Callable[[list[Any], list[Any]], list[Any]]) -> Callable[..., Any]:
    """Under `vmap`, every argument gains an axis, and no constant does."""
    function = jax.custom_batching.custom_vmap(bind)

    @function.def_vmap
    def over_axis(size: int, mapped: Any, arguments: list[Any], constants: list[Any]) -> Any:
        # A `cond` on a mapped condition repeats even its constants.
        single = [c[0] if has_axis else c for c, has_axis in zip(constants, mapped[1], strict=True)]
        results = over_lanes(function, size, mapped[0], arguments, single)
        return results, [True] * len(results)

    return function


def refuse_access() -> None:
    raise Unsupported(
        "to_jax() has moved these compiled envs into JAX's state, so the pool no longer reaches "
        "them. Set attributes before to_jax()."
    )
