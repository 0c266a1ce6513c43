"""The families of Gymnasium ids that have a fast path, one module each.

Every worker imports these, to register the ids, so a family imports its source only in `choose`.
"""

from typing import Protocol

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

    def covers(self, request: Request) -> bool:
        """Whether the id has a fast path, with its default settings."""

    def choose(self, request: Request) -> Source | None:
        """The source for an id of this family, or None to leave it to `gymnasium.make`."""


FAMILIES: tuple[Family, ...] = (classic, mujoco, atari)


def obstacle_for(request: Request) -> str | None:
    """For a request that has been left to Python: why, if its id has a fast path."""
    if not isinstance(request.env, EnvSpec):
        return None
    env_id = request.spec.id
    if found := next(filter(None, (family.obstacle(env_id) for family in FAMILIES)), None):
        return found
    if not any(family.covers(request) for family in FAMILIES):
        return None
    if request.needs_python:
        return "its fast path takes no wrappers and no render_mode='human'"
    return "its fast path does not support these settings"
