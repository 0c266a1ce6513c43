"""The env that is being timed."""

from dataclasses import dataclass
from typing import Any

from manyenv.cli.targets import find_env
from manyenv.core.shard import Source
from manyenv.frontend.choose_source import choose_source, resolve
from manyenv.frontend.either_kind import multi_agent
from manyenv.frontend.kwargs import read_env_kwargs
from manyenv.frontend.make import make
from manyenv.frontend.request import Request
from manyenv.pool.pool import Pool


@dataclass(frozen=True)
class Workload:
    """Holds the env by name, so that one which cannot be pickled still reaches each trial."""

    target: str
    num_envs: int
    env_kwargs: dict[str, Any]
    max_episode_steps: int | None
    seed: int
    has_agents: bool = False

    def recipe(self) -> Any:
        """The class or factory, or an id's spec."""
        env = find_env(self.target).env
        return multi_agent(env) if self.has_agents else resolve(env)

    def source(self) -> Source:
        kwargs = read_env_kwargs(self.env_kwargs, None, self.num_envs)
        return choose_source(Request(self.recipe(), self.num_envs, kwargs, self.max_episode_steps))

    def arguments(self) -> dict[str, Any]:
        """Those that every call to `make` gets."""
        given = {"env_kwargs": self.env_kwargs, "max_episode_steps": self.max_episode_steps}
        return {name: value for name, value in given.items() if value}

    def pool(self, **settings: Any) -> Pool:
        return make(self.recipe(), self.num_envs, **self.arguments(), **settings)
