"""The recipe for a pool of games on ale-py's native vector env."""

import copy

from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import Placement, Shard, SourceTraits
from manyenv.sources.atari.lockstep import LockstepShard
from manyenv.sources.atari.separate import SeparateShard
from manyenv.sources.atari.settings import read_settings

# One emulator with its screens and colour tables.
_EMULATOR_BYTES = 2**20
# ale-py's stack and results, the pool's two buffers, and the caller's copy.
_OBSERVATION_COPIES = 6


class AtariSource:
    """Runs the games in lockstep unless that falls short of `require` or the arguments."""

    backends: tuple[str, ...] = ("threads", "inline", "processes")
    native = True
    traits = SourceTraits(cannot_fork="its games run on threads of ale-py's")

    def __init__(
        self, name: str, kwargs: RowKwargs, limit: int | None, require: frozenset[str]
    ) -> None:
        self.name, self.kwargs, self._limit = name, kwargs, limit
        rows = [read_settings(kwargs.of(row), name) for row in range(len(kwargs.own) or 1)]
        # In lockstep only ale-py can end an episode, and it has one setting for all games.
        self._lockstep = (
            require <= LockstepShard.capabilities
            and limit is None
            and not rows[0].life_loss_info
            and len(set(rows)) == 1
        )
        self.kind = "native in lockstep" if self._lockstep else "native"
        self.capabilities = (LockstepShard if self._lockstep else SeparateShard).capabilities
        self.suffices = require <= self.capabilities and all(row.runs_natively for row in rows)
        largest = max(row.observation_bytes for row in rows)
        self.row_bytes = _EMULATOR_BYTES + _OBSERVATION_COPIES * largest

    def for_block(self, block: range) -> "AtariSource":
        part = copy.copy(self)
        part.kwargs = self.kwargs.for_block(block)
        return part

    def build(self, placement: Placement) -> Shard:
        rows = [read_settings(self.kwargs.of(row), self.name) for row in placement.block]
        if self._lockstep:
            return LockstepShard(rows[0], placement)
        return SeparateShard(rows, self._limit, placement)
