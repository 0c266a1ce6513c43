"""`manyenv.collect`."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from gymnasium.vector import AutoresetMode, VectorWrapper

from manyenv.core.argument_checks import positive
from manyenv.core.machine import usable_memory
from manyenv.multi.flat import FlatPool
from manyenv.multi.pool import MultiPool, engine_under
from manyenv.pool.current_info import current_info
from manyenv.pool.engine import Engine
from manyenv.pool.loan import Loan
from manyenv.pool.pool import Pool
from manyenv.pool.stages.statistics import EpisodeStatistics
from manyenv.rollouts import remote, worker_parts
from manyenv.rollouts.borrowing import MoveCheck, Player
from manyenv.rollouts.infos import InfoRecorder, read_info_keys, without_finals
from manyenv.rollouts.recorder import AgentRecorder, RolloutRecorder
from manyenv.rollouts.rollout import USER, Rollout, Transitions
from manyenv.rollouts.tracks import Tracks
from manyenv.rollouts.vector_wrappers import WrappedPool, is_wrapped_pool

# Asking the system what is free takes as long as a small rollout does.
_WORTH_CHECKING_BYTES = 2**27
# No accelerator has this much memory.
_MOST_DEVICE_BYTES = 2**44


def collect(
    envs: Pool | VectorWrapper | MultiPool | FlatPool,
    policy: Callable[..., Any],
    steps: int,
    *,
    with_info: bool = False,
    info_keys: Iterable[Any] = (),
    on_workers: bool = False,
) -> Rollout:
    """Step every row `steps` times, and return the transitions, whatever the pool's mode.

    It goes on from where the pool is. A pool that has never been reset is reset first, unseeded.

    Args:
        envs: A pool with the capability "masked_reset", or in SameStep mode. It may be under
            vector wrappers. From a `MultiPool`, each field of the result is a dict by agent.
        policy: `policy(obs) -> actions`, on a batch of all the pool's rows.
        steps: How many steps each row takes.
        with_info: Call the policy as `policy(obs, info)`, with the info of its observations.
        info_keys: The entries of the info whose value at each step goes in the result.
        on_workers: On Ray, send a copy of the policy to each worker, for that worker's rows.
    """
    wrapped = WrappedPool(envs, USER, owns=False) if is_wrapped_pool(envs) else None
    engine = wrapped.engine if wrapped else engine_under(envs, USER, owns=False)
    steps = positive("steps", steps)
    _require_room(engine, steps)
    flat, keys = isinstance(envs, FlatPool), read_info_keys(info_keys)
    player = Player(policy, flat, bool(with_info), keys, bool(on_workers))
    if on_workers:
        remote.require_able(engine, USER, is_wrapped=bool(wrapped))

    def play(engine: Engine) -> Rollout:
        gather = _collect_on_workers if on_workers else _collect_here
        return gather(player, steps, engine).rollout(engine, flat)

    if wrapped:
        wrapped.require_masks()
        if with_info:
            current_info(engine, USER)  # It refuses here what the wrappers could not be told.
        return wrapped.lend(play, goes_on=True)
    return play(engine)


def _require_room(engine: Engine, steps: int) -> None:
    step_bytes = engine.num_envs * engine.description.transition_bytes()
    if steps * step_bytes > _WORTH_CHECKING_BYTES:
        device = engine.description.device
        on_host = device is None or device.device.type == "cpu"
        usable = usable_memory() if on_host else _MOST_DEVICE_BYTES
        if steps * step_bytes > usable:
            room = f"{usable / 2**30:,.1f} GiB is available" if on_host else "no device has that"
            raise MemoryError(
                f"collect(steps={steps:,}) needs {steps * step_bytes >> 30:,} GiB of memory or "
                f"more ({step_bytes:,} bytes for a step of all {engine.num_envs:,} envs), and "
                f"{room}. Collect fewer steps at a time: each call goes on from the last"
            )


def _collect_here(player: Player, steps: int, engine: Engine) -> Transitions:
    return _record(player, Tracks((steps, engine.num_envs), engine.ops), engine)


def _record(player: Player, tracks: Tracks, engine: Engine) -> Transitions:
    policy, with_info = player.policy_for(engine), player.with_info
    kind = AgentRecorder if engine.description.agents else RolloutRecorder
    recorder = kind(engine, tracks, player.info_keys)

    def record(loan: Loan) -> None:
        _require_episodes(engine)
        info = current_info(engine, USER) if with_info else {}
        check, current = MoveCheck(engine, loan, USER), engine.observations()
        for t in range(tracks.shape[0]):
            recorder.obs.write(t, current)
            actions = policy(current, without_finals(info)) if with_info else policy(current)
            check.after_policy()
            current, info = recorder.step(t, actions)
            check.after_own_move()

    settings = {"dense_finals": True, "env_infos": player.sees_infos}
    engine.lend(USER, AutoresetMode.SAME_STEP, record, **settings)
    return recorder.transitions()


def _require_episodes(engine: Engine) -> None:
    if engine.episodes.is_new:
        engine.reset(automatic=True)
    engine.episodes.require_started()


def _collect_on_workers(player: Player, steps: int, engine: Engine) -> Transitions:
    blocks, agents = engine.blocks, engine.description.agents

    def gather(loan: Loan) -> Transitions:
        _require_episodes(engine)
        if player.with_info:
            current_info(engine, USER)  # It refuses here what the workers could not know.
        job = functools.partial(_collect_part, player, steps)
        parts = remote.play(engine, USER, [job] * len(blocks), with_info=player.with_info)
        infos = InfoRecorder(player.info_keys, steps * engine.num_envs, agents)
        transitions = worker_parts.assemble(parts, blocks, infos)
        if statistics := engine.find(EpisodeStatistics):
            ended = transitions.terminated | transitions.truncated
            statistics.add_steps(transitions.reward, transitions.valid, ended, transitions.over)
        return transitions

    return engine.lend(USER, AutoresetMode.SAME_STEP, gather)


def _collect_part(player: Player, steps: int, engine: Engine) -> worker_parts.WorkerPart:
    tracks = worker_parts.WorkerTracks((steps, engine.num_envs))
    return tracks.part_of(_record(player, tracks, engine))
