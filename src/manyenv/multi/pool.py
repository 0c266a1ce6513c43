"""`MultiPool`: PettingZoo's five dicts, each value batched."""

import weakref
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from manyenv.core.agents import Agent, ByAgent
from manyenv.core.batching import Info
from manyenv.core.closing import Closing
from manyenv.core.errors import Unsupported
from manyenv.core.layout import Layout
from manyenv.core.shard import declared_capabilities
from manyenv.core.values import batch_values
from manyenv.multi import version_1
from manyenv.multi.flat import FlatPool
from manyenv.multi.interleave import Interleaver, MultiStep
from manyenv.pool.arguments import Options, Seed
from manyenv.pool.engine import Engine
from manyenv.pool.pool import Pool, engine_of
from manyenv.pool.shard_access import explain
from manyenv.pool.snapshots.snapshot import Snapshot


class MultiPool(Closing):
    """Many PettingZoo envs. Build one with `manyenv.make_multi`.

    Each result is a dict by agent, with a batch for each: `observations[agent][env]`. So are these
    masks in the info:

    - `present`: the agent is in the env, or leaves it in this very step.
    - `active`: it must act next.
    - `valid`: this result is the outcome of an action that it took.

    Seeds, masks and `env_ids` are by env, and mean what they do for a `Pool`. As there, a call
    that arrives while another is running raises `RuntimeError`.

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

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._engine = engine = engine_of(pool, "make_multi()")
        assert engine.description.agents is not None
        self._agents = agents = engine.description.agents
        self.possible_agents = list(agents.ids)
        self.turn_based = agents.turn_based
        self.single_observation_spaces = _by_agent(engine.observation_layout)
        self.single_action_spaces = _by_agent(agents.action)
        self.single_state_space = agents.state_space
        self.num_envs, self.batch_size = pool.num_envs, pool.batch_size
        self.backend, self.num_workers = pool.backend, pool.num_workers
        self.metadata, self.render_mode = pool.metadata, pool.render_mode
        self._flats: weakref.WeakSet[FlatPool] = weakref.WeakSet()

    @property
    def capabilities(self) -> frozenset[str]:
        return self._pool.capabilities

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
        self, *, seed: Seed = None, options: Options = None, mask: Any = None
    ) -> tuple[ByAgent, Info]:
        """Start new episodes in every env, or those in `mask`, and return all observations."""
        return self._engine.reset(seed=seed, options=options, mask=mask)

    def set_reset_options(self, options: Options, env_ids: Any = None) -> None:
        """Give options to every later automatic reset of the envs `env_ids` (default: all)."""
        self._pool.set_reset_options(options, env_ids)

    def step(self, actions: Any, mask: Any = None) -> MultiStep:
        """Step every env, or those in `mask`, with `actions`: a batch for each agent.

        The actions of agents that are not active are ignored.
        """
        results: Any = self._engine.step(actions, mask)
        return results

    def async_reset(self, seed: Seed = None, *, options: Options = None, mask: Any = None) -> None:
        """Start what `reset` does, without waiting. The envs come back through `recv`."""
        self._engine.async_reset(seed, options=options, mask=mask)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start one step of the envs `env_ids` (default: all). Each batch has a row for each."""
        self._engine.send(actions, env_ids)

    def recv(self) -> MultiStep:
        """The five dicts for the first `batch_size` envs to finish: those in `info["env_id"]`."""
        results: Any = self._engine.recv()
        return results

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
        return self._pool.restore(version_1.upgrade(snapshot, self._engine), env_ids)

    def explain(self) -> str:
        """As `Pool.explain`."""
        return explain(self, self._engine)

    def flatten(self) -> FlatPool:
        """The same envs as a `VectorEnv` of agents, whose row `env * agents + agent` is one."""
        self._engine.require_open("flatten()")
        shown = self.single_observation_spaces.items()
        observations = [Layout(space, f"observation[{agent!r}]") for agent, space in shown]
        for first, *others in (observations, self._agents.actions):
            for other in others:
                if not first.matches(other):
                    raise Unsupported(
                        f"flatten() needs the same spaces for every agent: {first.name} is "
                        f"{first.space}, and {other.name} is {other.space}. Pad them in wrappers="
                    )
        self._flats.add(flat := FlatPool(self, Interleaver(self._agents)))
        return flat

    def close(self) -> None:
        """Close the envs. It is safe to call twice."""
        self._pool.close()

    def __repr__(self) -> str:
        kind = "turn-based" if self.turn_based else "parallel"
        return f"Multi{self._pool!r}"[:-1] + f", {len(self.possible_agents)} {kind} agents)"


def engine_under(envs: Any, user: str, owns: bool = True) -> Engine:
    """`engine_of`, for a `user` that takes multi-agent pools too, flattened or not."""
    envs = envs.multi if isinstance(envs, FlatPool) else envs
    return engine_of(envs._pool if isinstance(envs, MultiPool) else envs, user, owns)  # noqa: SLF001


def refresh_spaces(envs: Pool | MultiPool | FlatPool, observations: Layout) -> None:
    """After a stage has changed the layout of the observations: in every view of these envs."""
    envs = envs.multi if isinstance(envs, FlatPool) else envs
    if isinstance(envs, MultiPool):
        envs.single_observation_spaces = each = _by_agent(observations)
        vars(envs).pop("observation_spaces", None)
        views: Any = [(flat, each[envs.possible_agents[0]]) for flat in envs._flats]  # noqa: SLF001
    else:
        views = [(envs, observations.space)]
    for view, space in views:
        view.single_observation_space = space
        vars(view).pop("observation_space", None)


def _by_agent(layout: Layout) -> dict[Agent, spaces.Space]:
    assert isinstance(layout.space, spaces.Dict)
    return dict(layout.space.items())


@declared_capabilities.register
def _(envs: FlatPool) -> frozenset[str]:
    return engine_under(envs, "make()", owns=False).capabilities
