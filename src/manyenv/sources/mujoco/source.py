"""The recipe for a pool of MuJoCo envs."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from manyenv.core.copies import own_data
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import CAPABILITIES, Placement, SourceTraits
from manyenv.sources.mujoco.rows import NO_LIMIT
from manyenv.sources.mujoco.shard import MujocoShard
from manyenv.sources.mujoco.task import MujocoTask

_TRAITS = SourceTraits(needs_its_threads=True, fixed_shapes=True)


@dataclass
class MujocoSource:
    name: str
    spec: EnvSpec
    task: type[MujocoTask]
    kwargs: RowKwargs  # Rows may have only settings of their own.
    limit: int | None

    kind: str = "MuJoCo"
    traits: SourceTraits = dataclasses.field(default_factory=lambda: _TRAITS)
    capabilities: frozenset[str] = CAPABILITIES
    backends: tuple[str, ...] = ("threads", "inline", "processes")
    native: bool = True
    row_bytes: int = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        # A row that reads contact forces has an `MjData` to itself.
        self.row_bytes = 2**16 if "cfrc_ext" in self.task.FIELDS else 2**11

    def for_block(self, block: range) -> "MujocoSource":
        return dataclasses.replace(self, kwargs=self.kwargs.for_block(block))

    def build(self, placement: Placement) -> MujocoShard:
        return MujocoShard(self.task, self.make_env, self.kwargs, self.limit, placement)

    def make_env(self) -> Any:
        """Gymnasium's env, which supplies the model, the spaces and the defaults."""
        return gymnasium.make(
            self.spec,
            max_episode_steps=self.limit or int(NO_LIMIT),
            disable_env_checker=True,
            **own_data(dict(self.kwargs.shared)),
        )
