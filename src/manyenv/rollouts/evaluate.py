"""`manyenv.evaluate`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

import numpy as np
from gymnasium.vector import VectorWrapper

from manyenv.core.agents import Agent
from manyenv.core.argument_checks import positive_or_none
from manyenv.multi.flat import FlatPool
from manyenv.multi.pool import MultiPool, engine_under
from manyenv.pool.engine import Engine
from manyenv.pool.pool import Pool
from manyenv.rollouts import remote
from manyenv.rollouts.borrowing import Player
from manyenv.rollouts.evaluation import Evaluation, by_agent, read_episodes
from manyenv.rollouts.evaluator import USER, Scores, play
from manyenv.rollouts.infos import InfoRecorder, read_info_keys, with_infos
from manyenv.rollouts.vector_wrappers import WrappedPool, is_wrapped_pool


@overload
def evaluate(
    envs: Pool | VectorWrapper,
    policy: Callable[..., Any],
    episodes: int | None = None,
    seed: int = 0,
    *,
    seeds: Sequence[int] | np.ndarray | None = None,
    state: Any = None,
    with_info: bool = False,
    info_keys: Iterable[Any] = (),
    max_episode_steps: int | None = None,
    progress: bool = True,
    on_workers: bool = False,
) -> Evaluation: ...
@overload
def evaluate(
    envs: MultiPool | FlatPool,
    policy: Callable[..., Any],
    episodes: int | None = None,
    seed: int = 0,
    *,
    seeds: Sequence[int] | np.ndarray | None = None,
    state: Any = None,
    with_info: bool = False,
    info_keys: Iterable[Any] = (),
    max_episode_steps: int | None = None,
    progress: bool = True,
    on_workers: bool = False,
) -> dict[Agent, Evaluation]: ...


def evaluate(
    envs: Pool | VectorWrapper | MultiPool | FlatPool,
    policy: Callable[..., Any],
    episodes: int | None = None,
    seed: int = 0,
    *,
    seeds: Sequence[int] | np.ndarray | None = None,
    state: Any = None,
    with_info: bool = False,
    info_keys: Iterable[Any] = (),
    max_episode_steps: int | None = None,
    progress: bool = True,
    on_workers: bool = False,
) -> Evaluation | dict[Agent, Evaluation]:
    """Play exactly `episodes` episodes, each to its end. Episode k is reset with `seed + k`.

    For a policy that treats each row alone and deterministically, the result does not depend on
    the pool's size, backend or autoreset mode. The pool needs a reset afterwards.

    Args:
        envs: A pool with the capabilities "seed" and "masked_reset", which may be under vector
            wrappers. From a multi-agent one, flattened or not, the result is a dict with each
            agent's evaluation.
        policy: `policy(obs) -> actions`, on a batch of all the pool's rows.
        episodes: How many to play.
        seed: The first episode's seed.
        seeds: In place of those two, the seed of each episode to play.
        state: The first state of a recurrent policy, which is then called as
            `policy(obs, state, starts) -> actions, state`. `starts` marks the rows that show an
            episode's first observation, and whose state the policy must clear.
        with_info: Give the policy the info of its observations too, as its second argument.
        info_keys: The entries of the info whose last value in each episode goes in the result.
        max_episode_steps: Cuts an episode at this length, for envs that may never end.
        progress: Show a progress bar.
        on_workers: On Ray, send a copy of the policy to each worker, with a share of the episodes.
    """
    wrapped = WrappedPool(envs, USER, owns=False) if is_wrapped_pool(envs) else None
    engine = wrapped.engine if wrapped else engine_under(envs, USER, owns=False)
    engine.require("masked_reset", USER)
    engine.require("seed", USER)
    chosen = read_episodes(episodes, seed, seeds)
    cap = positive_or_none("max_episode_steps", max_episode_steps)
    player = Player(policy, isinstance(envs, FlatPool), bool(with_info), read_info_keys(info_keys))
    here = functools.partial(play, player, chosen, state, cap, progress=progress)
    if on_workers:
        remote.require_able(engine, USER, is_wrapped=bool(wrapped))
        scores = _play_on_workers(player._replace(on_worker=True), chosen, state, cap, engine)
    elif wrapped:
        engine.end_episodes(f"was used by {USER}")
        scores = wrapped.lend(here, goes_on=False)
    else:
        scores = here(engine)
    infos = scores.infos.batches((len(chosen),), USER)
    result = Evaluation(scores.returns, scores.lengths, chosen, scores.capped)
    if agents := engine.description.agents:
        return by_agent(result, agents, infos)
    return with_infos(result, infos[0])


def _play_on_workers(
    player: Player, seeds: np.ndarray, state: Any, cap: int | None, engine: Engine
) -> Scores:
    blocks, count, agents = engine.blocks, engine.num_envs, engine.description.agents
    edges = [len(seeds) * block.start // count for block in blocks[1:]]
    each = len(agents or ()) if player.flat else 1  # The policy's rows for an env.
    states = [
        remote.rows_of(state, range(block.start * each, block.stop * each), count * each)
        for block in blocks
    ]
    jobs = [
        functools.partial(_play_share, player, share, own, cap)
        for share, own in zip(np.split(seeds, edges), states, strict=True)
    ]
    engine.end_episodes(f"was used by {USER}")
    parts, infos = (
        remote.play(engine, USER, jobs),
        InfoRecorder(player.info_keys, len(seeds), agents),
    )
    for places, part in zip(np.split(np.arange(len(seeds)), edges), parts, strict=True):
        if part:
            infos.take_in(places, part.infos)
    columns = zip(*(part[:3] for part in parts if part), strict=True)
    returns, lengths, capped = map(np.concatenate, columns)
    return Scores(returns, lengths, capped, infos)


def _play_share(player: Player, seeds: np.ndarray, *settings: Any) -> Scores | None:
    return play(player, seeds, *settings) if len(seeds) else None
