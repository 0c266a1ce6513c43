"""`Poller`: knows what each env waits for, and refuses whatever else it is sent."""

import numbers
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.adapters.poll.readers import ByEnv, Polled, PolledEnv, RowReader
from manyenv.adapters.poll.rows import AsyncRows, LockstepRows, Options
from manyenv.core.agents import Agent, ByAgent
from manyenv.core.buffers import join_seed
from manyenv.core.closing import Closing
from manyenv.core.copies import own_copy
from manyenv.core.errors import EnvError
from manyenv.core.guard import Guard, guarded
from manyenv.core.shard import Call
from manyenv.core.values import SpaceMismatch
from manyenv.pool.arguments import Seed, read_env_ids, read_seeds
from manyenv.pool.engine import Engine
from manyenv.pool.shard_access import env_objects


class Poller(Closing):
    """Many agents in many envs, each env at its own pace. Build one with `manyenv.to_poll`.

    A call that arrives while another is running, from a signal handler or a second thread, raises
    `RuntimeError`. `close` alone is always safe.
    """

    def __init__(self, engine: Engine, reader: RowReader, seed: Seed) -> None:
        self._engine, self._reader = engine, reader
        self._guard = Guard()
        self._envs = range(self._engine.num_envs)
        engine.require("masked_reset", "to_poll()")
        read_seeds(seed, len(self._envs))
        engine.claim("to_poll()", AutoresetMode.DISABLED)
        free = "first_ready" in self._engine.capabilities
        self._rows = AsyncRows(engine, reader) if free else LockstepRows(engine)
        # An env is in one of these four. Only after `try_reset` is it both ready and waiting.
        self._moving: dict[int, bool] = {}  # True if it is being reset.
        self._ready: dict[int, PolledEnv | EnvError] = {}
        self._waiting: dict[int, dict[Agent, None]] = {}  # Ordered sets.
        self._stopped: dict[int, str] = {}  # Why it needs a reset.
        # The actions of envs that wait for more.
        self._given: ByEnv = {}
        # Waiting envs in which no agent is to act.
        self._unattended: set[int] = set()
        self._reset(list(self._envs), seed, None)

    @guarded
    def poll(self, timeout: float | None = None) -> Polled:
        """Wait up to `timeout` seconds for an env to be ready, and return all that are.

        Returns:
            Observations, rewards, terminateds, truncateds, infos and off-policy actions, each as
            `{env_id: {agent_id: value}}`. They are empty at the deadline, and at once if no env
            can become ready.
        """
        self._require_open()
        _check_timeout(timeout)
        if self._unattended:
            self._step({env: {} for env in self._unattended - self._ready.keys()})
        if self._moving:
            self._receive(0 if self._ready else timeout)
        self._raise_failure(self._ready)
        ready, self._ready = self._ready, {}
        polled: Polled = {}, {}, {}, {}, {}, {}
        observations, rewards, terminateds, truncateds, infos, _ = polled
        one: Any
        for env, one in ready.items():
            observations[env], rewards[env], terminateds[env], truncateds[env], infos[env], _ = one
            self._await_actions(env, one)
        return polled

    @guarded
    def send_actions(self, actions: Mapping[int, Mapping[Any, Any]]) -> None:
        """Take `{env_id: {agent_id: action}}`. An env steps once each waiting agent has acted.

        Raises:
            ValueError: An action is not awaited, or does not fit. No env has taken any.
        """
        self._require_open()
        if not isinstance(actions, Mapping):
            raise ValueError(f"expected {{env_id: {{agent_id: action}}}}, got {actions!r:.80}")
        checked = [self._check(env, of_env) for env, of_env in actions.items()]
        complete = {}
        for env, given in checked:
            if env in self._given:
                self._given[env].update(given)
                given = self._given[env]
            if env in self._waiting and len(given) == len(self._waiting[env]):
                complete[env] = given
            elif given:
                self._given[env] = given
                self._ready.pop(env, None)
        self._step(complete)

    @guarded
    def try_reset(
        self, env_id: Any = None, *, seed: Seed = None, options: Options = None
    ) -> tuple[ByEnv, ByEnv]:
        """Start a new episode in one env, a list of envs or all, and wait for those alone.

        Whatever an old episode has not delivered is dropped. The k-th env gets `seed + k`,
        and each gets `options`.

        Returns:
            The first observations and infos, each as `{env_id: {agent_id: value}}`. The next
            `poll` has them too, for each env that has been sent no action by then.
        """
        self._require_open()
        envs: list[int] = read_env_ids(env_id, len(self._envs)).tolist()
        if options is not None and (not isinstance(options, dict) or "reset_mask" in options):
            raise ValueError(f"options must be a dict without 'reset_mask', got {options!r:.80}")
        if not envs:
            return {}, {}
        seeds = None if seed is None else self._spread(seed, envs)
        for env in self._rows.withdraw(envs):
            del self._moving[env]
        self._await(envs)
        self._reset(envs, seeds, options)
        self._await(envs)
        results: Any = {env: self._ready[env] for env in envs}
        failures = {env: result for env, result in results.items() if isinstance(result, EnvError)}
        self._raise_failure(failures)
        for env in envs:
            self._await_actions(env, results[env])
        return (
            {env: own_copy(results[env].observations) for env in envs},
            {env: own_copy(results[env].infos) for env in envs},
        )

    @guarded
    def try_render(self, env_id: int | None = None) -> Any:
        """What one env, by default the first, renders after any step that it has begun."""
        self._require_open()
        request = Call([self._read_id(0 if env_id is None else env_id)], "render", (), {})
        return self._engine.access("render()", request)[0]

    @guarded
    def get_sub_environments(self) -> list[Any]:
        """The env objects themselves, or an empty list if there are none in this process."""
        self._require_open()
        return env_objects(self._engine)

    def close(self) -> None:
        """Close the envs. It is safe to call twice."""
        self._engine.close()

    def __repr__(self) -> str:
        return f"to_poll({self._engine!r})"

    def _check(self, env: Any, actions: Any) -> tuple[int, ByAgent]:
        if type(actions) is not dict and not isinstance(actions, Mapping):
            raise ValueError(f"env {env!r}: expected {{agent_id: action}}, got {actions!r:.80}")
        if type(env) is not int or env not in self._envs:
            env = self._read_id(env, actions)
        waiting, given, checked = self._waiting.get(env, ()), self._given.get(env, ()), {}
        for agent, action in actions.items():
            if agent not in waiting or agent in given:
                raise ValueError(f"env {env}, agent {agent!r}: {self._why_not(env, agent)}")
            try:
                checked[agent] = self._reader.check(env, agent, action)
            except SpaceMismatch as mismatch:
                raise ValueError(f"env {env}, agent {agent!r}: {mismatch}") from None
        return env, checked

    def _why_not(self, env: int, agent: Agent) -> str:
        if env in self._stopped:
            return f"the env {self._stopped[env]}, so it takes no action until try_reset({env})"
        if env not in self._waiting:
            return "the agent is not waiting for an action: poll() has yet to return this env"
        due = [other for other in self._waiting[env] if other not in self._given.get(env, ())]
        acted = ", as it has been sent one" if agent in self._waiting[env] else ""
        return f"the agent is not waiting for an action{acted}. Waiting: {due!r:.200}"

    def _read_id(self, env: Any, agents: Any = ()) -> int:
        if isinstance(env, int | np.integer) and type(env) is not bool and int(env) in self._envs:
            return int(env)
        who = "".join(f", agent {agent!r}" for agent in list(agents)[:1])
        raise ValueError(f"env {env!r}{who}: no such env; the ids are 0 to {self._envs[-1]}")

    def _spread(self, seed: Seed, envs: list[int]) -> list[int | None]:
        """The seeds of `envs`, as a list for the whole pool."""
        seeds: list[int | None] = [None] * len(self._envs)
        for env, words, given in zip(envs, *read_seeds(seed, len(envs)), strict=True):
            seeds[env] = join_seed(words) if given else None
        return seeds

    def _await_actions(self, env: int, result: PolledEnv) -> None:
        if result.waiting is None:
            self._stopped[env] = "has finished its episode"
            return
        self._waiting[env] = dict.fromkeys(result.waiting)
        if not result.waiting:
            self._unattended.add(env)

    def _step(self, actions: ByEnv) -> None:
        if actions:
            with self._stopping_on_error():
                self._set_moving(list(actions), False)
                self._rows.step({env: self._reader.pack(env, a) for env, a in actions.items()})

    def _reset(self, envs: list[int], seed: Seed, options: Options) -> None:
        with self._stopping_on_error():
            self._set_moving(envs, True)
            self._rows.reset(envs, seed, options)

    def _set_moving(self, envs: list[int], resetting: bool) -> None:
        states: list[dict[int, Any]] = [self._ready, self._waiting, self._stopped, self._given]
        for state in filter(None, states):
            for env in envs:
                state.pop(env, None)
        self._unattended.difference_update(envs)
        self._moving.update(dict.fromkeys(envs, resetting))

    def _await(self, envs: list[int]) -> None:
        while any(env in self._moving for env in envs):
            self._receive(None)

    def _receive(self, timeout: float | None) -> None:
        reader = self._reader
        with self._stopping_on_error():
            for row in self._rows.collect(timeout, bool(self._waiting or self._ready)):
                try:
                    read = reader.begin if self._moving.pop(row.env) else reader.advance
                    self._ready[row.env] = read(row)
                except EnvError as error:
                    self._ready[row.env] = error

    def _raise_failure(self, among: Mapping[int, PolledEnv | EnvError]) -> None:
        """One at a time. Everything else stays ready for the next call."""
        for env, result in among.items():
            if isinstance(result, EnvError):
                del self._ready[env]
                self._stopped[env] = "has failed"
                raise result

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        """After an error in the pool itself, no row can go on with its episode."""
        try:
            yield
        except BaseException as error:
            reason = f"lost its episode to {type(error).__name__}"
            self._rows.forget()
            self._moving, self._ready, self._waiting, self._given = {}, {}, {}, {}
            self._unattended = set()
            self._stopped = dict.fromkeys(self._envs, reason)
            self._engine.end_episodes(reason)
            raise

    def _require_open(self) -> None:
        if self._engine.closed:
            raise RuntimeError("the envs are closed")
        self._engine.require_open()


def _check_timeout(timeout: Any) -> None:
    if timeout is None:
        return
    if isinstance(timeout, bool) or not isinstance(timeout, numbers.Real):
        raise TypeError(f"timeout must be a number of seconds or None, got {timeout!r:.80}")
    if not float(timeout) >= 0:
        raise ValueError(f"timeout must be at least 0, got {timeout}")
