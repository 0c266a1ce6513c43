"""Saves and loads the rows of a `BatchedEnv` that has `get_state` and `set_state`."""

import contextlib
import functools
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.errors import Unsupported, env_failure
from manyenv.core.layout import path_name
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard_features import SnapshotInspection
from manyenv.sources.batched.user_batch import UserBatch
from manyenv.state import blobs, code, columns, settings
from manyenv.state.generators import copy_state, generators_of
from manyenv.state.objects import is_a
from manyenv.state.plain import DTYPE_KINDS


class BatchSnapshots:
    """Rows can move freely, unless the env draws from a generator of the whole batch."""

    def __init__(
        self, batch: UserBatch, elapsed: Any, kwargs: RowKwargs, limit: int | None, block: range
    ) -> None:
        self._batch = batch
        self._env: Any = batch.env
        self._name = type(batch.env).__name__
        self._counters = {"elapsed": elapsed, "seeds": batch.seeds}
        self._ops = batch.description.ops
        self._kwargs = kwargs
        self._limit = limit
        self._block = block

    def inspect(self) -> SnapshotInspection:
        if reason := code.outside_draw(code.classes_around([self._env])):
            return SnapshotInspection(f"{self._name} cannot be saved exactly: {reason}")
        # A second copy on an accelerator would take memory that the job has counted on.
        device = self._batch.description.device
        on_host = device is None or device.device.type == "cpu"
        rows: dict[Hashable, int] = {self._name: self._block.start} if on_host else {}
        return SnapshotInspection(rows=rows, has_get_state=True)

    def save(self, rows: Sequence[int]) -> Arrays:
        index, count = columns.index_of(rows, self._block.start), len(rows)
        state = {k: columns.read(v, index, self._ops) for k, v in self._counters.items()}
        state |= {name: _read(leaf, index) for name, leaf in self._leaves()[1].items()}
        generators = self._generators()
        wide = {
            "block": [self._block.start, self._block.stop],
            "generators": {name: _portable(value) for name, value in generators.items()},
            "drawn_from": self._drawn_from(generators),
            "seeded_as": self._batch.seeded_as,
        }
        state["batch"] = columns.uniform(blobs.pack(wide)[0], count)
        state["place"] = np.arange(len(self._block))[index]
        if self._kwargs.own:
            state["arguments"] = columns.of_bytes(blobs.pack_plain(self._of(r)) for r in rows)
        else:
            state["arguments"] = columns.uniform(blobs.pack_plain(self._of(rows[0])), count)
        return state

    def load(self, rows: Sequence[int], state: Arrays) -> None:
        index = columns.index_of(rows, self._block.start)
        tree, leaves = self._leaves()
        forms = {k: columns.form_of(self._ops.fetch(v[:0])) for k, v in self._counters.items()}
        forms |= {name: columns.form_of(_read(leaf, slice(0))) for name, leaf in leaves.items()}
        forms |= {"batch": columns.BYTES, "arguments": columns.BYTES, "place": ((), np.dtype("i8"))}
        columns.require_forms(state, forms, self._name)
        self._require_arguments(rows, state["arguments"], tree)
        wide = self._batch_wide(rows, state)
        before = _rebuilt(tree, lambda name, leaf: _copy(leaf))
        after = _rebuilt(tree, lambda name, leaf: _written(leaf, index, state[name]))
        generators = {name: _portable(value) for name, value in self._generators().items()}
        kept = blobs.pack(generators)[0]
        try:
            self._env.set_state(after)
            self._put_generators(wide["generators"] if wide else blobs.unpack(kept))
        except Exception as error:
            with self._own_code("set_state()"):
                self._env.set_state(before)
            self._put_generators(blobs.unpack(kept))
            raise ValueError(
                f"{self._name} refused the snapshot in set_state(): {type(error).__name__}: {error}"
            ) from error
        for name, counter in self._counters.items():
            columns.write(counter, index, state[name], self._ops)
        if wide:
            self._batch.seeded_as = wide["seeded_as"]

    def _leaves(self) -> tuple[Any, dict[str, Any]]:
        with self._own_code("get_state()"):
            tree = self._env.get_state()
        leaves: dict[str, Any] = {}
        _rebuilt(tree, leaves.__setitem__)
        for name, leaf in leaves.items():
            is_array = isinstance(leaf, np.ndarray) and leaf.dtype.kind in DTYPE_KINDS
            if not (is_array or is_a(leaf, "torch.Tensor")) or leaf.shape[:1] != (
                len(self._block),
            ):
                got = f"shape {tuple(leaf.shape)}" if hasattr(leaf, "shape") else repr(leaf)
                raise Unsupported(
                    f"{self._name}.get_state() must return arrays of numbers with an entry for "
                    f"each of its {len(self._block)} rows; {name} has {got:.80}"
                )
        return tree, leaves

    @contextlib.contextmanager
    def _own_code(self, during: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise env_failure(error, self._block.start, during) from error

    def _of(self, row: int) -> dict[str, str]:
        return settings.describe({**self._kwargs.of(row), "max_episode_steps": self._limit})

    def _require_arguments(self, rows: Sequence[int], column: np.ndarray, tree: Any) -> None:
        held = tree if isinstance(tree, dict) else ()
        alike = ((rows[0], blob) for blob in columns.distinct(column))
        for row, blob in zip(rows, column, strict=True) if self._kwargs.own else alike:
            owner = f"env {row}, whose get_state() does not hold it"
            settings.require_same(blobs.unpack(blob), self._of(row), owner, held)

    def _batch_wide(self, rows: Sequence[int], state: Arrays) -> dict[str, Any] | None:
        """What belongs to the whole batch, if this is a whole batch coming back as it was."""
        batches = [blobs.unpack(blob) for blob in columns.distinct(state["batch"])]
        size, (start, stop) = len(self._block), batches[0]["block"]
        same_size = len(batches) == 1 and stop - start == size == len(rows)
        if same_size and (state["place"] == np.arange(size)).all():
            return batches[0]
        for batch in batches:
            for name in batch["drawn_from"]:
                start, stop = batch["block"]
                raise ValueError(
                    f"{self._name} draws from self.{name}, one generator for a whole batch, so "
                    f"its rows can be restored only together and in order: envs {start} to "
                    f"{stop - 1} onto one worker's {stop - start} rows. Use the same num_envs and "
                    "num_workers, or draw from the `seeds` that reset() is given"
                )
        return None

    def _generators(self) -> dict[str, Any]:
        # Made now, or its first draws would differ at each restore.
        _ = self._env.np_random
        return generators_of(self._env)

    def _drawn_from(self, generators: dict[str, Any]) -> list[str]:
        seeded_as = self._batch.seeded_as
        names = [name for name in generators if name != "_np_random"]
        moved = seeded_as is not None and str(self._env.np_random.bit_generator.state) != seeded_as
        return ["np_random"] * (moved or _mentions_generator(self._env.__class__)) + names

    def _put_generators(self, generators: Mapping[str, Any]) -> None:
        for name, saved in generators.items():
            live: Any = getattr(self._env, name, None)
            if isinstance(saved, np.ndarray):
                live.set_state(sys.modules["torch"].from_numpy(saved))
            elif not copy_state(saved, live):
                setattr(self._env, name, saved)


@functools.lru_cache(64)
def _mentions_generator(cls: type) -> bool:
    return code.mentions(code.functions_behind([cls]), "np_random")


def _portable(generator: Any) -> Any:
    return generator.get_state().numpy().copy() if is_a(generator, "torch.Generator") else generator


def _rebuilt(tree: Any, change: Callable[[str, Any], Any], path: tuple[Any, ...] = ()) -> Any:
    """`tree` with `change(name, leaf)` in place of each leaf."""
    if isinstance(tree, Mapping):
        return {key: _rebuilt(part, change, (*path, key)) for key, part in tree.items()}
    if isinstance(tree, tuple | list):
        parts = [_rebuilt(part, change, (*path, i)) for i, part in enumerate(tree)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    return change(path_name("state", path), tree)


def _read(leaf: Any, index: columns.Index) -> np.ndarray:
    if isinstance(leaf, np.ndarray):
        return columns.read(leaf, index)
    return _as_numpy_type(leaf.detach())[index].cpu().numpy().copy()


def _copy(leaf: Any) -> Any:
    return leaf.copy("K") if isinstance(leaf, np.ndarray) else leaf.detach().clone()


def _written(leaf: Any, index: columns.Index, column: np.ndarray) -> Any:
    leaf = _copy(leaf)
    if isinstance(leaf, np.ndarray):
        leaf[index] = column
    else:
        import torch

        _as_numpy_type(leaf)[index] = torch.from_numpy(column.copy()).to(leaf.device)
    return leaf


def _as_numpy_type(tensor: Any) -> Any:
    """NumPy has no bfloat16, so such a tensor goes by its bits."""
    import torch

    return tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor
