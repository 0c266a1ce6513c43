"""Gymnasium's MuJoCo v5 tasks, on MuJoCo's own threads."""

from importlib.metadata import version

from manyenv.core.extras import import_extra, is_installed, release_of
from manyenv.core.shard import Source
from manyenv.envs.mujoco import TASKS
from manyenv.frontend.request import Request

NAME = "MuJoCo"
EXTRA: str | None = "mujoco"
# Gymnasium's envs import all of these, even if they never render.
MODULES: tuple[str, ...] = ("mujoco", "glfw", "imageio", "packaging")

# Other modes put a window or a wrapper around each env.
_RENDER_MODES = (None, "rgb_array", "depth_array", "rgbd_tuple")


def ids() -> list[str]:
    return [f"{task.__name__}-v5" for task in TASKS.values()]


def prepare(env_id: str) -> str:
    """Gymnasium registers these itself."""
    return ""


def obstacle(env_id: str) -> str | None:
    return _why_too_old() if env_id.rpartition("/")[2] in ids() and is_installed("mujoco") else None


def _why_too_old() -> str | None:
    """Older releases lack the batch API."""
    if release_of("mujoco") >= (4, 2):
        return None
    return f"the fast path needs mujoco 4.2 or newer, and {version('mujoco')} is installed"


def covers(request: Request) -> bool:
    return request.entry_point in TASKS


def choose(request: Request) -> Source | None:
    spec = request.spec
    if not request.entry_point.startswith("gymnasium.envs.mujoco."):
        return None
    for module in MODULES:
        import_extra(module, "mujoco", spec.id)
    task = TASKS.get(request.entry_point)
    mode = request.full_kwargs.shared.get("render_mode")
    if task is None or request.needs_python or mode not in _RENDER_MODES or _why_too_old():
        return None
    # Imported late, because they load MuJoCo.
    from manyenv.sources.mujoco.parity import is_faithful
    from manyenv.sources.mujoco.source import MujocoSource

    source = MujocoSource(spec.id, spec, task, request.kwargs, request.limit)
    return source if is_faithful(source) else None
