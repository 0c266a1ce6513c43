"""Envs that step a whole batch themselves: a `BatchedEnv`, or a Gymnasium `VectorEnv`."""
