"""The recipe for a pool of Python envs."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import gymnasium

from manyenv.core.copies import own_data
from manyenv.core.large_arrays import ArrayStore
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import CAPABILITIES, Placement, SourceTraits
from manyenv.sources.python.legacy import FiveValues, as_gymnasium_env
from manyenv.sources.python.registry import PackedSpec, pack_registry, unpack_registry
from manyenv.sources.python.shard import PythonShard

_TRAITS = SourceTraits(
    has_wrappers=True, identified_by_name=False, needs_replay=True, takes_row_options=True
)


@dataclass
class PythonSource:
    shard_class: ClassVar[type[PythonShard]] = PythonShard

    name: str
    # One factory for all rows, or one for each.
    factory: Callable[..., Any] | dict[int, Callable[..., Any]]
    kwargs: RowKwargs
    max_episode_steps: int | None = None
    wrappers: Sequence[Callable[[gymnasium.Env], gymnasium.Env]] = ()
    registry: dict[str, PackedSpec] | None = None

    kind: str = "Python"
    traits: SourceTraits = _TRAITS
    capabilities: frozenset[str] = CAPABILITIES
    backends: tuple[str, ...] = ("processes", "threads", "inline")
    native: bool = False
    row_bytes: int = 512  # About what the smallest env object takes.
    arrays: ArrayStore = dataclasses.field(default_factory=ArrayStore, compare=False, repr=False)

    def for_block(self, block: range) -> "PythonSource":
        factory = self.factory
        if isinstance(factory, dict):
            factory = {row: factory[row] for row in block}
        kwargs = self.kwargs.for_block(block)
        return dataclasses.replace(self, factory=factory, kwargs=kwargs, registry=pack_registry())

    def build(self, placement: Placement) -> PythonShard:
        if self.registry is None:
            return self.shard_class(self.make_env, placement, self.kwargs)
        specs = unpack_registry(self.registry)

        def make_env(row: int) -> gymnasium.Env:
            # Each time, because a package that one env imports registers its own ids over these.
            gymnasium.registry.update(specs)
            return self.make_env(row)

        return self.shard_class(make_env, placement, self.kwargs)

    def call_factory(self, row: int) -> Any:
        factory = self.factory[row] if isinstance(self.factory, dict) else self.factory
        return factory(**own_data(self.kwargs.of(row), self.arrays))

    def make_env(self, row: int) -> gymnasium.Env:
        env = as_gymnasium_env(self.call_factory(row))
        if self.max_episode_steps is not None:
            env = gymnasium.wrappers.TimeLimit(FiveValues(env), self.max_episode_steps)
        for wrapper in self.wrappers:
            env = wrapper(env)
        return env
