"""For the tools that take a factory of either kind: of Gymnasium envs, or of PettingZoo's."""

from collections.abc import Callable
from typing import Any, TypeVar

from manyenv.core.errors import EnvError, NeedsMakeMulti, cause_of
from manyenv.frontend.request import FactoryFor
from manyenv.sources.multi_agent.source import MultiAgentSource

T = TypeVar("T")


def multi_agent(factory: Callable[..., Any]) -> FactoryFor:
    """What `make` takes for a pool whose results are by agent."""
    return FactoryFor(MultiAgentSource, factory)


def either_kind(use: Callable[[Any], T], env: Any) -> T:
    """`use(env)`, or `use(multi_agent(env))`. Only building an env shows which kind it is."""
    try:
        return use(env)
    except EnvError as error:
        if not (callable(env) and cause_of(error).raised == NeedsMakeMulti.__name__):
            raise
    return use(multi_agent(env))
