"""What the user asked `make` for, as far as the choice of a source depends on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import Source


@dataclass(frozen=True)
class FactoryFor:
    """A factory of envs that are not Gymnasium's. `source` takes what `PythonSource` does."""

    source: Callable[..., Source]
    factory: Callable[..., Any]


@dataclass(frozen=True)
class Request:
    env: Any  # An id has become its `EnvSpec`.
    num_envs: int = 1
    kwargs: RowKwargs = field(default_factory=RowKwargs)
    max_episode_steps: int | None = None
    wrappers: Sequence[Callable[..., Any]] = ()
    # With "first_ready" if `batch_size` is less than `num_envs`.
    require: frozenset[str] = frozenset()
    autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP
    timeout: float | None = None

    # The rest is for ids.

    @property
    def spec(self) -> EnvSpec:
        assert isinstance(self.env, EnvSpec)
        return self.env

    @property
    def entry_point(self) -> str:
        """`module:name`, so that an id registered again for another class is told apart."""
        entry: Any = self.spec.entry_point
        if isinstance(entry, str):
            return entry
        return f"{getattr(entry, '__module__', '')}:{getattr(entry, '__qualname__', '')}"

    @property
    def full_kwargs(self) -> RowKwargs:
        """The registered arguments with the user's on top."""
        return RowKwargs({**self.spec.kwargs, **self.kwargs.shared}, self.kwargs.own)

    @property
    def limit(self) -> int | None:
        return self.max_episode_steps or self.spec.max_episode_steps

    @property
    def needs_python(self) -> bool:
        """Wrappers need an env object, and Gymnasium draws a "human" env at every step."""
        rows = (self.full_kwargs.shared, *self.kwargs.own)
        human = any(row.get("render_mode") == "human" for row in rows)
        return bool(self.wrappers or self.spec.additional_wrappers or human)
