"""`MultiPool.flatten()`: a `VectorEnv` whose rows are agents."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from manyenv.core.batching import Info
from manyenv.core.closing import Closing
from manyenv.multi.interleave import Interleaver, rows_of
from manyenv.pool.arguments import Options, Seed, read_env_ids, read_mask
from manyenv.pool.results import Step
from manyenv.pool.snapshots.snapshot import Snapshot


class FlatPool(Closing, VectorEnv):
    """Row `env * agents + agent`, for a policy that all agents share.

    A row has a transition only where `info["valid"]`, and an agent only where `info["present"]`.
    Agents cannot move without the rest of their env, so a mask or `env_ids` must take whole envs.

    Attributes:
        multi: The `MultiPool`, which is the same envs.
        num_envs, batch_size: Counted in rows, not in envs.
        possible_agents: Each env's agents, in the order of their rows.
        turn_based: Whether one agent acts at a time.
    """

    def __init__(self, multi: Any, interleaver: Interleaver) -> None:
        self.multi = multi
        self.possible_agents = agents = list(multi.possible_agents)
        self.turn_based = multi.turn_based
        self.num_envs = multi.num_envs * len(agents)
        self.batch_size = multi.batch_size * len(agents)
        self.single_observation_space = multi.single_observation_spaces[agents[0]]
        self.single_action_space = multi.single_action_spaces[agents[0]]
        self.metadata, self.render_mode = multi.metadata, multi.render_mode
        self._count = len(agents)
        self._rows = interleaver

    @property
    def capabilities(self) -> frozenset[str]:
        return self.multi.capabilities

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self.multi.autoreset_mode

    @property
    def closed(self) -> bool:
        return self.multi.closed

    @closed.setter
    def closed(self, _: bool) -> None:
        """Gymnasium's `close` sets it, but only the envs themselves can say."""

    @cached_property
    def observation_space(self) -> spaces.Space:  # type: ignore[override]
        return batch_space(self.single_observation_space, self.num_envs)

    @cached_property
    def action_space(self) -> spaces.Space:  # type: ignore[override]
        return batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: Seed = None, options: Options = None, mask: Any = None
    ) -> tuple[Any, Info]:
        """Seeds and options are by env: a list or a `PerEnv` has an entry for each env."""
        options, mask = self._read_reset(options, mask)
        observations, info = self.multi.reset(seed=seed, options=options, mask=mask)
        return self._rows.observations(observations), self._rows.infos(info)

    def set_reset_options(self, options: Options, env_ids: Any = None) -> None:
        """`env_ids` are the rows of whole envs, and a `PerEnv` has an entry for each env."""
        self.multi.set_reset_options(options, self._whole_envs(env_ids))

    def step(self, actions: Any, mask: Any = None) -> Step:
        """Actions of the rows that are not active are ignored."""
        actions = self._rows.actions(actions, self.num_envs)
        return self._rows.step(self.multi.step(actions, self._env_mask(mask)))

    def async_reset(self, seed: Seed = None, *, options: Options = None, mask: Any = None) -> None:
        """Start what `reset` does, without waiting. The rows come back through `recv`."""
        options, mask = self._read_reset(options, mask)
        self.multi.async_reset(seed, options=options, mask=mask)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """`env_ids` are rows, as `recv` gives them: each env's together and in order."""
        envs = self._whole_envs(env_ids)
        self.multi.send(self._rows.actions(actions, len(envs) * self._count), envs)

    def recv(self) -> Step:
        """The five values for the first envs to finish, whose rows `info["env_id"]` names."""
        return self._rows.step(self.multi.recv())

    def call(self, name: str, /, *args: Any, env_ids: Any = None, **kwargs: Any) -> tuple[Any, ...]:
        """Each env is called once, and each of its rows in `env_ids` gets the result."""
        owners = (read_env_ids(env_ids, self.num_envs) // self._count).tolist()
        envs = list(dict.fromkeys(owners))
        results = dict(zip(envs, self.multi.call(name, *args, env_ids=envs, **kwargs), strict=True))
        return tuple(results[env] for env in owners)

    def get_attr(self, name: str, env_ids: Any = None) -> tuple[Any, ...]:
        """As `call` with no arguments."""
        return self.call(name, env_ids=env_ids)

    def set_attr(self, name: str, values: Any, env_ids: Any = None) -> None:
        """A list or tuple gives one value for each row. The rows of one env must agree."""
        owners = (read_env_ids(env_ids, self.num_envs) // self._count).tolist()
        if not isinstance(values, list | tuple):
            values = [values] * len(owners)
        if len(values) != len(owners):
            raise ValueError(f"set_attr() got {len(values)} values for {len(owners)} rows")
        chosen: dict[int, Any] = {}
        for env, value in zip(owners, values, strict=True):
            if not _same(chosen.setdefault(env, value), value):
                raise ValueError(f"set_attr() got different values for the agents of env {env}")
        self.multi.set_attr(name, list(chosen.values()), list(chosen))

    def render(self, env_ids: Any = None) -> tuple[Any, ...]:
        """For each row in `env_ids` (default: all), a frame of its env."""
        return self.call("render", env_ids=env_ids)

    def snapshot(self, env_ids: Any = None) -> Snapshot:
        """It has one row for each env, and fits the pool by agent too."""
        return self.multi.snapshot(self._whole_envs(env_ids))

    def restore(self, snapshot: Snapshot, env_ids: Any = None) -> Any:
        """Put a snapshot's envs into those of the rows `env_ids`, and return all observations."""
        return self._rows.observations(self.multi.restore(snapshot, self._whole_envs(env_ids)))

    def explain(self) -> str:
        """As `Pool.explain`."""
        return str(self.multi.explain())

    def close(self, **kwargs: Any) -> None:
        """Close the envs, for the pool by agent too."""
        self.multi.close()

    def __del__(self) -> None:
        """Gymnasium's would close the envs, which the pool by agent may still be using."""

    def __repr__(self) -> str:
        return f"{self.multi!r}.flatten()"

    def _read_reset(self, options: Any, mask: Any) -> tuple[Any, np.ndarray | None]:
        if isinstance(options, dict) and "reset_mask" in options:
            options = {**options, "reset_mask": self._env_mask(options["reset_mask"])}
        return options, self._env_mask(mask)

    def _env_mask(self, mask: Any) -> np.ndarray | None:
        if mask is None:
            return None
        table = read_mask(mask, self.num_envs).reshape(-1, self._count)
        if (split := table.any(axis=1) & ~table.all(axis=1)).any():
            raise ValueError(
                f"the mask takes only some agents of env {split.argmax()}, and they reset and step "
                "together. info['episode_over'] marks the rows of the envs that have ended"
            )
        return table[:, 0]

    def _whole_envs(self, env_ids: Any) -> np.ndarray:
        rows = read_env_ids(env_ids, self.num_envs)
        envs = rows[:: self._count] // self._count
        if not np.array_equal(rows, rows_of(envs, self._count)):
            raise ValueError(
                f"env_ids must list all {self._count} rows of each env, together and in order; "
                f"got {rows.tolist()!r:.80}"
            )
        return envs


def _same(one: Any, other: Any) -> bool:
    if one is other:
        return True
    try:
        return bool(one == other)
    except ValueError:
        return np.array_equal(one, other)
