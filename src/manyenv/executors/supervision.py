"""Wraps any source so that a failing env is reported as lost, and can be built again."""

import contextlib
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.errors import EnvError, EnvsLost
from manyenv.core.shard import (
    Assign,
    Call,
    Load,
    Placement,
    Rebuild,
    Save,
    Shard,
    Source,
    StepExtras,
    StepRequest,
)
from manyenv.core.shard_features import RebuildsRows

# After this many failures in one request, the rest of the block is given up with them.
_MOST_RETRIES = 64


class SupervisedSource:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.name, self.kind, self.capabilities = source.name, source.kind, source.capabilities
        self.backends, self.native = source.backends, source.native
        self.traits, self.row_bytes = source.traits, source.row_bytes

    def for_block(self, block: range) -> "SupervisedSource":
        return SupervisedSource(self._source.for_block(block))

    def build(self, placement: Placement) -> "SupervisedShard":
        return SupervisedShard(self._source, placement._replace(tolerant=True))


class SupervisedShard:
    """Loses as few rows as the shard allows.

    A shard of Python envs carries on past a failure by itself. Another native one stops half-way,
    so it is wound back and run without the row at fault. Any other is lost as a whole.
    """

    def __init__(self, source: Source, placement: Placement) -> None:
        self._source = source
        self._placement = placement
        self._shard: Any = source.build(placement)
        self.description, self.row_by_row = self._shard.description, self._shard.row_by_row
        needed = {"snapshot", "first_ready"}
        self._rewinds = (
            source.native
            and needed <= self.description.capabilities
            and not isinstance(self._shard, RebuildsRows)
        )
        self._loss: EnvsLost | None = None

    def attach(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._shard.attach(arrays)
        if self._rewinds:
            self._as_built = self._shard.save(Save(list(self._placement.block)))

    def run(self, request: StepRequest) -> StepExtras | None:
        if self._loss is None:
            try:
                return self._run_rewinding(request) if self._rewinds else self._shard.run(request)
            except EnvError as error:
                self._loss = EnvsLost(error, self._placement.block)
        return StepExtras(losses=[self._loss])

    def _run_rewinding(self, request: StepRequest) -> StepExtras | None:
        rows = list(self._placement.block) if request.rows is None else request.rows.tolist()
        before = self._shard.save(Save(rows))
        losses: list[EnvsLost] = []
        while True:
            try:
                extras = (
                    self._shard.run(request) if request.rows is None or len(request.rows) else None
                )
            except EnvError as error:
                if len(losses) == _MOST_RETRIES:
                    raise
                losses.append(EnvsLost(error, [error.env_id]))
                self._shard.load(Load(rows, before))
                request = request._replace(
                    rows=np.setdiff1d(rows, [loss.env_id for loss in losses])
                )
            else:
                break
        if losses:
            extras = extras or StepExtras()
            extras.losses = losses
        return extras

    def rebuild(self, request: Rebuild) -> None:
        block = self._placement.block
        if self._loss is None and isinstance(self._shard, RebuildsRows):
            return self._shard.rebuild(request)
        if self._loss is None and self._rewinds:
            places = np.array(request.rows) - block.start
            state = {name: array[places] for name, array in self._as_built.items()}
            return self._shard.load(Load(request.rows, state))
        if self._loss is not None and len(request.rows) < len(block):
            raise self._loss
        self.close()
        try:
            self._shard = self._source.build(self._placement)
            self.description.require_same_spaces(self._shard.description, 0, block.start)
        except EnvError as error:
            self._loss = EnvsLost(error, block)
            raise self._loss from None
        self._shard.attach(self._arrays)
        self._loss = None

    def call(self, request: Call) -> list[Any]:
        return self.inner().call(request) if request.rows else []

    def assign(self, request: Assign) -> None:
        self.inner().assign(request)

    def save(self, request: Save) -> Arrays:
        return self.inner().save(request)

    def load(self, request: Load) -> None:
        self.inner().load(request)

    def inner(self) -> Shard:
        """The source's own shard. Raises if its envs are lost."""
        if self._loss is not None:
            raise self._loss
        return self._shard

    def close(self) -> None:
        shard, self._shard = self._shard, None
        if shard is not None:
            # An env that has failed may well fail to close.
            with contextlib.suppress(*(Exception,) if self._loss else ()):
                shard.close()
