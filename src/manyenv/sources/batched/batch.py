"""What the shard needs of a batch, whichever class it was written as."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from manyenv.core.buffers import ShardSpec
from manyenv.core.shard import Assign, Call


class GivenSeeds(NamedTuple):
    """The seeds that the caller gave, on the host."""

    rows: np.ndarray  # A mask.
    words: np.ndarray


class Batch(Protocol):
    """Rows are numbered from 0, and masks are on the batch's device."""

    description: ShardSpec
    max_episode_steps: int | None

    def reset(
        self, mask: Any, choice: Any, seeds: GivenSeeds | None, options: dict[str, Any] | None
    ) -> tuple[Any, Any]:
        """Batched (observation, info), of which the rows in `mask`, or `choice`, count."""

    def step(self, actions: Any, mask: Any) -> Any:
        """Gymnasium's five values, with no resetting, of which the rows in `mask` count.

        The other rows stand still only with the capability "rest".
        """

    def call(self, request: Call) -> list[Any]: ...

    def assign(self, request: Assign) -> None: ...

    def env_objects(self) -> list[Any] | None:
        """Each row's own env, if it has one in this process."""

    def close(self) -> None: ...
