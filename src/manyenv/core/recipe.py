"""Arguments that may differ by row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


class PerEnv:
    """Gives each row its own value: `env_kwargs={"g": PerEnv([9.8, 1.6])}`.

    As `env_kwargs` itself, it holds one dict for each row. Reset options take it in both ways.

    Args:
        values: One for each row, in order.
    """

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = list(values)

    def __repr__(self) -> str:
        return f"PerEnv({self.values!r})"


def one_each(given: PerEnv, name: str, count: int) -> list[Any]:
    if len(given.values) != count:
        raise ValueError(f"PerEnv for {name} has {len(given.values)} values for {count} envs")
    return given.values


@dataclass(frozen=True)
class RowKwargs:
    """The arguments for each row's constructor."""

    shared: Mapping[str, Any] = field(default_factory=dict)
    # Arguments that differ by row, as one dict for each row from `first_row` on.
    own: Sequence[Mapping[str, Any]] = ()
    first_row: int = 0

    def of(self, row: int) -> dict[str, Any]:
        return {**self.shared, **(self.own[row - self.first_row] if self.own else {})}

    def names(self) -> set[str]:
        return set(self.shared).union(*self.own)

    def for_block(self, block: range) -> "RowKwargs":
        return RowKwargs(self.shared, self.own[block.start : block.stop], block.start)
