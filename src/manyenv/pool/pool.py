"""`Pool`: Gymnasium's vector interface over an engine."""

from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from manyenv.core.batching import Info
from manyenv.core.errors import Unsupported
from manyenv.core.row_spaces import batched_space
from manyenv.core.shard import Assign, Call, declared_capabilities
from manyenv.pool.arguments import Options, Seed, read_env_ids
from manyenv.pool.async_calls import AsyncCalls
from manyenv.pool.capabilities import lacking
from manyenv.pool.engine import Engine
from manyenv.pool.env_proxy import EnvProxy
from manyenv.pool.resets import set_reset_options
from manyenv.pool.results import Step
from manyenv.pool.shard_access import env_objects, explain
from manyenv.pool.snapshots.capture import Snapshots
from manyenv.pool.snapshots.snapshot import Snapshot


class _NoEnvs(Unsupported, AttributeError):
    """Programs ask `hasattr(envs, "envs")` to learn whether a vector env has single ones."""


class Pool(AsyncCalls, VectorEnv):
    """Many envs behind one `gymnasium.vector.VectorEnv`. Build one with `manyenv.make`.

    A call that arrives while another is running, from a signal handler or a second thread, raises
    `RuntimeError`. `close` alone is always safe.

    Attributes:
        backend: Where the envs run: "inline", "threads", "processes" or "ray".
        num_workers: The most threads or processes that step envs at once.
        batch_size: How many rows `recv` returns.
        capabilities: What the envs can do, in the words of `make(require=...)`. For Python
            and batched envs, the first read tries snapshots out, which starts a process.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._snapshots = Snapshots(engine)
        self.num_envs = engine.num_envs
        self.single_observation_space = engine.observation_layout.of_row(0).space
        self.single_action_space = engine.description.action.of_row(0).space
        self.metadata = engine.metadata
        self.render_mode = engine.description.render_mode
        self.backend = engine.backend
        self.num_workers = engine.num_workers
        self.batch_size = engine.batch_size

    @cached_property
    def capabilities(self) -> frozenset[str]:
        unsavable = self._engine.snapshot_obstacle("reading capabilities")
        return self._engine.capabilities - ({"snapshot"} if unsavable else set())

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self._engine.autoreset_mode

    @property
    def closed(self) -> bool:
        return self._engine.closed

    @closed.setter
    def closed(self, closed: bool) -> None:
        """Gymnasium's `close` sets it, after `close_extras` has closed the engine."""

    # Built on first use: for a million envs, or for Text, the batched spaces are large.
    @cached_property
    def observation_space(self) -> spaces.Space:  # type: ignore[override]
        layout = self._engine.observation_layout
        return batched_space(layout, self.single_observation_space, self.num_envs)

    @cached_property
    def action_space(self) -> spaces.Space:  # type: ignore[override]
        layout = self._engine.description.action
        return batched_space(layout, self.single_action_space, self.num_envs)

    @cached_property
    def reward_space(self) -> spaces.Space:
        """Env 0's, as in MO-Gymnasium. Only a pool with vector rewards has one."""
        description = self._engine.description
        if not description.has_vector_rewards:
            raise AttributeError("the pool has no reward_space, as each reward is one number")
        with suppress(Unsupported, AttributeError):
            return self.get_attr("reward_space", [0])[0]
        return spaces.Box(-np.inf, np.inf, description.reward_shape, np.float64)

    @property
    def envs(self) -> list[Any]:
        """Each row's env. Where that is no Python object in this process, a proxy stands for it.

        A proxy reads copies of attributes, sets attributes and calls methods.
        """
        engine = self._engine
        if "call" not in engine.capabilities:
            raise _NoEnvs(str(lacking(engine.source, "call", "envs.envs")))
        if len(own := env_objects(engine)) == self.num_envs:
            return own
        return [EnvProxy(self, engine, row) for row in range(self.num_envs)]

    def reset(
        self, *, seed: Seed = None, options: Options = None, mask: Any = None
    ) -> tuple[Any, Info]:
        """Start new episodes, and return every row's observation.

        Args:
            seed: An int gives row i `seed + i`; a list gives each row its own, or None to leave
                it unseeded; a `SeedSequence` gives independent streams.
            options: Passed to each env that resets. A `PerEnv` gives each row its own.
                `options["reset_mask"]` is `mask`.
            mask: Booleans that choose the rows to reset. The others keep their observation.
                Without one, rows in flight are dropped.
        """
        results = self._engine.reset(seed=seed, options=options, mask=mask)
        self._pending = None  # Only now, since a reset that is refused drops no row in flight.
        return results

    def set_reset_options(self, options: Options, env_ids: Any = None) -> None:
        """Give options to every later automatic reset of the rows `env_ids` (default: all).

        A `PerEnv` has an entry for each of those rows, and None clears their options. A call of
        `reset` still passes only the options that it is given.
        """
        set_reset_options(self._engine, options, env_ids)

    def step(self, actions: Any, mask: Any = None) -> Step:
        """Step every row, or those in `mask`, and return Gymnasium's five values for all rows.

        Rows outside the mask rest: same observation, reward 0, flags false. `info["valid"]` is
        false for them, and for a row that only resets under NextStep.
        """
        return self._engine.step(actions, mask)

    def async_reset(self, seed: Seed = None, *, options: Options = None, mask: Any = None) -> None:
        """Start what `reset` does, with the same arguments. The rows come back through `recv`."""
        self._engine.async_reset(seed, options=options, mask=mask)
        self._pending = None

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start one step of the rows `env_ids` (default: all), with one action for each."""
        self._engine.send(actions, env_ids)

    def recv(self) -> Step:
        """Wait for the first `batch_size` rows in flight, or for all of them if they are fewer.

        Returns Gymnasium's five values for those rows, which `info["env_id"]` names.
        """
        return self._engine.recv()

    def call(self, name: str, /, *args: Any, env_ids: Any = None, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each env in `env_ids` (default: all), or read it if not callable."""
        rows = read_env_ids(env_ids, self.num_envs).tolist()
        if name != "render":
            self._engine.require("call", f"reaching each env's {name!r}")
        return tuple(self._engine.access(f"reaching {name!r}", Call(rows, name, args, kwargs)))

    def get_attr(self, name: str, env_ids: Any = None) -> tuple[Any, ...]:
        """Read an attribute of each env in `env_ids` (default: all).

        As in Gymnasium, one that is callable is called.
        """
        return self.call(name, env_ids=env_ids)

    def set_attr(self, name: str, values: Any, env_ids: Any = None) -> None:
        """Set an attribute of each env in `env_ids` (default: all).

        A list or tuple of `values` gives one to each env, as does an array with a leading axis
        of envs for a `CompiledEnv` or a MuJoCo id. Anything else goes to all of them.
        """
        rows = read_env_ids(env_ids, self.num_envs).tolist()
        self._engine.require("call", f"setting each env's {name!r}")
        if isinstance(values, np.ndarray) and rows and self._engine.source.traits.fixed_shapes:
            with suppress(AttributeError):  # The envs have their own words for a wrong name.
                (now,) = self.call("get_wrapper_attr", name, env_ids=rows[:1])
                if isinstance(now, int | float | np.generic | np.ndarray):
                    values = list(values) if values.ndim == np.ndim(now) + 1 else values
        if not isinstance(values, list | tuple):
            values = [values] * len(rows)
        if len(values) != len(rows):
            raise ValueError(
                f"set_attr() got a list of {len(values)} values for {len(rows)} envs; "
                "to give each env a list, pass a list of lists"
            )
        self._engine.access("set_attr()", Assign(rows, name, list(values)))

    def render(self, env_ids: Any = None) -> tuple[Any, ...]:
        """One frame from each env in `env_ids` (default: all). No other env renders."""
        return self.call("render", env_ids=env_ids)

    def snapshot(self, env_ids: Any = None) -> Snapshot:
        """Everything that decides the future of the rows `env_ids` (default: all)."""
        return self._snapshots.take(env_ids, self.spec is not None)

    def restore(self, snapshot: Snapshot, env_ids: Any = None) -> Any:
        """Put a snapshot's rows into the rows `env_ids`, and return every row's observation.

        A snapshot of one row is copied onto each of them. If it is refused, nothing changes.
        """
        return self._snapshots.restore(snapshot, env_ids, self.spec is not None)

    def explain(self) -> str:
        """The path taken, what calls back into Python, and why nothing faster was used."""
        return explain(self, self._engine)

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        """A copy of each env's generator."""
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    def close_extras(self, **kwargs: Any) -> None:
        self._engine.close()
        self._snapshots = Snapshots(self._engine)  # The old one looks into the buffers.

    def __del__(self) -> None:
        """Older Gymnasium would close here, though an adapter may still hold the engine."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._engine)


def engine_of(envs: Any, user: str, owns: bool = True) -> Engine:
    """The engine of a caller's pool. `user`, such as "to_sb3()", is named in errors.

    One that `owns` the pool is going to `claim` it, so it is refused here if another has.
    """
    if not isinstance(envs, Pool):
        hint = " Leave out the vector wrappers." if isinstance(envs, VectorWrapper) else ""
        raise TypeError(f"{user} takes a pool from manyenv.make, got {envs!r:.80}.{hint}")
    engine = envs._engine  # noqa: SLF001
    engine.require_open(user)
    if owns:
        engine.require_unowned(user)
    return engine


@declared_capabilities.register
def _(envs: Pool) -> frozenset[str]:
    return envs._engine.capabilities  # noqa: SLF001
