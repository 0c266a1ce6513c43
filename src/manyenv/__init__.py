"""Run many reinforcement-learning environments at once.

The names below, and the envs in `manyenv.envs`, are the public interface.
"""

import importlib as _importlib
import typing as _typing

from manyenv import envs as envs
from manyenv import spaces
from manyenv.adapters import namespace_ids as _namespace_ids

if _typing.TYPE_CHECKING:
    from manyenv.adapters.dm_env import to_dm_env
    from manyenv.adapters.jax import to_jax
    from manyenv.adapters.poll import to_poll
    from manyenv.adapters.registration import register
    from manyenv.adapters.rllib import register_rllib
    from manyenv.adapters.sb3 import to_sb3
    from manyenv.adapters.torchrl import to_torchrl
    from manyenv.core.errors import CompileError, EnvError
    from manyenv.core.recipe import PerEnv
    from manyenv.frontend.check import check
    from manyenv.frontend.make import make
    from manyenv.frontend.make_multi import make_multi
    from manyenv.frontend.normalize import normalize
    from manyenv.pool.pool import Pool
    from manyenv.pool.snapshots.snapshot import Snapshot
    from manyenv.pool.video.recorder import record_video
    from manyenv.rollouts.collect import collect
    from manyenv.rollouts.evaluate import evaluate
    from manyenv.serving.client import Client
    from manyenv.serving.server import serve
    from manyenv.sources.batched.env import BatchedEnv
    from manyenv.sources.compiled.env import CompiledEnv
    from manyenv.sources.compiled.fields import array
    from manyenv.sources.external.external import External

__version__: str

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

# Each is imported on first use: every worker imports this package, and needs almost none of them.
_MODULES = {
    "BatchedEnv": "sources.batched.env",
    "Client": "serving.client",
    "CompileError": "core.errors",
    "CompiledEnv": "sources.compiled.env",
    "EnvError": "core.errors",
    "External": "sources.external.external",
    "PerEnv": "core.recipe",
    "Pool": "pool.pool",
    "Snapshot": "pool.snapshots.snapshot",
    "array": "sources.compiled.fields",
    "check": "frontend.check",
    "collect": "rollouts.collect",
    "evaluate": "rollouts.evaluate",
    "make": "frontend.make",
    "make_multi": "frontend.make_multi",
    "normalize": "frontend.normalize",
    "record_video": "pool.video.recorder",
    "register": "adapters.registration",
    "register_rllib": "adapters.rllib",
    "serve": "serving.server",
    "to_dm_env": "adapters.dm_env",
    "to_jax": "adapters.jax",
    "to_poll": "adapters.poll",
    "to_sb3": "adapters.sb3",
    "to_torchrl": "adapters.torchrl",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return _importlib.import_module("importlib.metadata").version(__name__)
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = _importlib.import_module(f"{__name__}.{_MODULES[name]}")
        value = globals()[name] = getattr(module, name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_namespace_ids.register_all()
