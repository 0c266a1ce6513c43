"""`Sim`: a pool as JAX functions."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
from gymnasium.vector import AutoresetMode

from manyenv.adapters.jax import evaluate, ffi, fork
from manyenv.adapters.jax.agents import AgentOutputs
from manyenv.adapters.jax.arguments import read_actions, read_env_ids, read_mask, read_state
from manyenv.adapters.jax.copied import CopiedBackend, can_copy
from manyenv.adapters.jax.host import HostBackend, await_programs
from manyenv.adapters.jax.options import Options, read_options
from manyenv.adapters.jax.outputs import Outputs, TimeStep
from manyenv.adapters.jax.pure import PureBackend
from manyenv.adapters.jax.seeds import Seeds, read_seeds
from manyenv.core.argument_checks import not_one_of
from manyenv.core.closing import Closing
from manyenv.core.errors import Unsupported
from manyenv.core.kernel import ExportsKernel
from manyenv.multi.flat import FlatPool
from manyenv.multi.pool import MultiPool, engine_under
from manyenv.pool.pool import Pool
from manyenv.rollouts.evaluation import by_agent

_MODES = (AutoresetMode.SAME_STEP, AutoresetMode.DISABLED)


class Sim(Closing):
    """A pool as JAX functions. Build one with `manyenv.to_jax`.

    Attributes:
        is_pure: Whether the state holds all there is to the envs, so that it can be used again,
            saved, and mapped over. If not, each state works once.
        autoreset_mode: SameStep or Disabled.
        num_envs, batch_size, single_observation_space, single_action_space: The pool's. Those of a
            multi-agent pool are Dicts by agent.
    """

    def __init__(
        self, envs: Pool | MultiPool, autoreset_mode: Any, info: Mapping[str, Any]
    ) -> None:
        if isinstance(envs, FlatPool):
            raise TypeError(
                "to_jax() takes a multi-agent pool by agent: leave out flatten(). For a shared "
                "policy, stack the agents' observations with jnp.stack"
            )
        self._engine = engine = engine_under(envs, "to_jax()")
        self.autoreset_mode = _read_mode(autoreset_mode)
        self._same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        self.num_envs, self.batch_size = envs.num_envs, envs.batch_size
        self.single_observation_space = engine.observation_layout.space
        self.single_action_space = engine.description.action.space
        agents = engine.description.agents
        self._outputs = AgentOutputs(engine, info, agents) if agents else Outputs(engine, info)
        if engine.owner == "to_jax()":
            await_programs()  # The mode must not change under those of an earlier sim.
        engine.claim("to_jax()", self.autoreset_mode)
        backend: type[HostBackend | PureBackend] = HostBackend
        if engine.is_plain and envs.batch_size == envs.num_envs:
            if isinstance(engine.source, ExportsKernel):
                backend = PureBackend
            elif can_copy(engine):
                backend = CopiedBackend
        self.is_pure = backend is not HostBackend
        self._backend = backend(engine, self._outputs, ffi.is_usable())
        # So that a call outside `jit` is one program too.
        self._init, self._reset = jax.jit(self._do_init), jax.jit(self._do_reset)
        self._step = jax.jit(self._do_step)
        self._send, self._recv = jax.jit(self._do_send), jax.jit(self._do_recv)

    def init(self, seed: Any, options: Mapping[str, Any] | None = None) -> tuple[jax.Array, Any]:
        """Start every row's episode, and return the state and the observations.

        An integer gives row i `seed + i`, and an array gives each row its own. Either may be
        traced. A key from `jax.random.key`, or a `SeedSequence`, gives independent streams.
        `options` is as in `reset`.
        """
        self._admit()
        return self._init(read_seeds(seed, self.num_envs), self._read_options(options))

    def step(self, state: Any, actions: Any, mask: Any = None) -> tuple[jax.Array, TimeStep]:
        """Step every row, or those in `mask`. The others rest, and are not `valid`."""
        if mask is not None:
            self._engine.require("rest", "step() with a mask")
        batches = read_actions(self._engine.description.action, actions, self.num_envs)
        return self._step(self._read_state(state), batches, read_mask(mask, self.num_envs))

    def reset(
        self, state: Any, mask: Any, seeds: Any = None, options: Mapping[str, Any] | None = None
    ) -> tuple[jax.Array, Any]:
        """Start new episodes in the rows of `mask`, or of all if it is None.

        `seeds` is as in `init`; without them, rows go on with their random streams. Each value
        in `options` is a number, or an array with an entry for each row, and may be traced. Returns
        the state and every row's observation.
        """
        if mask is not None:
            self._engine.require("masked_reset", "reset() with a mask")
        mask, seeds = read_mask(mask, self.num_envs), read_seeds(seeds, self.num_envs)
        return self._reset(self._read_state(state), mask, seeds, self._read_options(options))

    def send(self, state: Any, actions: Any, env_ids: Any = None) -> jax.Array:
        """Start one step of the rows `env_ids` (default: all), with one action for each."""
        self._require_first_ready("send()")
        rows = read_env_ids(env_ids, self.num_envs)
        batches = read_actions(self._engine.description.action, actions, len(rows))
        return self._send(self._read_state(state), batches, rows)

    def recv(self, state: Any) -> tuple[jax.Array, TimeStep]:
        """Wait for the first `batch_size` rows in flight, which `env_id` names."""
        self._require_first_ready("recv()")
        return self._recv(self._read_state(state))

    def evaluate(
        self,
        policy: Callable[..., Any],
        episodes: int,
        seed: Any = 0,
        *,
        state: Any = None,
        max_episode_steps: int | None = None,
    ) -> Any:
        """`manyenv.evaluate` for a JAX policy, as one program. It works inside `jit` too.

        `seed`, and the first `state` of a recurrent policy, may be traced. Unless the sim is pure,
        its earlier states are stale afterwards. From a multi-agent pool, the result is a dict with
        each agent's `Evaluation`.
        """
        for capability in ("masked_reset", "seed"):
            self._engine.require(capability, "evaluate()")
        self._admit()
        evaluator = evaluate.SimEvaluator(self._engine, self._backend, self._outputs, policy)
        result = evaluator.play(episodes, seed, state, max_episode_steps)
        return by_agent(result, self._engine.description.agents)

    def close(self) -> None:
        """Close the pool. It is safe to call twice."""
        self._engine.close()

    def __repr__(self) -> str:
        source = self._engine.source
        return (
            f"Sim({source.name}, {source.kind}, num_envs={self.num_envs}, "
            f"autoreset_mode={self.autoreset_mode.value!r}, is_pure={self.is_pure})"
        )

    def _do_init(self, seeds: Seeds, options: Options) -> tuple[jax.Array, Any]:
        state, results = self._backend.init(seeds, options=options)
        return state, self._outputs.observations(results)

    def _do_reset(
        self, state: Any, mask: Any, seeds: Seeds, options: Options
    ) -> tuple[jax.Array, Any]:
        state, results = self._backend.reset(state, mask, seeds, options=options)
        return state, self._outputs.observations(results)

    def _do_step(self, state: Any, actions: list[Any], mask: Any) -> tuple[jax.Array, TimeStep]:
        state, results = self._backend.step(state, actions, mask, self.autoreset_mode)
        return state, self._outputs.time_step(results, self._same_step)

    def _do_send(self, state: Any, actions: list[Any], env_ids: Any) -> jax.Array:
        assert isinstance(self._backend, HostBackend)
        return self._backend.send(state, actions, env_ids, self.autoreset_mode)

    def _do_recv(self, state: Any) -> tuple[jax.Array, TimeStep]:
        assert isinstance(self._backend, HostBackend)
        state, results = self._backend.recv(state, self.autoreset_mode)
        return state, self._outputs.time_step(results, self._same_step)

    def _admit(self) -> None:
        fork.refuse_in_child()
        if isinstance(self._backend, HostBackend):
            self._backend.note_caller()

    def _read_state(self, state: Any) -> Any:
        self._admit()
        return read_state(state, self._backend.state_words)

    def _read_options(self, options: Any) -> Options:
        backend = self._backend
        read = read_options(options, self.num_envs, backend.option_dtypes)
        if read.forms and isinstance(backend, CopiedBackend):
            # In one order, since `jit` sorts the keys of a dict that passes through it.
            pairs = sorted(zip(read.forms, read.arrays, strict=True), key=lambda pair: pair[0].name)
            read = Options(*zip(*pairs, strict=True))
            backend.admit_options(read)
        return read

    def _require_first_ready(self, what: str) -> None:
        if self.is_pure:
            raise Unsupported(
                f"{what} on compiled envs needs a pool made with a batch_size below its num_envs. "
                "With this one, use step()."
            )


def _read_mode(given: Any) -> AutoresetMode:
    for mode in _MODES:
        if given in (mode, mode.value):
            return mode
    raise not_one_of("autoreset_mode for to_jax()", given, [mode.value for mode in _MODES])
