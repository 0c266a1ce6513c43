"""Reads the public interface from the code, alike on every version of Python and Gymnasium."""

import ast
import importlib
import inspect
import re
from functools import cached_property

import numpy as np

import manyenv
import manyenv.envs
from manyenv.sources.compiled.fields import fields_of

MODULES = (manyenv, manyenv.spaces, manyenv.envs)
# Classes that users get from a call but never name, by the extra that their module needs.
RETURNED = {
    "core": (
        "rollouts.evaluation.Evaluation",
        "rollouts.rollout.Rollout",
        "pool.normalization.normalizer.Normalizer",
        "pool.video.recorder.Recorder",
        "multi.pool.MultiPool",
        "multi.flat.FlatPool",
        "adapters.poll.poller.Poller",
        "adapters.poll.external.ExternalPoll",
        "serving.server.Server",
    ),
    "jax": ("adapters.jax.sim.Sim", "adapters.jax.outputs.TimeStep"),
    "sb3": ("adapters.sb3.vec_env.PoolVecEnv",),
    "torchrl": ("adapters.torchrl.env.PoolEnv",),
    "dm-env": ("adapters.dm_env.env.PoolEnvironment",),
}
_PROTOCOLS = ("__enter__", "__getitem__", "__len__")


def exported(module):
    """Its functions and classes."""
    values = (getattr(module, name) for name in module.__all__)
    return [value for value in values if not inspect.ismodule(value)]


def returned(extra):
    paths = (f"manyenv.{path}".rpartition(".") for path in RETURNED[extra])
    return [getattr(importlib.import_module(module), name) for module, _, name in paths]


def is_built_by_users(cls):
    """The constructors of the other classes are ours to change."""
    is_exported = any(cls in exported(module) for module in MODULES)
    return is_exported and cls not in (manyenv.Pool, manyenv.Snapshot) and "__init__" in _own(cls)


def signature(function, drop_first=False):
    """The names, kinds and defaults of its parameters."""
    parameters = list(inspect.signature(function).parameters.values())[drop_first:]
    text = str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))
    return re.sub(r"<class '(.*?)'>", r"\1", text)


def constructor(cls):
    return signature(cls.__init__, drop_first=True) if is_built_by_users(cls) else ""


def methods(cls):
    """By name, without those that are inherited from another library."""
    found = {name: getattr(value, "__func__", value) for name, value in _own(cls).items()}
    return {
        name: function
        for name, function in found.items()
        if inspect.isfunction(function) and (name[0] != "_" or name in _PROTOCOLS)
    }


def properties(cls):
    own = _own(cls).items()
    return {n: v for n, v in own if isinstance(v, property | cached_property) and n[0] != "_"}


def attributes(cls):
    """Every other public name. A built-in env's state is its own business."""
    names = set(properties(cls))
    if cls not in exported(manyenv.envs):
        names.update(_own(cls))
        for base in _ours(cls):
            names.update(inspect.get_annotations(base), _set_on_self(base))
    return sorted(name for name in names - methods(cls).keys() if name[0] != "_")


def parameters(cls):
    """What a built-in env takes as `**parameters`, with the defaults."""
    if cls not in exported(manyenv.envs):
        return []
    names = (name for name, field in fields_of(cls).items() if field.is_parameter)
    return [f"{name}={_short(getattr(cls, name))}" for name in names if name[0] != "_"]


def bases(cls):
    """The nearest classes above it that users know: an exported one, or another library's."""
    known = (b for b in cls.__mro__[1:] if b not in _ours(cls))
    return [base for base in known if base not in (object, tuple)][:1]


def _ours(cls):
    """It, and those of its bases that users do not know."""
    hidden = (base for base in cls.__mro__[1:] if base not in exported(manyenv))
    return [cls, *(base for base in hidden if base.__module__.startswith("manyenv."))]


def _own(cls):
    own = {}
    for base in _ours(cls):
        own |= {name: value for name, value in vars(base).items() if name not in own}
    return own


def _set_on_self(cls):
    nodes = ast.walk(ast.parse(inspect.getsource(cls)))
    stores = (n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    return [node.attr for node in stores if ast.unparse(node.value) == "self"]


def _short(value):
    if isinstance(value, np.ndarray):
        return repr(value.tolist()) if 0 < value.size <= 4 else "..."
    return repr(value)
