"""`MultiPool`: PettingZoo's five dicts, each value batched."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from manyenv.core.agents import Agent, ByAgent
from manyenv.core.closing import Closing
from manyenv.core.errors import Unsupported
from manyenv.core.layout import Layout
from manyenv.core.values import batch_values
from manyenv.multi.actions import ActionSieve
from manyenv.multi.records import Records
from manyenv.multi.results import MultiStep, Results
from manyenv.multi.roster import ACTIVE, roster_in
from manyenv.pool.arguments import Seed, read_env_ids, read_mask
from manyenv.pool.infos import Info
from manyenv.pool.pool import Pool, engine_of
from manyenv.pool.snapshots.snapshot import Snapshot

if TYPE_CHECKING:
    from manyenv.multi.flat import FlatPool


class MultiPool(Closing):
    """Many PettingZoo envs. Build one with `manyenv.make_multi`.

    Each result is a dict by agent, with a batch for each: `observations[agent][env]`. So are these
    masks in the info:

    - `present`: the agent is in the env, or leaves it in this very step.
    - `active`: it must act next.
    - `valid`: this result is the outcome of an action that it took.

    Seeds, masks and `env_ids` are by env, and mean what they do for a `Pool`.

    Attributes:
        possible_agents: Every agent that may ever be in an env.
        turn_based: Whether the envs are AEC envs, in which one agent acts at a time.
        single_observation_spaces: By agent, for one env.
        single_action_spaces: By agent, for one env.
        single_state_space: One env's `state_space`, or None.
        observation_spaces, action_spaces: By agent, for a batch.
        num_envs, batch_size, backend, num_workers, capabilities: As in a `Pool`.
        autoreset_mode, metadata, render_mode, closed: Likewise.
    """

    def __init__(self, pool: Pool, copy: bool) -> None:
        self._pool = pool
        self._engine = engine_of(pool, "make_multi()", owns=False)
        self._roster = roster = roster_in(pool.single_observation_space)
        self.possible_agents = list(roster.agents)
        self.turn_based = roster.turn_based
        self.single_observation_spaces = self._by_agent([p.layout for p in roster.observations])
        self.single_action_spaces = self._by_agent(roster.actions)
        self.single_state_space = roster.state_space
        self.num_envs, self.batch_size = pool.num_envs, pool.batch_size
        self.backend, self.num_workers = pool.backend, pool.num_workers
        self.metadata, self.render_mode = pool.metadata, pool.render_mode
        self.capabilities = pool.capabilities
        self._everyone = np.arange(self.num_envs)
        self._sieve = ActionSieve(roster)
        self._results = Results(roster, copy)

    def _by_agent(self, layouts: list[Layout]) -> dict[Agent, spaces.Space]:
        return {a: layout.space for a, layout in zip(self._roster.agents, layouts, strict=True)}

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self._pool.autoreset_mode

    @property
    def closed(self) -> bool:
        return self._pool.closed

    @cached_property
    def observation_spaces(self) -> dict[Agent, spaces.Space]:
        return {a: batch_space(s, self.num_envs) for a, s in self.single_observation_spaces.items()}

    @cached_property
    def action_spaces(self) -> dict[Agent, spaces.Space]:
        return {a: batch_space(s, self.num_envs) for a, s in self.single_action_spaces.items()}

    def observation_space(self, agent: Agent) -> spaces.Space:
        """The space of `observations[agent]`, which is a batch."""
        return self.observation_spaces[agent]

    def action_space(self, agent: Agent) -> spaces.Space:
        """The space of `actions[agent]`, which is a batch."""
        return self.action_spaces[agent]

    def single_observation_space(self, agent: Agent) -> spaces.Space:
        """The space of one env's observation for `agent`."""
        return self.single_observation_spaces[agent]

    def single_action_space(self, agent: Agent) -> spaces.Space:
        """The space of one env's action for `agent`."""
        return self.single_action_spaces[agent]

    def reset(
        self, *, seed: Seed = None, options: dict[str, Any] | None = None, mask: Any = None
    ) -> tuple[ByAgent, Info]:
        """Start new episodes in every env, or those in `mask`, and return all observations."""
        observations, info = self._pool.reset(seed=seed, options=options, mask=mask)
        return self._results.of_reset(observations, info, self._engine.episodes.waiting)

    def step(self, actions: Any, mask: Any = None) -> MultiStep:
        """Step every env, or those in `mask`, with `actions`: a batch for each agent.

        The actions of agents that are not active are ignored.
        """
        self._engine.require_idle("step()")
        active = self._active()
        if mask is not None:
            mask = read_mask(mask, self.num_envs)
            active &= mask[:, None]
        step = self._pool.step(self._sieve.sift(actions, active, self._everyone), mask)
        return self._results.of_step(step, self._engine.episodes.waiting, self._same_step)

    def async_reset(
        self, seed: Seed = None, *, options: dict[str, Any] | None = None, mask: Any = None
    ) -> None:
        """Start what `reset` does, without waiting. The envs come back through `recv`."""
        self._pool.async_reset(seed, options=options, mask=mask)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start one step of the envs `env_ids` (default: all). Each batch has a row for each."""
        rows = read_env_ids(env_ids, self.num_envs)
        self._engine.require_idle("send()", rows)
        self._pool.send(self._sieve.sift(actions, self._active()[rows], rows), rows)

    def recv(self) -> MultiStep:
        """The five dicts for the first `batch_size` envs to finish: those in `info["env_id"]`."""
        step = self._pool.recv()
        return self._results.of_step(
            step, self._engine.episodes.waiting[step[4]["env_id"]], self._same_step
        )

    def state(self, env_ids: Any = None) -> Any:
        """The `state()` of each env, as a batch. It asks the envs; `info["state"]` need not."""
        states = self._pool.call("state", env_ids=env_ids)
        if self.single_state_space is not None:
            return batch_values(self.single_state_space, states)
        alike = all(type(s) is np.ndarray and s.shape == states[0].shape for s in states)
        return np.stack(states) if states and alike else states

    def call(self, name: str, /, *args: Any, env_ids: Any = None, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each env in `env_ids` (default: all), or read it if not callable."""
        return self._pool.call(name, *args, env_ids=env_ids, **kwargs)

    def get_attr(self, name: str, env_ids: Any = None) -> tuple[Any, ...]:
        """Read an attribute of each env in `env_ids` (default: all). A callable one is called."""
        return self._pool.get_attr(name, env_ids)

    def set_attr(self, name: str, values: Any, env_ids: Any = None) -> None:
        """As `Pool.set_attr`, on the outermost wrapper that has `name`, or else the env itself."""
        self._pool.set_attr(name, values, env_ids)

    def render(self, env_ids: Any = None) -> tuple[Any, ...]:
        """One frame from each env in `env_ids` (default: all)."""
        return self._pool.render(env_ids)

    def snapshot(self, env_ids: Any = None) -> Snapshot:
        """Everything that decides the future of the envs `env_ids` (default: all)."""
        return self._pool.snapshot(env_ids)

    def restore(self, snapshot: Snapshot, env_ids: Any = None) -> ByAgent:
        """Put a snapshot's envs into the envs `env_ids`, and return all observations."""
        observations = self._pool.restore(snapshot, env_ids)
        return self._results.observations(Records(self._roster, observations))

    def flatten(self) -> "FlatPool":
        """The same envs as a `VectorEnv` of agents, whose row `env * agents + agent` is one."""
        from manyenv.multi.flat import FlatPool

        self._engine.require_open()
        roster = self._roster
        for first, *others in ([part.layout for part in roster.observations], roster.actions):
            for other in others:
                if not first.matches(other):
                    raise Unsupported(
                        f"flatten() needs the same spaces for every agent: {first.name} is "
                        f"{first.space}, and {other.name} is {other.space}. Pad them in wrappers="
                    )
        return FlatPool(self)

    def close(self) -> None:
        """Close the envs. It is safe to call twice."""
        self._pool.close()

    def __repr__(self) -> str:
        kind = "turn-based" if self.turn_based else "parallel"
        return f"Multi{self._pool!r}"[:-1] + f", {len(self.possible_agents)} {kind} agents)"

    @property
    def _same_step(self) -> bool:
        return self._pool.autoreset_mode is AutoresetMode.SAME_STEP

    def _active(self) -> np.ndarray:
        """Read from the buffer, which stays right through a restore or a change of mode."""
        fields = self._engine.buffers.observations[0].view(self._roster.dtype)[:, 0]
        return fields["marks"][:, ACTIVE] & ~self._engine.episodes.waiting[:, None]
