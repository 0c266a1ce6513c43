"""One leaf of a space as one entry of a TensorDict. Its spec and its data convert together."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torchrl.data import Binary, Bounded, Categorical, MultiCategorical, TensorSpec, Unbounded

from manyenv.core.device import NumpyOps, TorchOps
from manyenv.core.errors import Unsupported
from manyenv.core.layout import Layout, Leaf, Path, path_name
from manyenv.core.naming import array_leaves, keys_of, name_of
from manyenv.core.values import on_host

Key = str | tuple[str, ...]
_RESERVED = frozenset({"", "shape", "device", "dtype", "space"})
# torch can store these unsigned types, but cannot compare or add them.
WIDER = {"uint16": np.int32, "uint32": np.int64, "uint64": np.int64}


def entries(
    layout: Layout, num_envs: int, ops: NumpyOps, leave_out: Iterable[str] | None
) -> dict[int, "TensorDictEntry"]:
    """The entry of each leaf that is kept, by its place in `layout.leaves`."""
    places = array_leaves(layout, "to_torchrl()", leave_out).values()
    found = {i: TensorDictEntry(layout.name, layout.leaves[i], num_envs, ops) for i in places}
    paths: dict[Key, Path] = {}
    for i, entry in found.items():
        path = layout.leaves[i].path
        for depth in range(1, len(path) + 1):
            key = entry.key[: depth + 1]
            if (other := paths.setdefault(key, path[:depth])) != path[:depth]:
                clash = " and ".join(path_name(layout.name, p) for p in (other, path[:depth]))
                raise Unsupported(f"{clash} would both have the key {key} in TorchRL")
    return found


class TensorDictEntry:
    """`root` is "observation" or "action", and `ops` is where the pool keeps its batches.

    Attributes:
        key: The entry's nested key.
    """

    def __init__(self, root: str, leaf: Leaf, num_envs: int, ops: NumpyOps) -> None:
        keys = list(map(allowed_key, keys_of(leaf)))
        self.key: Key = (root, *keys) if keys else root
        self._is_action = root == "action"
        self._leaf = leaf
        self._shape = torch.Size((num_envs, *leaf.shape))
        self._on_host = not isinstance(ops, TorchOps)
        self._dtype = _held_as(leaf, can_drop=not self._is_action and bool(leaf.path))
        self._torch_dtype = (ops if isinstance(ops, TorchOps) else TorchOps("cpu")).dtype(
            self._dtype
        )
        # TorchRL's categories count from 0. With a batch axis, `start` also sets the sum's dtype.
        start = np.asarray(getattr(leaf.space, "start", 0), np.int64)
        self._start = ops.send(start[None]) if start.any() else None

    def spec(self, device: torch.device) -> TensorSpec:
        space = self._leaf.space
        form = {"shape": self._shape, "dtype": self._torch_dtype, "device": device}
        if isinstance(space, spaces.Discrete):
            return Categorical(int(space.n), **form)
        if isinstance(space, spaces.MultiDiscrete):
            if not space.shape:
                return Categorical(int(space.nvec), **form)
            return MultiCategorical(torch.tensor(space.nvec.astype(np.int64)), **form)
        if isinstance(space, spaces.MultiBinary):
            return Binary(**form)
        assert isinstance(space, spaces.Box)
        finite = np.isfinite([space.low, space.high])
        # `Bounded` draws NaNs from an infinite range, so it would make no random actions.
        bounded = finite.all() if self._is_action else finite.any()
        # It also reads its bounds back, and a meta tensor has no values.
        if not bounded or device.type == "meta":
            return Unbounded(**form)
        low, high = (
            torch.from_numpy(end.astype(self._dtype)).to(self._torch_dtype).expand(self._shape)
            for end in (space.low, space.high)
        )
        return Bounded(low.clone(), high.clone(), **form)

    def to_tensor(self, batch: Any) -> torch.Tensor:
        """Always a copy: collectors keep their tensors, and a pool may reuse its own."""
        if self._on_host:
            batch = batch.astype(self._dtype)
        else:
            batch = batch.to(self._torch_dtype, copy=True)
        if self._start is not None:
            batch -= self._start
        return torch.from_numpy(batch) if self._on_host else batch

    def from_tensor(self, tensor: torch.Tensor) -> Any:
        """The batch for the pool, which checks it."""
        batch: Any = on_host(tensor) if self._on_host else tensor
        # A wrong shape must not be broadcast into the right one.
        if self._start is None or tensor.shape != self._shape:
            return batch
        return batch + (self._start if self._on_host else self._start.to(tensor.device))


def allowed_key(key: str) -> str:
    """A spec refuses a reserved key, and a collector silently drops one that looks private."""
    return f"env_{key}" if key in _RESERVED or key.startswith("_") else key


def _held_as(leaf: Leaf, can_drop: bool) -> np.dtype:
    space = leaf.space
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.dtype(np.int64)
    dtype = np.dtype(WIDER.get(leaf.dtype.name, leaf.dtype))
    too_large = isinstance(space, spaces.Box) and space.dtype == "u8" and (space.high >> 63).any()
    if too_large or dtype.itemsize > 8:
        hint = f" To do without, pass leave_out={[name_of(leaf)]}." if can_drop else ""
        raise Unsupported(
            f"to_torchrl() cannot hold {leaf.name}, which is {space!s:.120}: its values fit no "
            f"dtype that torch computes with.{hint}"
        )
    return dtype
