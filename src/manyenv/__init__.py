"""Run many reinforcement-learning environments at once.

The names below, and the envs in `manyenv.envs`, are the public interface.
"""

from manyenv import spaces
from manyenv.adapters import registration as _registration
from manyenv.adapters.dm_env import to_dm_env
from manyenv.adapters.jax import to_jax
from manyenv.adapters.poll import to_poll
from manyenv.adapters.registration import register
from manyenv.adapters.rllib import register_rllib
from manyenv.adapters.sb3 import to_sb3
from manyenv.adapters.torchrl import to_torchrl
from manyenv.core.errors import CompileError, EnvError
from manyenv.frontend.check import check
from manyenv.frontend.kwargs import PerEnv
from manyenv.frontend.make import make
from manyenv.frontend.normalize import normalize
from manyenv.frontend.video import record_video
from manyenv.multi.make import make_multi
from manyenv.pool.pool import Pool
from manyenv.pool.snapshots.snapshot import Snapshot
from manyenv.rollouts.collect import collect
from manyenv.rollouts.evaluate import evaluate
from manyenv.serving.client import Client
from manyenv.serving.server import serve
from manyenv.sources.batched.env import BatchedEnv
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.compiled.fields import array
from manyenv.sources.external.external import External

__all__ = [
    "BatchedEnv",
    "Client",
    "CompileError",
    "CompiledEnv",
    "EnvError",
    "External",
    "PerEnv",
    "Pool",
    "Snapshot",
    "array",
    "check",
    "collect",
    "evaluate",
    "make",
    "make_multi",
    "normalize",
    "record_video",
    "register",
    "register_rllib",
    "serve",
    "spaces",
    "to_dm_env",
    "to_jax",
    "to_poll",
    "to_sb3",
    "to_torchrl",
]

_registration.register_built_in()
