"""Classic control and toy text, as compiled envs."""

from manyenv.core.shard import Source
from manyenv.envs import CartPole
from manyenv.frontend.ids import compiled_source, creator_of
from manyenv.frontend.kwargs import require_accepted
from manyenv.frontend.request import Request
from manyenv.sources.compiled.env import CompiledEnv

NAME = "compiled"
EXTRA: str | None = None
MODULES: tuple[str, ...] = ()

_VERSIONS: dict[str, type[CompiledEnv]] = {
    "gymnasium.envs.classic_control.cartpole:CartPoleEnv": CartPole,
}


def ids() -> list[str]:
    return ["CartPole-v0", "CartPole-v1"]


def prepare(env_id: str) -> None:
    """Gymnasium registers these itself."""


def choose(request: Request) -> Source | None:
    fast = _VERSIONS.get(request.entry_point)
    if fast is None:
        return None
    # Against the class that the id names, so that a fast version takes nothing more.
    require_accepted(creator_of(request.spec), request.kwargs.names(), request.spec.id)
    return compiled_source(fast, request)
