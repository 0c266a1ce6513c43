"""`info_keys`: entries of the envs' infos as entries of a TensorDict."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from manyenv.adapters.torchrl.entries import WIDER, Key, allowed_key
from manyenv.adapters.trial import try_infos
from manyenv.core.batching import Info
from manyenv.core.device import NumpyOps
from manyenv.core.errors import Unsupported, did_you_mean
from manyenv.core.infos import is_mask
from manyenv.core.layout import Layout, Path, path_name
from manyenv.core.values import SpaceMismatch, on_host
from manyenv.pool.engine import Engine
from manyenv.rollouts.infos import read_info_keys

_USER = "to_torchrl()"
_TRIAL_STEPS = 4
# TorchRL's own keys, and the adapter's.
_TAKEN = frozenset(
    {"observation", "action", "reward", "done", "terminated", "truncated", "next", "collector"}
    | {"episode", "restarted"}
)
_REMEDY = "Give its dtype or its space, as in info_keys={'key': np.float32}"


class InfoEntry(NamedTuple):
    """One array of the info. `shape` is one row's."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def key(self) -> Key:
        first, *rest = (allowed_key(str(key)) for key in self.path)
        first = f"env_{first}" if first in _TAKEN else first
        return (first, *rest) if rest else first

    def read(self, info: Info, count: int, ops: NumpyOps) -> Any:
        """A batch of its own, with 0 for the rows that gave none."""
        value: Any = info
        for key in self.path:
            if not isinstance(value, dict) or key not in value:
                return ops.zeros((count, *self.shape), self.dtype)
            value = value[key]
        value = value != 0 if self.path[-1] == "action_mask" else value
        try:
            name = path_name("info", self.path)
            return ops.copy(ops.conform(value, (count, *self.shape), self.dtype, name))
        except SpaceMismatch as mismatch:
            raise ValueError(f"{mismatch}. {_REMEDY}") from None


def info_entries(engine: Engine, wanted: Iterable[Any] | Mapping[Any, Any]) -> list[InfoEntry]:
    """Unless their forms are given or fixed, this tries the envs out."""
    keys = read_info_keys(wanted)
    if isinstance(wanted, Mapping):
        return [entry for key in keys for entry in _declared((key,), wanted[key])]
    found: dict[Path, InfoEntry] = {}
    if keys and engine.source.traits.infos_in_buffers:
        infos = [engine.latest_info()]
        known = [key for key in infos[0] if not is_mask(infos[0], key)]
        for key in set(keys) - set(known):
            raise ValueError(f"the env has no info[{key!r}].{did_you_mean(str(key), known)}")
    else:
        infos = try_infos(engine, _USER, _TRIAL_STEPS) if keys else []
    for info in infos:
        for entry in (e for key in keys if key in info for e in _seen((key,), info[key])):
            dtype = np.result_type(entry.dtype, found.get(entry.path, entry).dtype)
            found[entry.path] = entry._replace(dtype=dtype)
    # A key that comes only now and then, such as at an episode's end, is taken for a number.
    unseen = [key for key in keys if not any(path[0] == key for path in found)]
    return [*found.values(), *(_entry((key,), (), np.float64) for key in unseen)]


def _seen(path: Path, value: Any) -> Iterator[InfoEntry]:
    if isinstance(value, dict):
        for key in value:
            yield from () if is_mask(value, key) else _seen((*path, key), value[key])
    else:
        yield _entry(path, tuple(value.shape[1:]), on_host(value).dtype)


def _declared(path: Path, form: Any) -> Iterator[InfoEntry]:
    if isinstance(form, spaces.Space):
        for leaf in Layout(form, "info").leaves:
            yield _entry((*path, *leaf.path), leaf.shape, leaf.dtype)
    else:
        yield _entry(path, (), object if form is None else form)


def _entry(path: Path, shape: tuple[int, ...], dtype: Any) -> InfoEntry:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise Unsupported(
            f"{_USER} cannot hold {path_name('info', path)}: a tensor needs numbers of one shape"
        )
    # TorchRL's `ActionMask` takes only booleans.
    held = np.bool_ if path[-1] == "action_mask" else WIDER.get(dtype.name, dtype)
    return InfoEntry(path, shape, np.dtype(held))
