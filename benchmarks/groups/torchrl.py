"""TorchRL's `Collector`, with its random policy, over a pool and over TorchRL's own batches."""

import functools

from timing import CORES, Contender

# Steps of each env in one of the collector's batches.
STEPS = 16


def measure(results, arguments):
    work, settings = "TorchRL Collector, CartPole, 64 envs", ("CartPole-v1", 64)
    field = {
        "manyenv": Contender("groups.torchrl.pooled", *settings),
        "SerialEnv": Contender("groups.torchrl.serial", *settings),
        # A `SerialEnv` for each core: a process for each env would be 64 copies of torch.
        "ParallelEnv": Contender("groups.torchrl.parallel", *settings, workers=min(CORES, 8)),
    }
    speeds = results.race(work, field, rounds=min(arguments.rounds, 9))
    results.ratio(work, speeds, "SerialEnv and ParallelEnv", ("SerialEnv", "ParallelEnv"), 10)


def pooled(env_id, n):
    import manyenv

    return _collecting(manyenv.to_torchrl(manyenv.make(env_id, n)))


def serial(env_id, n):
    return _collecting(_serial_env(env_id, n))


def parallel(env_id, n, workers):
    from torchrl.envs import ParallelEnv

    while n % workers:
        workers -= 1
    block = functools.partial(_serial_env, env_id, n // workers)
    return _collecting(ParallelEnv(workers, block, mp_start_method="fork"))


def _serial_env(env_id, n):
    from torchrl.envs import GymEnv, SerialEnv

    return SerialEnv(n, functools.partial(GymEnv, env_id, categorical_action_encoding=True))


def _collecting(env):
    import torch
    from torchrl.collectors import Collector

    torch.set_num_threads(1)
    env.set_seed(0)
    collector = Collector(env, frames_per_batch=STEPS * env.batch_size.numel())
    batches = iter(collector)

    def step():
        return next(batches)

    step.steps = STEPS
    return step, collector.shutdown
