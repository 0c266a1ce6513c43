"""RLlib's PPO on a pool of compiled CartPoles. Needs `pip install "manyenv[rllib]" torch`."""

import ray
from ray.rllib.algorithms.ppo import PPOConfig

import manyenv


def train(iterations=8):
    """Yields the mean return of the latest episodes after each iteration."""
    manyenv.register_rllib("cartpoles", "CartPole-v1")
    config = (
        PPOConfig()
        .environment("cartpoles")
        .env_runners(
            gym_env_vectorize_mode="vector_entry_point",
            num_envs_per_env_runner=16,
            num_env_runners=0,  # Sample in this process. Each remote runner would get its own pool.
        )
        .training(train_batch_size_per_learner=2048, minibatch_size=256, num_epochs=6, lr=1e-3)
        .rl_module(model_config={"fcnet_hiddens": [64, 64]})
        .debugging(seed=0)
    )
    algorithm = config.build_algo()
    try:
        for _ in range(iterations):
            yield algorithm.train()["env_runners"]["episode_return_mean"]
    finally:
        algorithm.stop()


if __name__ == "__main__":
    ray.init(include_dashboard=False)
    for mean in train():
        print(f"mean return {mean:.1f}")
