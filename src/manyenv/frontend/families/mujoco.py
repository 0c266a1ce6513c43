from manyenv.core.shard import Source
from manyenv.frontend.request import Request

NAME = "MuJoCo"
EXTRA: str | None = "mujoco"
MODULES: tuple[str, ...] = ()


def ids() -> list[str]:
    return []


def prepare(env_id: str) -> None: ...


def choose(request: Request) -> Source | None:
    return None
