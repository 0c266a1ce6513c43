"""`Pool`: Gymnasium's vector interface over any source and executor."""

import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from manyenv.core.buffers import Buffers, ShardSpec
from manyenv.core.copies import own_copy
from manyenv.core.shard import (
    EVERY_ROW,
    Assign,
    Call,
    Executor,
    Query,
    Runner,
    Source,
    StepExtras,
    StepRequest,
)
from manyenv.pool.actions import ActionWriter
from manyenv.pool.arguments import Seed, read_env_ids, read_mask, read_seeds
from manyenv.pool.capabilities import lacking
from manyenv.pool.episodes import Episodes
from manyenv.pool.flight import Flight
from manyenv.pool.infos import Info, put, vacate
from manyenv.pool.normalization.stage import Stage
from manyenv.pool.restarts.runner import Restarts
from manyenv.pool.results import Results
from manyenv.pool.snapshots import capture
from manyenv.pool.snapshots.snapshot import Snapshot
from manyenv.pool.statistics import EpisodeStatistics
from manyenv.pool.video.filming import Filming

Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]


class Pool(VectorEnv):
    """Many envs behind one `gymnasium.vector.VectorEnv`. Build one with `manyenv.make`.

    Use a pool from one thread at a time.

    Attributes:
        backend: Where the envs run: "inline", "threads", "processes" or "ray".
        num_workers: The most threads or processes that step envs at once.
        batch_size: How many rows `recv` returns.
        capabilities: What the envs can do, in the words of `make(require=...)`.
    """

    def __init__(
        self,
        executor: Executor,
        description: ShardSpec,
        *,
        source: Source,
        batch_size: int,
        autoreset_mode: AutoresetMode,
        episode_stats: bool,
        copy: bool,
        restarts: bool,
    ) -> None:
        self.num_envs = executor.blocks[-1].stop
        self.single_observation_space = description.observation.space
        self.single_action_space = description.action.space
        self.metadata = dict(description.metadata)
        self.render_mode = description.render_mode
        self.capabilities = description.capabilities
        self.backend = executor.backend
        self.num_workers = executor.num_workers
        self.batch_size = batch_size

        self._source = source
        self._label = f"{source.name}, {source.kind}"
        self._description = description
        self._shut_down = weakref.finalize(self, executor.close)
        arrays = executor.share(description.columns())
        self._buffers = buffers = Buffers(description, arrays)
        self._restarts = Restarts(executor, arrays, buffers) if restarts else None
        self._executor: Runner = self._restarts or executor
        self._episodes = Episodes(autoreset_mode, buffers.commands, description.ops)
        self._flight = Flight(self._executor, self.num_envs)
        self._everyone = np.ones(self.num_envs, np.bool_)
        # After an error, workers may still be busy with the rest of the failed order.
        self._unsettled = False
        # An adapter that works behind the caller's back hears of these calls first.
        self._before_access: Callable[[], None] | None = None
        self._before_close: Callable[[], None] | None = None
        self._statistics: EpisodeStatistics | None = None
        if episode_stats:
            self._statistics = self._new_statistics()
        self._copy = copy
        self._shown = buffers  # What results are read from: under normalisation, a copy.
        self._stage: Stage | None = None
        self._filming: Filming | None = None
        self._owner: str | None = None
        self._equip()
        self._set_mode(autoreset_mode)

    def _equip(self) -> None:
        self._actions = ActionWriter(self._description.action, self._buffers.actions)
        self._results = Results(self._description, self._shown, self._copy)

    def _observations(self) -> Any:
        return self._results.all_observations()

    def _stateful(self) -> dict[str, Any]:
        """The optional parts whose state belongs in a snapshot."""
        parts = self._stage.stateful() if self._stage else {}
        return parts | ({"restarts": self._restarts.record} if self._restarts else {})

    def _new_statistics(self) -> EpisodeStatistics:
        return EpisodeStatistics(self.num_envs)

    def _set_mode(self, mode: AutoresetMode, dense_finals: bool = False) -> None:
        """With `dense_finals`, SameStep's `final_obs` is a whole batch, given at every step."""
        self.autoreset_mode = self.metadata["autoreset_mode"] = mode
        self._episodes.set_mode(mode)
        self._same_step = mode is AutoresetMode.SAME_STEP
        self._dense_finals = dense_finals
        self._env_infos = True
        # Ours on the steps where an episode ends, so an env's own must never be mistaken for them.
        self._occasional_keys = ["final_obs", "final_info"] if self._same_step else []
        if self._statistics:
            self._occasional_keys.append("episode")

    # Built on first use: for a million envs, or for Text, the batched spaces are large.
    @cached_property
    def observation_space(self) -> spaces.Space:  # type: ignore[override]
        return batch_space(self.single_observation_space, self.num_envs)

    @cached_property
    def action_space(self) -> spaces.Space:  # type: ignore[override]
        return batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: Seed = None, options: dict[str, Any] | None = None, mask: Any = None
    ) -> tuple[Any, Info]:
        """Start new episodes, and return every row's observation.

        Args:
            seed: An int gives row i `seed + i`; a list gives each row its own, or None to leave
                it unseeded; a `SeedSequence` gives independent streams.
            options: Passed to each env that resets. `options["reset_mask"]` is `mask`.
            mask: Booleans that choose the rows to reset. The others keep their observation.
                Without one, rows in flight are dropped.
        """
        rows, options = self._read_reset(options, mask)
        if rows is not self._everyone:
            self._require_idle("a masked reset()")
        self._plan_reset(seed, rows, others_rest=True)
        try:
            reports = self._executor.run(StepRequest(None, options))
            if self._stage:
                self._stage.after_reset()
            return self._results.all_observations(), self._results.infos(reports, None)
        except BaseException as error:
            self._recover(error)
            raise

    def step(self, actions: Any, mask: Any = None) -> Step:
        """Step every row, or those in `mask`, and return Gymnasium's five values for all rows.

        Rows outside the mask rest: same observation, reward 0, flags false. `info["valid"]` is
        false for them, and for a row that only resets under NextStep.
        """
        if self.closed or self._flight.count:
            self._require_idle("step()")
        if mask is None:
            # An unsettled pool has no started rows, so its plan fails before a buffer is written.
            valid = self._episodes.plan_step()
            self._actions.write_all(actions)
        else:
            mask = read_mask(mask, self.num_envs)
            if not mask.all():
                self._require("rest", "step() with a mask")
            self._settle()
            valid = self._episodes.plan_step(mask)
            self._actions.write(actions, np.arange(self.num_envs), mask)
        try:
            reports = self._executor.run(EVERY_ROW)
            buffers = self._buffers
            terminated = buffers.terminated.copy()
            truncated = buffers.truncated.copy()
            ended = terminated | truncated
            self._episodes.record(ended, mask)
            info = self._step_info(reports, None, valid, ended)
            rewards = self._shown.rewards.copy()
            return self._results.all_observations(), rewards, terminated, truncated, info
        except BaseException as error:
            self._recover(error)
            raise

    def async_reset(
        self, seed: Seed = None, *, options: dict[str, Any] | None = None, mask: Any = None
    ) -> None:
        """Start what `reset` does, with the same arguments. The rows come back through `recv`."""
        rows, options = self._read_reset(options, mask)
        (env_ids,) = rows.nonzero()
        if rows is not self._everyone:
            self._flight.refuse_flying(env_ids)
            if len(env_ids) < self.num_envs:
                self._require("first_ready", "async_reset() with a mask")
        self._plan_reset(seed, rows, others_rest=False)
        self._launch(StepRequest(env_ids, own_copy(options)), False)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start one step of the rows `env_ids` (default: all), with one action for each."""
        self._require_open()
        rows = read_env_ids(env_ids, self.num_envs)
        self._flight.refuse_flying(rows)
        if len(rows) < self.num_envs:
            self._require("first_ready", "send() to some of the rows")
        self._settle()
        valid = self._episodes.plan_send(rows)
        self._actions.write(actions, rows)
        self._launch(StepRequest(rows), valid)

    def recv(self) -> Step:
        """Wait for the first `batch_size` rows in flight, or for all of them if they are fewer.

        Returns Gymnasium's five values for those rows, which `info["env_id"]` names.
        """
        self._require_open()
        if not self._flight.count:
            raise RuntimeError("no rows are in flight: call async_reset() or send() before recv()")
        return self._recv(min(self.batch_size, self._flight.count))

    def _recv_ready(self, timeout: float | None, own_infos: dict[int, Info]) -> Step | None:
        self._require_open()
        try:
            count = self._flight.await_any(timeout) if self._flight.count else 0
        except BaseException as error:
            self._recover(error)
            raise
        return self._recv(count, own_infos) if count else None

    def _recv(self, count: int, own_infos: dict[int, Info] | None = None) -> Step:
        try:
            rows, valid, reports = self._flight.land(count)
            if own_infos is not None and reports:
                own_infos |= reports.pop().infos
            buffers = self._buffers
            terminated = buffers.terminated[rows]
            truncated = buffers.truncated[rows]
            ended = terminated | truncated
            self._episodes.record_landed(rows, ended)
            info = self._step_info(reports, rows, valid, ended)
            rewards = self._shown.rewards[rows]
            put(info, "env_id", rows.astype(np.int32), self._everyone[:count].copy())
            return self._results.observations(rows), rewards, terminated, truncated, info
        except BaseException as error:
            self._recover(error)
            raise

    def call(self, name: str, /, *args: Any, env_ids: Any = None, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each env in `env_ids` (default: all), or read it if not callable."""
        rows = read_env_ids(env_ids, self.num_envs).tolist()
        if name != "render":
            self._require("call", f"reaching each env's {name!r}")
        return tuple(self._access(Call(rows, name, args, kwargs)))

    def get_attr(self, name: str, env_ids: Any = None) -> tuple[Any, ...]:
        """Read an attribute of each env in `env_ids` (default: all).

        As in Gymnasium, one that is callable is called.
        """
        return self.call(name, env_ids=env_ids)

    def set_attr(self, name: str, values: Any, env_ids: Any = None) -> None:
        """Set an attribute of each env in `env_ids` (default: all).

        A list or tuple of `values` gives one to each env. Anything else goes to all of them.
        """
        rows = read_env_ids(env_ids, self.num_envs).tolist()
        self._require("call", f"setting each env's {name!r}")
        if not isinstance(values, list | tuple):
            values = [values] * len(rows)
        if len(values) != len(rows):
            raise ValueError(
                f"set_attr() got a list of {len(values)} values for {len(rows)} envs; "
                "to give each env a list, pass a list of lists"
            )
        self._access(Assign(rows, name, list(values)))

    def render(self, env_ids: Any = None) -> tuple[Any, ...]:
        """One frame from each env in `env_ids` (default: all). No other env renders."""
        return self.call("render", env_ids=env_ids)

    def snapshot(self, env_ids: Any = None) -> Snapshot:
        """Everything that decides the future of the rows `env_ids` (default: all)."""
        return capture.take(self, env_ids)

    def restore(self, snapshot: Snapshot, env_ids: Any = None) -> Any:
        """Put a snapshot's rows into the rows `env_ids`, and return every row's observation.

        A snapshot of one row is copied onto each of them. If it is refused, nothing changes.
        """
        return capture.restore(self, snapshot, env_ids)

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        """A copy of each env's generator."""
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    def close_extras(self, **kwargs: Any) -> None:
        if self._before_close:
            self._before_close()
        self.closed = True
        # Shared memory is unmapped once no array looks into it.
        del self._buffers, self._actions, self._results, self._episodes, self._shown
        self._stage = None
        if self._restarts:
            self._restarts.release()
        self._shut_down()
        if self._filming:
            self._filming.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return (
            f"Pool({self._label}, num_envs={self.num_envs}, backend={self.backend!r}, "
            f"num_workers={self.num_workers}, autoreset_mode={self.autoreset_mode.value!r})"
        )

    def _read_reset(self, options: Any, mask: Any) -> tuple[np.ndarray, dict[str, Any] | None]:
        self._require_open()
        if options is not None and not isinstance(options, dict):
            raise TypeError(f"options must be a dict, got {options!r:.80}")
        if options is not None and "reset_mask" in options:
            if mask is not None:
                raise ValueError("give either mask= or options['reset_mask'], not both")
            options = dict(options)
            mask = options.pop("reset_mask")
        return self._everyone if mask is None else self._read_reset_mask(mask), options

    def _read_reset_mask(self, mask: Any) -> np.ndarray:
        rows = read_mask(mask, self.num_envs)
        if "masked_reset" not in self.capabilities and rows.any() and not rows.all():
            self._require("masked_reset", "a reset with a mask")
        return rows

    def _plan_reset(self, seed: Seed, rows: np.ndarray, others_rest: bool) -> None:
        words, seeded = read_seeds(seed, self.num_envs)
        if not (seed is None or "seed" in self.capabilities or self._description.takes_batch_seed):
            warnings.warn(
                f"the seed may not reach {self._label}: its reset() takes no seed and it has no "
                "seed() method, so its episodes may not be reproducible",
                stacklevel=3,
            )
        if rows is self._everyone and self._flight.count:
            self._drop_work("was dropped in flight")
        self._settle()
        np.copyto(self._buffers.seeds, words, where=(rows & seeded)[:, None])
        self._episodes.plan_reset(rows, seeded, others_rest)
        if self._statistics:
            self._statistics.clear(rows)

    def _step_info(
        self,
        reports: Sequence[StepExtras],
        rows: np.ndarray | None,
        valid: np.ndarray,
        ended: np.ndarray,
    ) -> Info:
        results = self._results
        everyone = self._everyone.copy() if rows is None else self._everyone[: len(rows)].copy()
        restarted: Any = None
        if self._restarts:
            restarted = self._restarts.restarted[... if rows is None else rows].copy()
            valid = valid & ~restarted
        cut = restarted
        expired, void = self._buffers.expired, self._buffers.void
        if expired is not None and void is not None:
            cut = expired if rows is None else expired[rows]
            valid = valid & ~(void if rows is None else void[rows])
        if self._stage:
            self._stage.after_step(valid, ended, self._same_step, restarted, rows)
        if self._env_infos and (reports or results.has_dense_infos):
            info = results.infos(reports, rows)
            for key in self._occasional_keys:
                vacate(info, key)
            put(info, "valid", valid, everyone)
        else:
            info = {"valid": valid, "_valid": everyone}
        if self._same_step:
            results.add_finals(info, reports, rows, ended, self._dense_finals)
        if self._restarts:
            put(info, "restarted", restarted, everyone.copy())
        if self._statistics:
            rewards = self._buffers.rewards if rows is None else self._buffers.rewards[rows]
            if cut is not None and cut.any():
                # Part of an episode would only spoil a mean.
                self._statistics.clear(cut if rows is None else rows[cut])
                rewards, valid, ended = np.where(cut, 0, rewards), valid & ~cut, ended & ~cut
            if episode := self._statistics.add(rows, rewards, valid, ended):
                put(info, "episode", episode, ended.copy())
        return info

    def _launch(self, order: StepRequest, valid: np.ndarray | bool) -> None:
        try:
            self._flight.launch(order, valid)
        except BaseException as error:
            self._recover(error)
            raise

    def _access(self, request: Call | Assign | Query) -> list[Any]:
        self._require_open()
        if self._before_access:
            self._before_access()
        self._settle()
        try:
            return self._executor.access(request)
        finally:
            if self._executor.broken:
                self.close()

    def _recover(self, error: BaseException) -> None:
        """Some envs moved and their results are lost, so no row may go on with its episode."""
        self._drop_work(f"lost a step to {type(error).__name__}")
        if self._executor.broken:
            self.close()

    def _drop_work(self, reason: str) -> None:
        self._episodes.forget(reason)
        self._flight.drop()
        self._unsettled = True

    def _settle(self) -> None:
        if self._unsettled:
            try:
                self._executor.settle()
            except BaseException as error:
                self._recover(error)
                raise
            self._unsettled = False

    def _require(self, capability: str, what: str) -> None:
        if capability not in self.capabilities:
            raise lacking(self._source, capability, what)

    def _require_open(self) -> None:
        if self.closed:
            raise RuntimeError("the pool is closed")

    def _require_idle(self, what: str) -> None:
        self._require_open()
        if self._flight.count:
            raise RuntimeError(
                f"{what} is refused while {self._flight.count} rows are in flight: "
                "recv() them first, or reset() the whole pool"
            )
