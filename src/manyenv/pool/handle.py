"""What adapters, rollouts and multi-agent pools may do with a pool, beyond its public interface."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorWrapper

from manyenv.core.errors import Unsupported
from manyenv.core.layout import Layout
from manyenv.core.shard import Query, RemoteJob, env_objects
from manyenv.pool.flight import Flight
from manyenv.pool.normalization.normalizer import Normalizer
from manyenv.pool.normalization.stage import Stage
from manyenv.pool.pool import Pool, Step
from manyenv.pool.video.filming import Filming, Reel


class Handle:
    """They step through the pool's own methods, so statistics and restarts hold under them too.

    Attributes:
        pool: The pool.
        description: Its layouts, and its device if it keeps tensors.
        observation_layout: That of the observations as the pool returns them.
        source: The recipe that it was built from.
        place: Array operations for its arrays or tensors.
    """

    def __init__(self, envs: Any, user: str, owns: bool = True) -> None:
        """`user`, such as "to_sb3()", is named in errors.

        One that `owns` the pool keeps it from its `set_mode` on, so its refusals come before that.
        """
        if not isinstance(envs, Pool):
            hint = " Leave out the vector wrappers." if isinstance(envs, VectorWrapper) else ""
            raise TypeError(f"{user} takes a pool from manyenv.make, got {envs!r:.80}.{hint}")
        envs._require_open()
        if owns and envs._owner not in (None, user):
            # It would change the autoreset mode, and the first would misread every ending.
            raise RuntimeError(f"{envs._owner} owns this pool: make another for {user}")
        self.pool = envs
        self.description = envs._description
        self.observation_layout = Layout(envs.single_observation_space, "observation")
        self.source = envs._source
        self.ops = self.description.ops
        self._user, self._owns = user, owns

    def require(self, *capabilities: str) -> None:
        for capability in capabilities:
            self.pool._require(capability, self._user)

    def require_open(self) -> None:
        self.pool._require_open()

    def require_idle(self, what: str, rows: np.ndarray | None = None) -> None:
        """Refuse `what` if the pool is closed, or if any row, or any of `rows`, is in flight."""
        if rows is None:
            return self.pool._require_idle(what)
        self.pool._require_open()
        self.pool._flight.refuse_flying(rows)

    def refuse_restarts(self, allowed: bool) -> None:
        """For a trainer that cannot drop a row, and so would learn from a step lost to a fault."""
        if self.restarts and not allowed:
            raise Unsupported(
                f"{self._user} cannot drop the steps that on_error='restart' loses: the trainer "
                "would see each as a real one, with reward 0, that ends in a truncation. To accept "
                "that, pass allow_restarts=True"
            )

    def set_mode(self, mode: AutoresetMode, dense_finals: bool = False) -> None:
        """Change how the pool resets. Under SameStep, rows that wait for a reset get it now.

        With `dense_finals`, SameStep's `info["final_obs"]` comes at every step as a whole batch:
        the last observation of each row that ended, and the current one of every other row.
        """
        pool = self.pool
        pool._require_idle(self._user)
        if mode is not pool.autoreset_mode:
            self.require("masked_reset")
            if mode is AutoresetMode.SAME_STEP and self.ops.may_have(pool._episodes.ended):
                pool.reset(mask=pool._episodes.ended)
        pool._set_mode(mode, dense_finals)
        if self._owns:
            pool._owner = self._user

    def skip_env_infos(self) -> None:
        """Until the mode is next set, steps need not batch the envs' own infos."""
        self.pool._env_infos = False

    @contextmanager
    def borrowed(self, mode: AutoresetMode, dense_finals: bool = False) -> Iterator[None]:
        """`set_mode`, for the length of a block."""
        pool = self.pool
        before = pool.autoreset_mode, pool._dense_finals
        self.set_mode(mode, dense_finals)
        try:
            yield
        finally:
            if not pool.closed:
                pool._set_mode(*before)

    @property
    def is_new(self) -> bool:
        """Whether the pool has never been reset."""
        return self.pool._episodes.is_new

    @property
    def waiting(self) -> np.ndarray:
        """The mask of the rows with no episode under way."""
        episodes = self.pool._episodes
        return episodes.ended | ~episodes.started

    @property
    def restarts(self) -> bool:
        """Whether the pool has `on_error="restart"`, so that a step may be lost to a fault."""
        return self.pool._restarts is not None

    @property
    def has_statistics(self) -> bool:
        return self.pool._statistics is not None

    def watch(self, access: Callable[[], None], close: Callable[[], None] | None = None) -> None:
        """Run `access` before each `call`, `set_attr` and the like, and `close` before closing."""
        self.pool._before_access, self.pool._before_close = access, close

    def ask_shards(self, ask: Callable[[Any, list[int]], list[Any]]) -> list[tuple[range, Any]]:
        """Each shard's block, and its answer to a `Query` about its first row."""
        pool = self.pool
        pool._require_idle(self._user)
        pool._settle()
        blocks = pool._executor.blocks
        answers = pool._executor.access(Query([block.start for block in blocks], ask))
        return list(zip(blocks, answers, strict=True))

    def recv_ready(self, timeout: float | None, own_infos: dict[int, Any]) -> Step | None:
        """`recv` for every row that is ready. None if none is in flight, or none is in time.

        The infos that envs gave one by one are not batched, but put in `own_infos` by row.
        """
        return self.pool._recv_ready(timeout, own_infos)

    def env_objects(self) -> list[Any]:
        """Each row's own env, not a copy, if the rows have such objects in this process."""
        pool = self.pool
        if pool.backend not in ("inline", "threads") or not self.source.traits.has_wrappers:
            return []
        envs = pool._access(Query(list(range(pool.num_envs)), env_objects))
        return [env for env in envs if env is not None]

    @property
    def is_plain(self) -> bool:
        """Whether the pool hands on its envs' results as they are, and does nothing besides."""
        return not (self.restarts or self.pool._stage or self.pool._filming)

    def observations(self) -> Any:
        """What every row last showed. Raises if some row has no episode."""
        self.pool._episodes.require_started()
        return self.pool._observations()

    def last_observations(self) -> list[Any]:
        """Each leaf of the latest observations, as the envs gave them. These are views."""
        return self.pool._buffers.observations

    def last_actions(self) -> list[Any]:
        """Each leaf of the latest step's actions, as the envs got it. These are views."""
        return self.pool._buffers.actions

    def last_rewards(self) -> np.ndarray:
        """The latest step's rewards, as the envs gave them. This may be a view."""
        return self.ops.fetch(self.pool._buffers.rewards)

    def normalize(self, normalizer: Normalizer, learns: bool) -> None:
        pool = self._unowned()
        if pool._stage is not None:
            raise RuntimeError("the pool is normalised already")
        pool._stage = Stage(normalizer, pool._buffers, learns)
        pool._shown = pool._stage.shown
        pool._equip()
        pool.single_observation_space = normalizer._space(self.description.observation.tree)
        vars(pool).pop("observation_space", None)
        if not self.is_new:
            self.end_episodes("was not normalised when its episode began")

    @contextmanager
    def not_learning(self) -> Iterator[None]:
        """Leave any running statistics as they are, for the length of a block."""
        stage = self.pool._stage
        learns = stage is not None and stage.learns
        try:
            if stage is not None:
                stage.learns = False
            yield
        finally:
            if stage is not None:
                stage.learns = learns

    def film(self, reels: dict[int, Reel]) -> Filming:
        pool = self._unowned()
        self.require("masked_reset")
        if self.source.traits.resets_before_render:
            raise Unsupported(
                f"{self._user} cannot get an episode's last frame from a {self.source.name} that "
                "resets in the same step: build that vector env with another autoreset_mode"
            )
        if pool._filming is not None:
            pool._filming.start(reels)
            return pool._filming
        restarted = pool._restarts.restarted if pool._restarts else None
        pool._filming = Filming(pool._executor, pool._buffers, self.ops, reels, restarted)
        # So that the files are finished if the pool is never closed.
        weakref.finalize(pool, pool._filming.stop)
        pool._executor = pool._filming
        pool._flight = Flight(pool._filming, pool.num_envs)
        return pool._filming

    def _unowned(self) -> Pool:
        self.pool._require_idle(self._user)
        if self.pool._owner is not None:
            raise RuntimeError(f"call {self._user} before {self.pool._owner}, which owns the pool")
        return self.pool

    @property
    def blocks(self) -> list[range]:
        """Each worker's rows."""
        return self.pool._executor.blocks

    def visit(self, visits: list[RemoteJob]) -> list[Any]:
        """Have each Ray worker move its rows by itself."""
        pool = self.pool
        pool._settle()
        try:
            return pool._executor.visit(visits)  # type: ignore[attr-defined]
        except BaseException as error:
            pool._recover(error)
            raise

    def assume_started(self) -> None:
        """For a pool over envs whose episodes are under way, and whose buffers show them."""
        self.pool._episodes.plan_reset(None, False, others_rest=True)

    def count_steps(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        """Bring the episode statistics up to date with steps that were taken on the workers."""
        if statistics := self.pool._statistics:
            for step in zip(rewards, np.ones_like(ended), ended, strict=True):
                statistics.add(None, *step)

    def end_episodes(self, reason: str) -> None:
        """Every row will need a reset. `reason` follows "env 0" in the error if it has none."""
        if not self.pool.closed:
            self.pool._drop_work(reason)
