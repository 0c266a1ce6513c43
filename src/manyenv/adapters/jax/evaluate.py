"""Exact evaluation as one `while_loop`. It deals episodes to rows as `manyenv.evaluate` does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback

from manyenv.adapters.jax.arguments import is_traced, read_actions
from manyenv.adapters.jax.host import HostBackend
from manyenv.adapters.jax.outputs import Outputs
from manyenv.adapters.jax.pure import PureBackend
from manyenv.adapters.jax.seeds import Seeds, count_from, read_seed
from manyenv.core.argument_checks import positive
from manyenv.core.errors import EnvError
from manyenv.pool.engine import Engine
from manyenv.rollouts.evaluation import MOST_REPLAYS, Evaluation, actions_and_state, episode_seeds

_LONGEST = 2**31 - 1


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class TracedEvaluation(Evaluation):
    """An `Evaluation` that is a pytree of JAX arrays, and whose mean can be traced."""

    @property
    def mean(self) -> Any:
        if not is_traced(self.returns):
            return super().mean
        return jnp.mean(self.returns, axis=tuple(range(np.ndim(self.lengths))))

    def __repr__(self) -> str:
        if is_traced(self.returns) or np.ndim(self.lengths) != 1:
            return f"Evaluation(returns={self.returns!r})"
        return super().__repr__()


class _Scores(NamedTuple):
    """One entry for each episode, or for each row."""

    return_words: Any  # The exact float64.
    returns: Any
    lengths: Any
    capped: Any


class _Play(NamedTuple):
    state: Any
    obs: Any
    memory: Any  # A recurrent policy's state.
    starts: Any
    episode: Any  # Each row's. One past the last for a row that has none.
    dealt: Any
    totals: Any
    lengths: Any
    replays: Any
    scores: _Scores


class SimEvaluator:
    def __init__(
        self,
        engine: Engine,
        backend: HostBackend | PureBackend,
        outputs: Outputs,
        policy: Callable[..., Any],
    ) -> None:
        self._engine, self._backend, self._outputs = engine, backend, outputs
        self._policy = policy
        self._rows = engine.num_envs
        self._can_rest = "rest" in engine.capabilities

    def play(self, episodes: int, seed: Any, memory: Any, cap: int | None) -> Evaluation:
        self._count = count = positive("episodes", episodes)
        self._cap = None if cap is None else min(positive("max_episode_steps", cap), _LONGEST)
        seeds = None if is_traced(seed) else episode_seeds(seed, count)
        first = read_seed(seed if seeds is None else int(seeds[0]))
        scores = jax.jit(self._play)(first, memory)
        if seeds is not None and not is_traced(scores):
            returns = np.array(scores.return_words).view(np.float64)[..., 0]
            lengths = np.array(scores.lengths, np.int64)
            return Evaluation(returns, lengths, seeds, np.array(scores.capped))
        unsigned = jax.dtypes.canonicalize_dtype(np.uint64)
        if seeds is not None and seeds[-1] > np.iinfo(unsigned).max:
            raise ValueError(f"inside jit, the seeds must fit {unsigned}; the last is {seeds[-1]}")
        lowest = jnp.asarray(seed).astype(unsigned) if seeds is None else unsigned.type(seeds[0])
        numbers: Any = lowest + jnp.arange(count, dtype=unsigned)
        return TracedEvaluation(scores.returns, scores.lengths, numbers, scores.capped)

    def _play(self, first: Seeds, memory: Any) -> _Scores:
        count, rows, shape = self._count, self._rows, self._engine.description.reward_shape
        episode = jnp.minimum(jnp.arange(rows, dtype=np.int32), count)
        state, results = self._backend.init(self._seeds(first, episode), learns=False)
        start = _Play(
            state=state,
            obs=self._outputs.observations(results),
            memory=memory,
            starts=jnp.ones(rows, bool),
            episode=episode,
            dealt=jnp.int32(min(rows, count)),
            totals=jnp.zeros((rows, *shape, 2), np.uint32),
            lengths=jnp.zeros(rows, np.int32),
            replays=jnp.zeros(rows, np.int32),
            scores=_Scores(
                jnp.zeros((count, *shape, 2), np.uint32),
                jnp.zeros((count, *shape), float),
                jnp.zeros(count, np.int32),
                jnp.zeros(count, bool),
            ),
        )
        end = lax.while_loop(
            lambda play: jnp.any(play.episode < count), lambda play: self._step(first, play), start
        )
        return end.scores

    def _seeds(self, first: Seeds, episode: jax.Array) -> Seeds:
        return count_from(first, jnp.minimum(episode, self._count - 1))

    def _step(self, first: Seeds, play: _Play) -> _Play:
        if play.memory is None:
            actions, memory = self._policy(play.obs), None
        else:
            actions, memory = actions_and_state(self._policy(play.obs, play.memory, play.starts))
        batches = read_actions(self._engine.description.action, actions, self._rows)
        playing = play.episode < self._count
        mask = playing if self._can_rest else None
        state, results = self._backend.evaluation_step(play.state, batches, mask, play.totals)
        ended = self._outputs.ended(results)
        lengths = play.lengths + 1
        over = ended if self._cap is None else ended | (playing & (lengths >= self._cap))
        totals = results["total_words", None]
        play = play._replace(
            state=state,
            obs=self._outputs.observations(results),
            memory=memory,
            starts=over,
            totals=totals,
            lengths=lengths,
        )
        lost = playing & results.get(("restarted", None), False)
        scores = _Scores(totals, results["total", None], lengths, ~ended)
        return lax.cond(
            over.any(), lambda play: self._move_on(first, play, scores, lost), lambda p: p, play
        )

    def _move_on(self, first: Seeds, play: _Play, scores: _Scores, lost: jax.Array) -> _Play:
        """Score the episodes that are over, and start the next. One that was lost starts again."""
        count, over = self._count, play.starts
        finished = over & (play.episode < count) & ~lost
        places = jnp.where(finished, play.episode, count)
        scores = jax.tree.map(lambda a, b: a.at[places].set(b, mode="drop"), play.scores, scores)
        turns = jnp.cumsum(finished, dtype=np.int32)
        episode = jnp.where(finished, jnp.minimum(play.dealt + turns - 1, count), play.episode)
        replays = jnp.where(finished, 0, play.replays + lost.astype(np.int32))
        if self._engine.restarts:
            give_up = lambda: io_callback(_give_up, None, replays, episode)  # noqa: E731
            lax.cond(replays.max() > MOST_REPLAYS, give_up, lambda: None)
        # Idle rows that cannot rest play on, and are ignored.
        starts = over & (episode < count) if self._can_rest else over
        seeds = self._seeds(first, episode)
        state, results = self._backend.reset(play.state, starts, seeds, learns=False)
        return play._replace(
            state=state,
            obs=self._outputs.observations(results),
            starts=starts,
            episode=episode,
            dealt=jnp.minimum(play.dealt + turns[-1], count),
            totals=jnp.where(starts, 0, play.totals.T).T,
            lengths=jnp.where(starts, 0, play.lengths),
            replays=replays,
            scores=scores,
        )


def _give_up(replays: Any, episode: Any) -> None:
    row = int(np.argmax(np.asarray(replays)))
    lost = f"episode {np.asarray(episode)[row]} was lost {np.asarray(replays)[row]} times"
    raise EnvError(f"{lost}, last on env {row}; the log has the causes", row)
