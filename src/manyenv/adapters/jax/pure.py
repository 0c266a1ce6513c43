"""Compiled envs whose whole state is a JAX array. Each call is native code with no side effect."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.adapters.jax.native import helpers, programs
from manyenv.adapters.jax.native.plan import Plan
from manyenv.adapters.jax.native.routine import Routine, link
from manyenv.adapters.jax.outputs import Output, Outputs, Results, by_role
from manyenv.adapters.jax.seeds import Seeds
from manyenv.core.errors import Unsupported
from manyenv.pool.engine import Engine


class PureBackend:
    def __init__(self, engine: Engine, outputs: Outputs, use_ffi: bool) -> None:
        self._plan = Plan(engine)
        self._outputs = outputs
        self._use_ffi = use_ffi
        self.state_words = self._plan.state.words
        engine.watch(refuse_access, helpers.keep(self._plan.threads, engine))

    def init(self, seeds: Seeds, learns: bool = True) -> tuple[jax.Array, Results]:
        first = {"first_values": self._plan.first_values}
        arguments = {"seed_words": seeds.words, "seed_kinds": seeds.kinds}
        return self._call(programs.Program.init, arguments, self._outputs.reset, first)

    def reset(
        self, state: Any, mask: Any, seeds: Seeds, learns: bool = True
    ) -> tuple[jax.Array, Results]:
        arguments = {"state": state, "mask": mask, "seed_words": seeds.words}
        arguments["seed_kinds"] = seeds.kinds
        return self._call(programs.Program.reset, arguments, self._outputs.reset)

    def step(
        self, state: Any, actions: list[Any], mask: Any, mode: AutoresetMode
    ) -> tuple[jax.Array, Results]:
        same_step = mode is AutoresetMode.SAME_STEP
        write = programs.Program.step_and_reset if same_step else programs.Program.step
        arguments = {"state": state, "mask": mask, **_by_name(actions)}
        return self._call(write, arguments, self._outputs.step(same_step))

    def evaluation_step(
        self, state: Any, actions: list[Any], mask: Any, totals: Any
    ) -> tuple[jax.Array, Results]:
        arguments = {"state": state, "mask": mask, "totals": totals, **_by_name(actions)}
        return self._call(programs.Program.step, arguments, self._outputs.evaluation_step)

    def _call(
        self,
        write: Callable[[programs.Program], None],
        arguments: dict[str, Any],
        outputs: list[Output],
        constants: dict[str, np.ndarray] | None = None,
    ) -> tuple[jax.Array, Results]:
        plan = self._plan
        arguments = {name: value for name, value in arguments.items() if value is not None}
        constants = {"constants": plan.constants, **(constants or {})}
        results = [jax.ShapeDtypeStruct((self.state_words,), np.uint32)]
        results += [output.struct(plan.rows) for output in outputs]
        program = programs.Program(plan, arguments, constants, outputs, results)
        write(program)
        routine = link(program.finish(), plan.image, plan.threads)
        call = _Call(routine, results, plan.scratch.words, "state" in arguments)
        bind = _mappable(call.through_ffi if self._use_ffi else call.through_python)
        state, *arrays = bind(list(arguments.values()), list(constants.values()))
        return state, by_role(outputs, arrays)


def _by_name(actions: list[Any]) -> dict[str, Any]:
    return {f"actions_{i}": batch for i, batch in enumerate(actions)}


class _Call:
    """A routine takes its arguments with any leading axes, and runs once for each entry of them."""

    def __init__(
        self, routine: Routine, results: list[Any], scratch_words: int, has_state: bool
    ) -> None:
        self._routine = routine
        self._results = results
        self._scratch = jax.ShapeDtypeStruct((scratch_words,), np.uint32)
        self._has_state = has_state

    def _structs(self, arguments: list[Any]) -> list[Any]:
        # The first argument is the state, with one axis of its own, or the seeds, with two.
        lanes = arguments[0].shape[: -1 if self._has_state else -2]
        return [jax.ShapeDtypeStruct((*lanes, *s.shape), s.dtype) for s in self._results]

    def through_ffi(self, arguments: list[Any], constants: list[Any]) -> list[Any]:
        call = jax.ffi.ffi_call(
            self._routine.target(),
            [*self._structs(arguments), self._scratch],
            # XLA copies the state first if anything else still needs it.
            input_output_aliases={0: 0} if self._has_state else None,
        )
        return list(call(*arguments, *constants)[:-1])

    def through_python(self, arguments: list[Any], constants: list[Any]) -> list[Any]:
        structs = self._structs(arguments)

        def run(*given: Any) -> list[np.ndarray]:
            results = [np.empty(s.shape, s.dtype) for s in (*structs, self._scratch)]
            self._routine.run([np.ascontiguousarray(array) for array in given], results)
            return results[:-1]

        return jax.pure_callback(run, structs, *arguments, *constants)


def _mappable(bind: Callable[[list[Any], list[Any]], list[Any]]) -> Callable[..., Any]:
    """Under `vmap`, every argument gains an axis, and no constant does."""
    function = jax.custom_batching.custom_vmap(bind)

    @function.def_vmap
    def over_axis(size: int, mapped: Any, arguments: list[Any], constants: list[Any]) -> Any:
        whole = [
            argument if has_axis else jnp.broadcast_to(argument, (size, *argument.shape))
            for argument, has_axis in zip(arguments, mapped[0], strict=True)
        ]
        # A `cond` on a mapped condition repeats even its constants.
        single = [c[0] if has_axis else c for c, has_axis in zip(constants, mapped[1], strict=True)]
        results = function(whole, single)
        return results, [True] * len(results)

    return function


def refuse_access() -> None:
    raise Unsupported(
        "to_jax() has moved these compiled envs into JAX's state, so the pool no longer reaches "
        "them. Set attributes before to_jax()."
    )
