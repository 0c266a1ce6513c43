"""The recipe for a pool of games on ale-py's native vector env."""

import dataclasses
from dataclasses import dataclass

from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import Placement
from manyenv.sources.atari.settings import read_settings
from manyenv.sources.atari.shard import NATIVE_CAPABILITIES, AtariShard

# One emulator with its screens and colour tables.
_EMULATOR_BYTES = 2**20
# ale-py's stack and results, the pool's two buffers, and the caller's copy.
_OBSERVATION_COPIES = 6


def game_bytes(observation_bytes: int) -> int:
    return _EMULATOR_BYTES + _OBSERVATION_COPIES * observation_bytes


@dataclass
class AtariSource:
    name: str
    kwargs: RowKwargs
    max_episode_steps: int | None
    row_bytes: int

    kind: str = "native"
    capabilities: frozenset[str] = NATIVE_CAPABILITIES
    backends: tuple[str, ...] = ("threads", "inline", "processes")
    native: bool = True

    def for_block(self, block: range) -> "AtariSource":
        return dataclasses.replace(self, kwargs=self.kwargs.for_block(block))

    def build(self, placement: Placement) -> AtariShard:
        rows = [read_settings(self.kwargs.of(row), self.name) for row in placement.block]
        return AtariShard(rows, self.max_episode_steps, placement)
