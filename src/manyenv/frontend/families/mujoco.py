"""Gymnasium's MuJoCo v5 tasks, on MuJoCo's own threads."""

from manyenv.core.extras import import_extra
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


def choose(request: Request) -> Source | None:
    spec = request.spec
    if not request.entry_point.startswith("gymnasium.envs.mujoco."):
        return None
    for module in MODULES:
        import_extra(module, "mujoco", spec.id)
    task = TASKS.get(request.entry_point)
    mode = request.full_kwargs.shared.get("render_mode")
    if task is None or request.needs_python or mode not in _RENDER_MODES:
        return None
    # Imported late, because they load MuJoCo.
    from manyenv.sources.mujoco.parity import is_faithful
    from manyenv.sources.mujoco.source import MujocoSource

    source = MujocoSource(spec.id, spec, task, request.kwargs, request.limit)
    return source if is_faithful(source) else None
