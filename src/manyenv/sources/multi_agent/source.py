"""The recipes for pools of multi-agent envs."""

from dataclasses import dataclass
from typing import Any, ClassVar

from manyenv.sources.multi_agent.bridge import Bridge
from manyenv.sources.multi_agent.dict_env import DictEnv, DictShard
from manyenv.sources.multi_agent.parallel import ParallelBridge
from manyenv.sources.multi_agent.shard import MultiAgentShard
from manyenv.sources.multi_agent.turns import TurnBridge
from manyenv.sources.python.shard import PythonShard
from manyenv.sources.python.source import PythonSource


@dataclass
class MultiAgentSource(PythonSource):
    """PettingZoo envs, whose agents and spaces are known ahead. Its wrappers are PettingZoo's."""

    shard_class: ClassVar[type[PythonShard]] = MultiAgentShard
    reports_state: bool = False

    def make_env(self, row: int) -> Bridge:
        env: Any = self.call_factory(row)
        for wrapper in self.wrappers:
            env = wrapper(env)
        for name in ("possible_agents", "observation_space", "action_space", "reset", "step"):
            if not hasattr(env, name):
                raise TypeError(
                    f"make_multi() needs a PettingZoo env with `{name}`, and {env!r:.80} has none. "
                    "make() takes single-agent envs, and to_poll() agents that are not known ahead"
                )
        # On the class: a Parallel wrapper may pass on what an AEC env inside it has.
        bridge = TurnBridge if hasattr(type(env), "last") else ParallelBridge
        return bridge(env, self.max_episode_steps, self.reports_state)


@dataclass
class DictSource(PythonSource):
    """Envs that take and return dicts by agent. With no layout to go by, a row holds objects."""

    shard_class: ClassVar[type[PythonShard]] = DictShard
    # An env's error comes back in its row, and so costs no other env its episode.
    keeps_going: bool = True

    def make_env(self, row: int) -> DictEnv:
        return DictEnv(self.call_factory(row), row, self.keeps_going)
