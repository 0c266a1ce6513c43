"""A block's envs as Python objects, which is how they are built, reached, saved and restored."""

import contextlib
import copy
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

from manyenv.core.buffers import Arrays, Buffers, join_seed
from manyenv.core.commands import SEEDED_RESET
from manyenv.core.shard import Assign, Call, Load, Placement, Rebuild, Save, StepExtras, StepRequest
from manyenv.sources.native import streams
from manyenv.sources.native.inspection import closing_may_read, does_the_same, is_plain_data
from manyenv.sources.native.kernel.row import Row
from manyenv.sources.python.building import close_envs
from manyenv.sources.python.layers import create_lazy_generators, keeps_own_state, layers_of
from manyenv.sources.python.shard import PythonShard
from manyenv.sources.python.snapshot import PythonSnapshots
from manyenv.sources.python.source import PythonSource
from manyenv.state import blobs, columns

_SPARES = 2
_STREAMS = "streams"
# An env is given these when it is built, and trainers ask every row for them.
SETTINGS = frozenset({"render_mode", "metadata"})
# Properties of Gymnasium's wrappers that only read.
_READ_ONLY = SETTINGS | {"observation_space", "action_space"}


class PythonRows:
    """A Python shard whose rows each draw from their own streams, if they have them."""

    def __init__(self, shard: PythonShard, block: range) -> None:
        self.shard, self.block = shard, block
        self.roots = [Row(env) for env in shard.envs]
        shard.snapshots.with_mujoco_views = True

    @property
    def has_streams(self) -> bool:
        return self.roots[0].random is not None

    def add_streams(self) -> None:
        for root in self.roots:
            streams.add_streams(root)
        self.shard.snapshots.has_own_streams = True

    def attach(self, arrays: Arrays) -> None:
        self.shard.attach(arrays)
        self.buffers = Buffers(self.shard.description, arrays)

    def run(self, request: StepRequest) -> StepExtras | None:
        if not self.has_streams:
            return self.shard.run(request)
        merged = StepExtras()
        for row in self.block if request.rows is None else request.rows.tolist():
            place = row - self.block.start
            if self.buffers.commands[place] == SEEDED_RESET:
                self.roots[place].seed_streams(join_seed(self.buffers.seeds[place]))
            with self._at(row):
                extras = self.shard.run(request._replace(rows=np.array([row])))
            if extras:
                merged.infos |= extras.infos
                merged.final_infos |= extras.final_infos
                merged.losses += extras.losses
        return merged

    def only_reads(self, request: Call) -> bool:
        """Whether a call is sure to run none of the envs' code."""
        envs = (self.roots[row - self.block.start].env for row in request.rows)
        return request.name in _READ_ONLY or all(is_plain_data(e, request.name) for e in envs)

    def closing_may_read(self, fields: set[Any]) -> bool:
        classes = {type(layer) for root in self.roots for layer in layers_of(root.env)}
        return closing_may_read(classes, fields)

    def call(self, request: Call) -> list[Any]:
        if not self.has_streams or self.only_reads(request):
            return self.shard.call(request)
        results = []
        for row in request.rows:
            with self._at(row):
                results += self.shard.call(request._replace(rows=[row]))
        return results

    def assign(self, request: Assign) -> None:
        if not self.has_streams:
            return self.shard.assign(request)
        for row, value in zip(request.rows, request.values, strict=True):
            with self._at(row):
                self.shard.assign(Assign([row], request.name, [value]))

    def rebuild(self, request: Rebuild) -> None:
        for row in request.rows:
            self.shard.rebuild(Rebuild([row]))
            root = Row(self.shard.envs[row - self.block.start])
            self.roots[row - self.block.start] = (
                streams.add_streams(root) if self.has_streams else root
            )

    def save(self, request: Save) -> Arrays:
        state = self.shard.save(request)
        if self.has_streams:
            states = (streams.state_of(self.roots[row - self.block.start]) for row in request.rows)
            state[_STREAMS] = columns.of_bytes([blobs.pack_plain(each) for each in states])
        return state

    def saver(self) -> Callable[[Row], Arrays]:
        """A function that saves an env which is in no row. It works even after `close`."""
        return functools.partial(_save_root, self.shard.snapshots, self.block.start)

    def has_get_state(self) -> bool:
        return any(keeps_own_state(layer) for env in self.shard.envs for layer in layers_of(env))

    def create_lazy_generators(self, rows: list[int]) -> None:
        for row in rows:
            create_lazy_generators(layers_of(self.shard.envs[row - self.block.start]))

    def detach_env(self, place: int) -> Callable[[], None]:
        """Take an env out of its row, which must be rebuilt or closed next. Returns its closer."""
        env, self.shard.envs[place] = self.shard.envs[place], gymnasium.Env()
        return functools.partial(close_envs, [env], self.block[place:])

    def load(self, request: Load) -> None:
        envs = (self.roots[row - self.block.start].env for row in request.rows)
        functions = [
            (vars(layer), name, value)
            for env in envs
            for layer in layers_of(env)
            for name, value in getattr(layer, "__dict__", {}).items()
            if type(value) is types.FunctionType
        ]
        self._load(request)
        # A lambda comes back as a copy, which would have to be compiled again.
        for attributes, name, function in functions:
            if does_the_same(function, attributes.get(name)):
                attributes[name] = function

    def _load(self, request: Load) -> None:
        if not self.has_streams:
            return self.shard.load(request)
        state = dict(request.state)
        if _STREAMS not in state:
            raise ValueError("the snapshot lacks each env's streams of random and np.random")
        saved = [blobs.unpack(blob) for blob in state.pop(_STREAMS)]
        self.shard.load(Load(request.rows, state))
        for row, each in zip(request.rows, saved, strict=True):
            streams.put_state(self.roots[row - self.block.start], each)

    @contextlib.contextmanager
    def _at(self, row: int) -> Iterator[None]:
        with streams.drawing_from(self.roots[row - self.block.start]):
            yield


def _save_root(snapshots: PythonSnapshots, row: int, root: Row) -> Arrays:
    state = snapshots.save_env(root.env, row)
    if root.random is not None:
        state[_STREAMS] = columns.of_bytes([blobs.pack_plain(streams.state_of(root))])
    return state


def build_spares(source: PythonSource, rows: PythonRows, placement: Placement) -> PythonRows:
    """Extra envs for the trial. They are compiled with the rows, but the pool never steps them."""
    block = rows.block[:_SPARES]
    in_use = {id(root.env.unwrapped) for root in rows.roots}

    def make_env(row: int) -> gymnasium.Env:
        # A factory may hand out envs that were built beforehand.
        with contextlib.suppress(Exception):
            if id((env := source.make_env(row)).unwrapped) not in in_use:
                return env
        return copy.deepcopy(rows.roots[row - block.start].env)

    with streams.globals_kept():
        placement = placement._replace(block=block, num_envs=block.stop, tolerant=True)
        return PythonRows(source.shard_class(make_env, placement, source.kwargs), block)
