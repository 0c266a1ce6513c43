"""`manyenv.collect`."""

import functools
from collections.abc import Callable
from typing import Any

from gymnasium.vector import AutoresetMode

from manyenv.core.errors import positive
from manyenv.core.machine import usable_memory
from manyenv.multi.flat import FlatPool
from manyenv.multi.pool import MultiPool, engine_under
from manyenv.pool.engine import Engine
from manyenv.pool.loan import Loan
from manyenv.pool.pool import Pool
from manyenv.pool.stages.statistics import EpisodeStatistics
from manyenv.rollouts import remote, worker_parts
from manyenv.rollouts.borrowing import MoveCheck, policy_by_agent
from manyenv.rollouts.recorder import AgentRecorder, Recorder
from manyenv.rollouts.rollout import Rollout, Transitions

_USER = "collect()"
# Asking the system what is free takes as long as a small rollout does.
_WORTH_CHECKING_BYTES = 2**27
# No accelerator has this much memory.
_MOST_DEVICE_BYTES = 2**44


def collect(
    envs: Pool | MultiPool | FlatPool,
    policy: Callable[[Any], Any],
    steps: int,
    *,
    on_workers: bool = False,
) -> Rollout:
    """Step every row `steps` times, and return the transitions, whatever the pool's mode.

    It goes on from where the pool is. A pool that has never been reset is reset first, unseeded.

    Args:
        envs: A pool with the capability "masked_reset", or in SameStep mode. From a `MultiPool`,
            each field of the result is a dict by agent.
        policy: `policy(obs) -> actions`, on a batch of all the pool's rows.
        steps: How many steps each row takes.
        on_workers: On Ray, send a copy of the policy to each worker, for that worker's rows.
    """
    engine, flat = engine_under(envs, _USER, owns=False), isinstance(envs, FlatPool)
    steps = positive("steps", steps)
    _require_room(engine, steps)
    play = _collect_on_workers if on_workers else _collect
    return play(policy, steps, flat, engine).rollout(engine, flat)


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


def _collect(policy: Callable[[Any], Any], steps: int, flat: bool, engine: Engine) -> Transitions:
    policy = policy_by_agent(policy, engine) if flat else policy
    recorder = (AgentRecorder if engine.description.agents else Recorder)(engine, steps)

    def record(loan: Loan) -> None:
        _require_episodes(engine)
        check, current = MoveCheck(engine, loan, _USER), engine.observations()
        for t in range(steps):
            recorder.obs.write(t, current)
            actions = policy(current)
            check.after_policy()
            current = recorder.step(t, actions)
            check.after_own_move()

    engine.lend(_USER, AutoresetMode.SAME_STEP, record, dense_finals=True)
    return recorder.transitions()


def _require_episodes(engine: Engine) -> None:
    if engine.episodes.is_new:
        engine.reset()
    engine.episodes.require_started()


def _collect_on_workers(
    policy: Callable[[Any], Any], steps: int, flat: bool, engine: Engine
) -> Transitions:
    blocks = remote.require_able(engine, _USER)

    def gather(loan: Loan) -> Transitions:
        _require_episodes(engine)
        job = functools.partial(_collect_part, policy, steps, flat)
        transitions = worker_parts.assemble(remote.play(engine, _USER, [job] * len(blocks)), blocks)
        if statistics := engine.find(EpisodeStatistics):
            ended = transitions.terminated | transitions.truncated
            statistics.add_steps(transitions.reward, transitions.valid, ended, transitions.over)
        return transitions

    return engine.lend(_USER, AutoresetMode.SAME_STEP, gather)


def _collect_part(
    policy: Callable[[Any], Any], steps: int, flat: bool, engine: Engine
) -> worker_parts.WorkerPart:
    return worker_parts.part_of(_collect(policy, steps, flat, engine))
