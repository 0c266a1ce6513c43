"""The rules of Gymnasium's MuJoCo v5 tasks (https://gymnasium.farama.org/environments/mujoco/).

The models, spaces and default arguments come from the installed Gymnasium.
"""

from manyenv.envs.mujoco.ant import Ant
from manyenv.envs.mujoco.arms import Pusher, Reacher
from manyenv.envs.mujoco.humanoid import Humanoid, HumanoidStandup
from manyenv.envs.mujoco.pendulums import InvertedDoublePendulum, InvertedPendulum
from manyenv.envs.mujoco.planar import HalfCheetah, Hopper, Walker2d
from manyenv.envs.mujoco.swimmer import Swimmer
from manyenv.sources.mujoco.task import MujocoTask

_BY_MODULE: dict[str, type[MujocoTask]] = {
    "ant": Ant,
    "half_cheetah": HalfCheetah,
    "hopper": Hopper,
    "humanoid": Humanoid,
    "humanoidstandup": HumanoidStandup,
    "inverted_double_pendulum": InvertedDoublePendulum,
    "inverted_pendulum": InvertedPendulum,
    "pusher": Pusher,
    "reacher": Reacher,
    "swimmer": Swimmer,
    "walker2d": Walker2d,
}
# By the entry point of the class that each stands for.
TASKS = {
    f"gymnasium.envs.mujoco.{module}_v5:{task.__name__}Env": task
    for module, task in _BY_MODULE.items()
}
