"""Fast versions of standard envs, written with nothing that a user's `CompiledEnv` cannot use."""

from manyenv.envs.acrobot import Acrobot
from manyenv.envs.blackjack import Blackjack
from manyenv.envs.cartpole import CartPole
from manyenv.envs.cliff_walking import CliffWalking
from manyenv.envs.frozen_lake import FrozenLake
from manyenv.envs.mountain_car import MountainCar
from manyenv.envs.mountain_car_continuous import MountainCarContinuous
from manyenv.envs.pendulum import Pendulum
from manyenv.envs.taxi import Taxi

__all__ = [
    "Acrobot",
    "Blackjack",
    "CartPole",
    "CliffWalking",
    "FrozenLake",
    "MountainCar",
    "MountainCarContinuous",
    "Pendulum",
    "Taxi",
]
