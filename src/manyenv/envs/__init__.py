"""Fast versions of standard envs, written with nothing that a user's `CompiledEnv` cannot use."""

from manyenv.envs.cartpole import CartPole

__all__ = ["CartPole"]
