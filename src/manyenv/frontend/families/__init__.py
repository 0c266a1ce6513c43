"""The families of Gymnasium ids that have a fast path, one module each.

Every worker imports these, to register the ids, so a family imports its source only in `choose`.
"""

from typing import Any, Protocol

from gymnasium.envs.registration import EnvSpec

from manyenv.core.shard import Source
from manyenv.frontend.families import atari, classic, mujoco
from manyenv.frontend.request import Request


class Family(Protocol):
    NAME: str
    # The extra that the family needs, with the modules that it brings.
    EXTRA: str | None
    MODULES: tuple[str, ...]

    def ids(self) -> list[str]:
        """For `manyenv list`. Works without the extra."""

    def prepare(self, env_id: str) -> str:
        """Before an id is looked up: register it, or name the extra that it lacks.

        Returns advice, with a leading space, in case the id then proves unknown; or nothing.
        """

    def obstacle(self, env_id: str) -> str | None:
        """Why the installed versions leave this id to Python, if it is the family's and they do."""

    def choose(self, request: Request) -> Source | None:
        """The source for an id of this family, or None to leave it to `gymnasium.make`."""


FAMILIES: tuple[Family, ...] = (classic, mujoco, atari)


def obstacle_for(env: Any) -> str | None:
    """Why an id that has a fast path cannot take it here."""
    if not isinstance(env, EnvSpec):
        return None
    return next(filter(None, (family.obstacle(env.id) for family in FAMILIES)), None)
