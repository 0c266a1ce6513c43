"""`Engine`: the one way to a pool's buffers, commands and rows in flight."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from threading import get_ident
from typing import Any, TypeVar

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.batching import Info
from manyenv.core.buffers import Buffers, ShardSpec
from manyenv.core.layout import Layout
from manyenv.core.shard import IN_PROCESS, Assign, Call, Executor, Query, Runner, Source
from manyenv.pool.admission import Admission
from manyenv.pool.arguments import AutomaticReset, Seed, read_mask
from manyenv.pool.capabilities import needs_one_reward
from manyenv.pool.driver import Driver
from manyenv.pool.loan import Loan
from manyenv.pool.results import Step
from manyenv.pool.runners.wrapper import RunnerWrapper, close_all
from manyenv.pool.stages.stage import Stage
from manyenv.pool.stateful import Stateful

T = TypeVar("T")
R = TypeVar("R", bound=RunnerWrapper)


class Engine(Admission):
    """`Pool`, snapshots, rollouts and adapters all work through it.

    One call runs at a time, and any other is refused. `reset`, `step` and the other moves take and
    return what `Pool`'s do, or with agents, `MultiPool`'s. An argument `user` or `what` names the
    caller in error messages, as in "to_sb3()".

    Attributes:
        source: The recipe that the envs were built from.
        description: What the shards say of them.
        ops: The operations for their arrays or tensors.
        capabilities: Theirs. "snapshot" holds only if there is no `snapshot_obstacle`.
        episodes: Which rows have an episode under way. Change it only from within a call.
        info_log: The infos of the observations that the rows show.
        why_not_faster: A sentence or two from `make`, for `explain`.
        owner: The adapter that has claimed the pool, if one has.
    """

    def __init__(
        self,
        executor: Executor,
        description: ShardSpec,
        source: Source,
        *,
        autoreset_mode: AutoresetMode,
        batch_size: int | None = None,
        copy: bool = True,
        fork_obstacle: str | None = None,
        snapshot_check: Callable[[Runner], str | None] | None = None,
    ) -> None:
        """`fork_obstacle` says why a forked child would have no working copy of the envs.

        `snapshot_check` finds out why the envs cannot be saved. It is slow, so it is put off.
        """
        super().__init__(executor, source.traits, fork_obstacle)
        self.source, self.description, self.ops = source, description, description.ops
        self.blocks, self.num_envs = executor.blocks, executor.blocks[-1].stop
        self.backend, self.num_workers = executor.backend, executor.num_workers
        self.in_process = executor.backend in IN_PROCESS
        self.batch_size = batch_size or self.num_envs
        self.capabilities = description.capabilities
        self.owner: str | None = None
        self.why_not_faster = ""

        self._snapshot_check = snapshot_check
        self._wrappers: list[RunnerWrapper] = []
        self._closers.callback(close_all, self._wrappers)
        self._driver = driver = Driver(executor, description, source, autoreset_mode, copy)
        self.episodes, self.metadata = driver.episodes, driver.metadata
        self._pipeline, self.info_log = driver.pipeline, driver.pipeline.info_log
        self._released = False

    # What the pool is now.

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self._driver.autoreset_mode

    @property
    def buffers(self) -> Buffers:
        """The latest actions and results, as the envs got and gave them."""
        self._require_buffers()
        return self._driver.buffers

    @property
    def observation_layout(self) -> Layout:
        """That of the observations as they are returned."""
        return self._pipeline.observation_layout

    @property
    def restarts(self) -> bool:
        """Whether a step may be lost to a fault, under `on_error="restart"`."""
        return any(wrapper.restarted is not None for wrapper in self._wrappers)

    @property
    def has_statistics(self) -> bool:
        return any("episode" in stage.info_keys for stage in self._pipeline.stages)

    @property
    def is_plain(self) -> bool:
        """Whether no runner comes between it and the envs, and no stage changes their results."""
        return self.is_plain_but_for()

    def is_plain_but_for(self, *runners: type) -> bool:
        others = [wrapper for wrapper in self._wrappers if not isinstance(wrapper, runners)]
        return not (others or any(stage.shown for stage in self._pipeline.stages))

    @property
    def is_bare(self) -> bool:
        """Whether it has no runner and no stage."""
        return not (self._wrappers or self._pipeline.stages)

    def observations(self) -> Any:
        """What every row last showed."""
        self._require_buffers()
        return self._pipeline.results.all_observations()

    def latest_info(self, own: bool = False) -> Info:
        """Each row's latest info, as `reset` gives one. With `own`, only the envs' entries."""
        self._require_buffers()
        pipeline, started = self._pipeline, self.episodes.started
        return pipeline.own_info(started) if own else pipeline.current_info(started)

    def last_rewards(self) -> np.ndarray:
        """The latest step's rewards, on the host, as the envs gave them. This may be a view."""
        return self.ops.fetch(self.buffers.rewards)

    def find(self, kind: type[T]) -> T | None:
        """Its stage or runner of that class, if it has one."""
        parts = (*self._pipeline.stages, *self._wrappers)
        return next((part for part in parts if isinstance(part, kind)), None)

    def stateful(self) -> dict[str, Stateful]:
        """What its stages and runners put in a snapshot, by name."""
        parts: list[Stage | RunnerWrapper] = [*self._pipeline.stages, *self._wrappers]
        return {name: state for part in parts for name, state in part.stateful().items()}

    def __repr__(self) -> str:
        """That of the `Pool` over it."""
        return (
            f"Pool({self.source.name}, {self.source.kind}, num_envs={self.num_envs}, "
            f"backend={self.backend!r}, num_workers={self.num_workers}, "
            f"autoreset_mode={self.autoreset_mode.value!r})"
        )

    # Refusals.

    def require(self, capability: str, what: str) -> None:
        self._driver.require(capability, what)

    def require_one_reward(self, user: str, remedy: str = "") -> None:
        if self.description.has_vector_rewards:
            raise needs_one_reward(self.source, self.description.reward_shape[0], user, remedy)

    def snapshot_obstacle(self, what: str) -> str | None:
        """Why the envs cannot be saved, if that is known. The first call may start a process."""
        if self._snapshot_check is None or "snapshot" not in self.capabilities or self.closed:
            return self.description.unsavable
        self.catch_up(what)
        obstacle = self._guard.run(what, self._with_runner, self._snapshot_check)
        if obstacle is None:
            self._snapshot_check = None
        return obstacle

    def require_unowned(self, user: str) -> None:
        if self.owner not in (None, user):
            # It would change the autoreset mode, and the first would misread every ending.
            raise RuntimeError(f"{self.owner} owns this pool: make another for {user}")

    # Moves.

    def reset(
        self,
        *,
        seed: Seed = None,
        options: Any = None,
        mask: Any = None,
        watcher: bool = False,
        automatic: bool = False,
    ) -> tuple[Any, Info]:
        """An `automatic` reset stands in for an autoreset: it uses `set_reset_options`' options."""
        if type(options) is AutomaticReset and options.keys() <= {"reset_mask"}:
            options, mask, automatic = None, options.get("reset_mask", mask), True
        arguments = seed, options, mask, automatic
        results = self._move("reset()", self._driver.reset, *arguments, watcher=watcher)
        if self._loan and mask is not None:
            rows = read_mask(mask, self.num_envs, self.description.device)
            if not self.ops.may_have(rows):
                self._loan.note_nothing_moved()
        return results

    def step(self, actions: Any, mask: Any = None, watcher: bool = False) -> Step:
        # `_move`, written out: its calls would cost a small pool a tenth of its speed.
        if self._before_move and not watcher:
            self._announce("step()")
        guard, thread = self._guard, get_ident()
        try:
            del guard.free
        except AttributeError:
            raise guard.refusal("step()") from None
        try:
            guard.thread = thread
            if self._loan:
                self._loan.admit_move("step()")
            return self._driver.step(actions, mask)
        except BaseException:
            self._close_if_broken()
            raise
        finally:
            guard.free = True
            if guard.on_release:
                guard.finish_closing()

    def async_reset(
        self, seed: Seed = None, *, options: Any = None, mask: Any = None, automatic: bool = False
    ) -> None:
        self._move("async_reset()", self._driver.async_reset, seed, options, mask, automatic)

    def send(self, actions: Any, env_ids: Any = None, watcher: bool = False) -> None:
        self._move("send()", self._driver.send, actions, env_ids, watcher=watcher)

    def recv(self, watcher: bool = False) -> Step:
        return self._move("recv()", self._driver.recv, self.batch_size, watcher=watcher)

    def recv_all(self, timeout: float | None) -> Step | None:
        """Finish a `send` to every row, with results as from `step`. None after `timeout`."""
        return self._move("recv()", self._driver.recv_all, timeout)

    def recv_ready(self, timeout: float | None, own_infos: dict[int, Info]) -> Step | None:
        """`recv` for every row that is ready. None if none is in flight, or none is in time.

        The infos that envs gave one by one are not batched, but put in `own_infos` by row.
        """
        return self._move("recv()", self._driver.recv_ready, timeout, own_infos)

    def end_episodes(self, reason: str) -> None:
        """Make every row need a reset. A step without one raises "env 0 <reason>"."""
        if not self.closed:
            self._move("ending the episodes", self._driver.drop_work, reason)

    # Reaching the envs.

    def access(self, what: str, request: Call | Assign | Query) -> list[Any]:
        """Pass a request on to the envs. Rows may be in flight."""
        self.catch_up(what)
        return self._guard.run(what, self._with_runner, lambda runner: runner.access(request))

    def run_idle(self, what: str, work: Callable[[Runner], T], restores: bool = False) -> T:
        """Run `work(runner)` as one call, with no row in flight and every worker idle."""

        def when_idle() -> T:
            if self._loan and restores:
                self._loan.admit_move(what, restores)
            elif self._loan:
                self._loan.admit(what)
            self._driver.in_flight.require_idle(what)
            return self._with_runner(work)

        return self._guard.run(what, when_idle)

    def recover(self, error: BaseException) -> None:
        """Within a call: some envs moved and their results are lost, so no episode may go on."""
        self._driver.recover(error)

    # Changing the pool.

    def claim(
        self, user: str, mode: AutoresetMode, dense_finals: bool = False, env_infos: bool = True
    ) -> None:
        """Give the pool to an adapter, in its mode. Under SameStep, ended rows are reset now.

        With `dense_finals`, SameStep's `info["final_obs"]` comes at every step as a whole batch:
        the last observation of each row that ended, and the current one of every other row.
        Without `env_infos`, steps need not batch the envs' own infos.
        """

        def take() -> None:
            self.require_unowned(user)
            self._driver.change_mode(user, mode, dense_finals, env_infos)
            self.owner = user

        self._move(user, take, watcher=True)

    def lend(
        self,
        user: str,
        mode: AutoresetMode,
        work: Callable[[Loan], T],
        dense_finals: bool = False,
        ends_episodes: bool = False,
        env_infos: bool = True,
    ) -> T:
        """Set the mode for the length of `work`, in which no other thread may move the rows.

        This and `without_learning` are no context managers, as Ctrl-C can skip the exit of one.
        """
        self.require_open(user)
        driver, loan = self._driver, Loan()
        before: list[Any] = []

        def begin() -> None:
            before[:] = self._loan, driver.mode_settings()
            driver.change_mode(user, mode, dense_finals, env_infos)
            self._loan = loan

        def end() -> None:
            if not self.closed:
                if ends_episodes and self._loan is loan:
                    driver.drop_work(f"was used by {user}")
                driver.set_mode(*before[1])
            self._loan, loan.before_move = before[0], None
            before.clear()

        try:
            self._move(user, begin)
            try:
                return work(loan)
            finally:
                with suppress(RuntimeError):
                    self._guard.run(user, end)
        finally:
            if before:  # An interrupt cut that short, or another thread is reaching the envs.
                end()

    def without_learning(self, work: Callable[..., T], *arguments: Any) -> T:
        """Leave any running statistics as they are, for the length of `work`."""
        pipeline, before = self._pipeline, self._pipeline.learn
        try:
            pipeline.learn = False
            return work(*arguments)
        finally:
            pipeline.learn = before

    def add_stage(self, user: str, build: Callable[[Buffers], Stage]) -> None:
        """From now on, run the stage `build(buffers)` after each reset and step."""
        self._extend(user, lambda: self._pipeline.add(build(self._driver.buffers)))

    def add_runner(self, user: str, build: Callable[[Runner, Buffers], R]) -> R:
        """From now on, reach the envs through `build(runner, buffers)`, which wraps `runner`."""
        return self._extend(user, lambda: self.wrap_runner(build))

    def wrap_runner(self, build: Callable[[Runner, Buffers], R]) -> R:
        """`add_runner` from within a call, for a runner that can meet rows already in flight."""
        driver = self._driver
        driver.runner = wrapper = build(driver.runner, driver.buffers)
        self._wrappers.append(wrapper)
        self._pipeline.follow(wrapper.restarted)
        self._guard.fork_obstacle = self._guard.fork_obstacle or wrapper.fork_obstacle
        return wrapper

    def unwrap_runner(self, wrapper: RunnerWrapper) -> None:
        """Within a call: remove a runner that is no longer needed, unless another wraps it."""
        if self._driver.runner is wrapper:
            self._driver.runner = wrapper.inner
            self._wrappers.pop().close()
            self._pipeline.follow(wrapper.restarted)

    def _extend(self, user: str, change: Callable[[], T]) -> T:
        def when_free() -> T:
            self._driver.in_flight.require_idle(user)
            if self.owner is not None:
                raise RuntimeError(f"call {user} before {self.owner}, which owns the pool")
            return change()

        return self._move(user, when_free)

    def _with_runner(self, work: Callable[[Runner], T]) -> T:
        try:
            self._driver.settle()
            return work(self._driver.runner)
        finally:
            self._close_if_broken()

    def _close_if_broken(self) -> None:
        if self._driver.runner.broken:
            self.close()

    def _require_buffers(self) -> None:
        """Refuse once the buffers are freed. After `close`, a running call still has them."""
        if self._released:
            self.require_open()

    def _release(self) -> None:
        self._released = True
        with self._closers:
            self._finalizer.detach()
            self._driver.release()
        try:
            self.ops.raise_faults()
        except Exception as error:
            warnings.warn(f"the pool's last steps held a fault: {error}", stacklevel=1)
