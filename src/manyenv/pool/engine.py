"""`Engine`: the one owner of a pool's buffers, commands and rows in flight."""

import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import get_ident
from typing import Any, TypeVar

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.batching import Info
from manyenv.core.buffers import Buffers, ShardSpec
from manyenv.core.copies import own_copy
from manyenv.core.errors import Unsupported
from manyenv.core.guard import Guard
from manyenv.core.layout import Layout
from manyenv.core.shard import (
    Assign,
    Call,
    Executor,
    Interruptible,
    Query,
    Runner,
    Source,
    StepRequest,
)
from manyenv.pool.actions import ActionWriter
from manyenv.pool.agents.actions import AgentActionWriter
from manyenv.pool.agents.pipeline import AgentPipeline
from manyenv.pool.arguments import Seed, Seeds, read_env_ids, read_mask, read_reset, read_seeds
from manyenv.pool.capabilities import lacking
from manyenv.pool.episodes import Episodes
from manyenv.pool.in_flight import InFlightRows
from manyenv.pool.loan import Loan
from manyenv.pool.pipeline import Pipeline
from manyenv.pool.results import Step
from manyenv.pool.runners.wrapper import RunnerWrapper
from manyenv.pool.stages.stage import Stage
from manyenv.pool.stateful import Stateful
from manyenv.pool.tensors import TensorActionWriter

T = TypeVar("T")
R = TypeVar("R", bound=RunnerWrapper)
# From `_prepare_reset`, through the guard and `Pool.reset`.
_CALLER_OF_RESET = 8


class Engine:
    """`Pool`, snapshots, rollouts and adapters all work through it.

    One call runs at a time, and any other is refused. The moves take and return what `Pool`'s do,
    or with agents, `MultiPool`'s. An argument `user` or `what`, such as "to_sb3()", is for error
    messages.

    Attributes:
        source: The recipe that the envs were built from.
        description: What the shards say of them.
        ops: The operations for their arrays or tensors.
        capabilities: Theirs. "snapshot" holds only if there is no `snapshot_obstacle`.
        episodes: Which rows have an episode under way. Change it only from within a call.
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
        self.source, self.description, self.ops = source, description, description.ops
        self.blocks, self.num_envs = executor.blocks, executor.blocks[-1].stop
        self.backend, self.num_workers = executor.backend, executor.num_workers
        self.batch_size = batch_size or self.num_envs
        self.capabilities = description.capabilities
        self.metadata = dict(description.metadata)
        self.owner: str | None = None
        self.why_not_faster = ""

        self._snapshot_check = snapshot_check
        self._guard = Guard()
        self._guard.fork_obstacle = fork_obstacle
        if isinstance(executor, Interruptible):
            self._guard.interrupt = executor.interrupt
            # Waiting for simulators is no work that could be finished first.
            self._guard.patience = 0.0 if source.traits.waits else self._guard.patience
        self._closers = ExitStack()
        self._closers.callback(executor.close)
        # Through the guard, since at exit a daemon thread may still be in a step.
        self._finalizer = weakref.finalize(self, self._guard.close, self._closers.close)
        self._buffers = buffers = Buffers(description, executor.share(description.columns()))
        self.episodes = Episodes(autoreset_mode, buffers.commands, self.ops)
        self._actions: Any = _action_writer(description, buffers)
        self._pipeline = (
            AgentPipeline(description, buffers, copy, self.episodes)
            if description.agents
            else Pipeline(description, buffers, copy)
        )
        self._runner: Runner = executor
        self._wrappers: list[RunnerWrapper] = []
        self._in_flight = InFlightRows(self.num_envs)
        # After an error, workers may still be busy with the rest of the failed request.
        self._unsettled = False
        self._loan: Loan | None = None
        self._before_access: Callable[[], object] | None = None
        self._before_close: Callable[[], object] | None = None
        self._set_mode(autoreset_mode)

    # What the pool is now.

    @property
    def closed(self) -> bool:
        return self._guard.closed

    @property
    def buffers(self) -> Buffers:
        """The latest actions and results, as the envs got and gave them."""
        self._require_buffers()
        return self._buffers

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
        return not (self._wrappers or any(stage.shown for stage in self._pipeline.stages))

    def observations(self) -> Any:
        """What every row last showed."""
        self._require_buffers()
        return self._pipeline.results.all_observations()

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

    # Refusals.

    def require(self, capability: str, what: str) -> None:
        if capability not in self.capabilities:
            raise lacking(self.source, capability, what)

    def snapshot_obstacle(self, what: str) -> str | None:
        """Why the envs cannot be saved, if that is known. The first call may start a process."""
        if self._snapshot_check is None or "snapshot" not in self.capabilities or self.closed:
            return self.description.unsavable
        self.catch_up(what)
        obstacle = self._guard.run(what, self._with_runner, self._snapshot_check)
        if obstacle is None:
            self._snapshot_check = None
        return obstacle

    def require_open(self, what: str = "the call") -> None:
        self._guard.require_usable(what)

    def require_idle(self, what: str, rows: np.ndarray | None = None) -> None:
        """Refuse `what` if the pool is closed, or if any row, or any of `rows`, is in flight."""
        self._guard.require_usable(what)
        self._in_flight.require_idle(what, rows)

    # Moves.

    def reset(
        self, *, seed: Seed = None, options: Any = None, mask: Any = None
    ) -> tuple[Any, Info]:
        return self.exclusively("reset()", self._reset, seed, options, mask)

    def step(self, actions: Any, mask: Any = None) -> Step:
        # `Guard.run`, written out: one more call would cost a small pool a twentieth of its speed.
        guard, thread = self._guard, get_ident()
        try:
            del guard.free
        except AttributeError:
            raise guard.refusal("step()") from None
        try:
            guard.thread = thread
            if self._loan or self._in_flight.count:
                self._require_not_lent("step()")
                self._in_flight.require_idle("step()")
            episodes = self.episodes
            if mask is None:
                # An unsettled pool has no started rows, so this fails before a buffer is written.
                valid = episodes.plan_step()
                self._actions.write_all(actions)
                request = episodes.step_request
            else:
                mask = read_mask(mask, self.num_envs, self.description.device)
                if self.ops.may_have(~mask):
                    self.require("rest", "step() with a mask")
                self._settle()
                valid = episodes.plan_step(mask)
                self._actions.write_masked(actions, mask)
                request = episodes.masked_step_request
            try:
                return self._pipeline.after_step(self._runner.run(request), episodes, valid, mask)
            except BaseException as error:
                self.recover(error)
                raise
        finally:
            guard.free = True
            if guard.on_release:
                guard.finish_closing()

    def async_reset(self, seed: Seed = None, *, options: Any = None, mask: Any = None) -> None:
        self.exclusively("async_reset()", self._async_reset, seed, options, mask)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        self._guard.run("send()", self._send, actions, env_ids)

    def recv(self) -> Step:
        return self._guard.run("recv()", self._recv)

    def recv_ready(self, timeout: float | None, own_infos: dict[int, Info]) -> Step | None:
        """`recv` for every row that is ready. None if none is in flight, or none is in time.

        The infos that envs gave one by one are not batched, but put in `own_infos` by row.
        """
        return self._guard.run("recv()", self._recv_ready, timeout, own_infos)

    def end_episodes(self, reason: str) -> None:
        """Every row will need a reset. `reason` follows "env 0" in the error if it has none."""
        if not self.closed:
            self.exclusively("ending the episodes", self._drop_work, reason)

    # Reaching the envs.

    def access(self, what: str, request: Call | Assign | Query) -> list[Any]:
        """Pass a request on to the envs. Rows may be in flight."""
        self.catch_up(what)
        return self._guard.run(what, self._with_runner, lambda runner: runner.access(request))

    def exclusively(self, what: str, work: Callable[..., T], *arguments: Any) -> T:
        """Run `work(*arguments)` as one call. It may use what does not move or reach the envs."""

        def unless_lent() -> T:
            self._require_not_lent(what)
            return work(*arguments)

        return self._guard.run(what, unless_lent)

    def run_idle(self, what: str, work: Callable[[Runner], T]) -> T:
        """Run `work(runner)` as one call, with no row in flight and every worker idle."""

        def when_idle() -> T:
            self._in_flight.require_idle(what)
            return self._with_runner(work)

        return self.exclusively(what, when_idle)

    def recover(self, error: BaseException) -> None:
        """Within a call: some envs moved and their results are lost, so no episode may go on."""
        self._drop_work(f"lost a step to {type(error).__name__}")
        if self._runner.broken:
            self.close()

    def watch(
        self, access: Callable[[], object], close: Callable[[], object] | None = None
    ) -> None:
        """For an adapter that works behind the caller's back: it hears of these calls first."""
        self._before_access, self._before_close = access, close

    def catch_up(self, what: str) -> None:
        """Tell the adapter that watches, if one does, that the envs are about to be reached."""
        self.require_open(what)
        if self._before_access:
            self._before_access()

    # Changing the pool.

    def claim(
        self, user: str, mode: AutoresetMode, dense_finals: bool = False, env_infos: bool = True
    ) -> None:
        """Give the pool to an adapter, in its mode. Under SameStep, ended rows are reset now.

        With `dense_finals`, SameStep's `info["final_obs"]` comes at every step as a whole batch:
        the last observation of each row that ended, and the current one of every other row.
        Without `env_infos`, steps need not batch the envs' own infos.
        """
        self.exclusively(user, self._change_mode, user, mode, dense_finals, env_infos)
        self.owner = user

    @contextmanager
    def borrowed(
        self, user: str, mode: AutoresetMode, dense_finals: bool = False
    ) -> Iterator[Loan]:
        """Set the mode for the length of a block, in which no other thread may move the rows."""
        self.require_open(user)
        pipeline, loan = self._pipeline, Loan()

        def lend() -> tuple[Any, ...]:
            before = self._loan, self.autoreset_mode, pipeline.dense_finals, pipeline.env_infos
            self._change_mode(user, mode, dense_finals, True)
            self._loan = loan
            return before

        outer, *settings = self.exclusively(user, lend)
        try:
            yield loan
        finally:
            if not self.closed:
                self._set_mode(*settings)
            self._loan = outer

    @contextmanager
    def not_learning(self) -> Iterator[None]:
        """Leave any running statistics as they are, for the length of a block."""
        self.require_open()
        pipeline, before = self._pipeline, self._pipeline.learn
        try:
            pipeline.learn = False
            yield
        finally:
            pipeline.learn = before

    def add_stage(self, user: str, build: Callable[[Buffers], Stage]) -> None:
        """From now on, run the stage `build(buffers)` after each reset and step."""
        self._extend(user, lambda: self._pipeline.add(build(self._buffers)))

    def add_runner(self, user: str, build: Callable[[Runner, Buffers], R]) -> R:
        """From now on, reach the envs through `build(runner, buffers)`, which wraps `runner`."""

        def wrap() -> R:
            self._runner = wrapper = build(self._runner, self._buffers)
            self._wrappers.append(wrapper)
            self._closers.callback(wrapper.close)
            self._pipeline.follow(wrapper.restarted)
            self._guard.fork_obstacle = self._guard.fork_obstacle or wrapper.fork_obstacle
            return wrapper

        return self._extend(user, wrap)

    def close(self) -> None:
        """If a call is running, it finishes first, and then frees what it was using."""
        if self._before_close and not self.closed:
            self._before_close()
        self._guard.close(self._release)

    # The rest runs under the guard.

    def _extend(self, user: str, change: Callable[[], T]) -> T:
        def when_free() -> T:
            self._in_flight.require_idle(user)
            if self.owner is not None:
                raise RuntimeError(f"call {user} before {self.owner}, which owns the pool")
            return change()

        return self.exclusively(user, when_free)

    def _require_not_lent(self, what: str) -> None:
        if self._loan:
            self._loan.admit(what)

    def _reset(self, seed: Seed, options: Any, mask: Any) -> tuple[Any, Info]:
        rows, options = self._read_reset(options, mask)
        if rows is not None:
            self._in_flight.require_idle("a masked reset()")
            if self._loan and not self.ops.may_have(rows):
                self._loan.note_nothing_moved()
        seeds = self._prepare_reset(seed, rows)
        try:
            if rows is None:
                self.ops.raise_faults()
            request = self._plan_reset(seeds, rows, options, others_rest=True)
            return self._pipeline.after_reset(self._runner.run(request))
        except BaseException as error:
            self.recover(error)
            raise

    def _async_reset(self, seed: Seed, options: Any, mask: Any) -> None:
        self._require_arrays()
        rows, options = self._read_reset(options, mask)
        env_ids = np.arange(self.num_envs) if rows is None else rows.nonzero()[0]
        if rows is not None:
            self._in_flight.require_idle("async_reset()", env_ids)
            if len(env_ids) < self.num_envs:
                self.require("first_ready", "async_reset() with a mask")
        options, seeds = own_copy(options), self._prepare_reset(seed, rows)
        try:
            self._plan_reset(seeds, rows, options, others_rest=False)
            self._in_flight.submit(self._runner, StepRequest(env_ids, options), False)
        except BaseException as error:
            self.recover(error)
            raise

    def _read_reset(self, options: Any, mask: Any) -> tuple[Any, dict[str, Any] | None]:
        rows, options = read_reset(options, mask, self.num_envs, self.description.device)
        unable = rows is not None and "masked_reset" not in self.capabilities
        if unable and self.ops.may_have(rows) and self.ops.may_have(~rows):
            self.require("masked_reset", "a reset with a mask")
        return rows, options

    def _prepare_reset(self, seed: Seed, rows: Any) -> Seeds | None:
        seeds = None if seed is None else read_seeds(seed, self.num_envs)
        if not (seed is None or "seed" in self.capabilities or self.description.takes_batch_seed):
            warnings.warn(
                f"the seed may not reach {self.source.name}, {self.source.kind}: its reset() takes "
                "no seed and it has no seed() method, so its episodes may not be reproducible",
                stacklevel=_CALLER_OF_RESET,
            )
        if rows is None and self._in_flight.count:
            self._drop_work("was dropped in flight")
        self._settle()
        return seeds

    def _plan_reset(
        self, seeds: Seeds | None, rows: Any, options: Any, others_rest: bool
    ) -> StepRequest:
        seeded = None
        if seeds is not None:
            words, seeded = seeds
            # A mask on a device cannot be read without waiting. Only a seeded reset reads a seed.
            given = seeded & rows if isinstance(rows, np.ndarray) else seeded
            np.copyto(self._buffers.seeds, words, where=given[:, None])
        self._pipeline.before_reset(rows)
        return self.episodes.plan_reset(rows, seeded, others_rest)._replace(options=options)

    def _send(self, actions: Any, env_ids: Any) -> None:
        if self._loan or self.description.device:
            self._require_not_lent("send()")
            self._require_arrays()
        rows = read_env_ids(env_ids, self.num_envs)
        self._in_flight.require_idle("send()", rows)
        if len(rows) < self.num_envs:
            self.require("first_ready", "send() to some of the rows")
        self._settle()
        valid = self.episodes.plan_send(rows)
        self._actions.write(actions, rows)
        try:
            self._in_flight.submit(self._runner, StepRequest(rows), valid)
        except BaseException as error:
            self.recover(error)
            raise

    def _recv(self) -> Step:
        if not self._in_flight.count:
            self._require_arrays()
            raise RuntimeError("no rows are in flight: call async_reset() or send() before recv()")
        return self._receive(min(self.batch_size, self._in_flight.count), None)

    def _recv_ready(self, timeout: float | None, own_infos: dict[int, Info]) -> Step | None:
        try:
            count = self._in_flight.await_any(self._runner, timeout)
        except BaseException as error:
            self.recover(error)
            raise
        return self._receive(count, own_infos) if count else None

    def _receive(self, count: int, own_infos: dict[int, Info] | None) -> Step:
        try:
            rows, valid, extras = self._in_flight.receive(self._runner, count)
            if own_infos is not None and extras:
                own_infos |= extras.pop().infos
            return self._pipeline.after_recv(extras, self.episodes, valid, rows)
        except BaseException as error:
            self.recover(error)
            raise

    def _require_buffers(self) -> None:
        """A call that is running keeps them after `close`, until it ends."""
        if not self._finalizer.alive:
            self.require_open()

    def _require_arrays(self) -> None:
        if self.description.device is not None:
            raise Unsupported(
                "envs that keep tensors lack the capability 'first_ready': use reset() and step()"
            )

    def _with_runner(self, work: Callable[[Runner], T]) -> T:
        self._settle()
        try:
            return work(self._runner)
        finally:
            if self._runner.broken:
                self.close()

    def _change_mode(self, user: str, mode: AutoresetMode, *settings: bool) -> None:
        self._in_flight.require_idle(user)
        if mode is not self.autoreset_mode:
            self.require("masked_reset", user)
            if mode is AutoresetMode.SAME_STEP and self.ops.may_have(self.episodes.ended):
                self._reset(None, None, self.episodes.ended)
        self._set_mode(mode, *settings)

    def _set_mode(
        self, mode: AutoresetMode, dense_finals: bool = False, env_infos: bool = True
    ) -> None:
        self.autoreset_mode = self.metadata["autoreset_mode"] = mode
        self.episodes.set_mode(mode)
        self._pipeline.set_mode(mode, dense_finals, env_infos)

    def _drop_work(self, reason: str) -> None:
        self.episodes.forget(reason)
        self._in_flight.drop()
        self._unsettled = True

    def _settle(self) -> None:
        if self._unsettled:
            try:
                self._runner.settle()
            except BaseException as error:
                self.recover(error)
                raise
            self._unsettled = False

    def _release(self) -> None:
        self._finalizer.detach()
        # Shared memory is unmapped once no array looks into it.
        del self._buffers, self._actions
        self.episodes.release()
        self._pipeline.release()
        self._closers.close()
        try:
            self.ops.raise_faults()
        except Exception as error:
            warnings.warn(f"the pool's last steps held a fault: {error}", stacklevel=1)


def _action_writer(description: ShardSpec, buffers: Buffers) -> Any:
    if buffers.agents:
        return AgentActionWriter(buffers.agents, buffers.actions)
    if description.device:
        return TensorActionWriter(description.action, buffers.actions, description.device)
    return ActionWriter(description.action, buffers.actions)
