"""A source of each kind, for the tests that every shard must pass.

To add one, add an entry to `CASES`: a function that returns a new source of `NUM_ENVS` rows.
Its episodes must last at most 6 steps, and its rows must not share a generator.
"""

import functools

from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import manyenv
from manyenv.frontend.choose_source import choose_source, resolve
from manyenv.frontend.kwargs import read_env_kwargs
from manyenv.frontend.request import FactoryFor, Request
from manyenv.sources.multi_agent.source import MultiAgentSource
from manyenv.sources.native.source import NativeSource
from support import simulators
from support.agents import Knockout, Visitors
from support.batches import Climb, Climbs
from support.envs import NESTED, CompiledCounter, Echo
from support.shards import NUM_ENVS, ROWS
from support.snapshots import CompiledDrift, Drift, Drifts, OwnDrift

LIMIT = 5
WITH_STATE = functools.partial(MultiAgentSource, reports_state=True)
# An emulator frame limit. A time limit of the pool's would keep the games from running in lockstep.
SHORT_GAME = {"max_num_frames_per_episode": 20, "noop_max": 0, "use_fire_reset": False}


def chosen(env, limit=LIMIT, require=(), **kwargs):
    """The source that `make` would choose."""
    kwargs = read_env_kwargs(kwargs, None, NUM_ENVS)
    return choose_source(Request(resolve(env), NUM_ENVS, kwargs, limit, (), frozenset(require)))


def tensors():
    from support.tensors import TorchClimbs

    return chosen(TorchClimbs)


def external():
    api = manyenv.External(simulators.COUNTS, simulators.NUMBER)
    # One name for all, so that it does not matter which simulator gets which row.
    for _ in ROWS:
        simulators.background(simulators.count, api, 0, LIMIT)
    return choose_source(Request(api, NUM_ENVS, timeout=simulators.WAIT))


CASES = {
    "Python": lambda: chosen(Drift, pace=manyenv.PerEnv([1.0, 2.0, 3.0, 4.0])),
    "Python with get_state": lambda: chosen(OwnDrift),
    "Python with objects": lambda: chosen(
        Echo, space=spaces.Dict(word=spaces.Text(4), tree=NESTED)
    ),
    "compiled Python": lambda: NativeSource(CASES["Python"]()),
    "parallel agents": lambda: chosen(FactoryFor(WITH_STATE, Visitors)),
    "turn-based agents": lambda: chosen(FactoryFor(WITH_STATE, Knockout)),
    "compiled": lambda: chosen(CompiledDrift, pace=manyenv.PerEnv([1.0, 2.0, 3.0, 4.0])),
    "compiled with infos": lambda: chosen(CompiledCounter),
    "MuJoCo": lambda: chosen("Hopper-v5"),
    "Atari in lockstep": lambda: chosen("ALE/Pong-v5", None, **SHORT_GAME),
    "Atari": lambda: chosen("ALE/Pong-v5", require=["rest"], noop_max=0),
    "batched": lambda: chosen(Climbs),
    "batched with rests and state": lambda: chosen(Drifts),
    "batched tensors": tensors,
    "vector env": lambda: chosen(SyncVectorEnv([Climb] * NUM_ENVS)),
    "external": external,
}
