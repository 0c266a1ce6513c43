"""Stable-Baselines3's PPO solves CartPole: a mean return of 475 over 100 episodes."""

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold

import manyenv


def train(seed=0):
    """Returns the env steps taken, and the last evaluation's mean return."""
    envs = manyenv.to_sb3(manyenv.make("CartPole-v1", 64))
    test_envs = manyenv.to_sb3(manyenv.make("CartPole-v1", 100))
    test_envs.seed(1_000_000 + seed)
    model = PPO(
        "MlpPolicy",
        envs,
        # A linear policy is enough to balance the pole.
        policy_kwargs={"net_arch": {"pi": [], "vf": [64]}},
        # Steps are cheap and updates are not, so take few and large ones.
        n_steps=32,
        batch_size=1024,
        n_epochs=4,
        learning_rate=0.05,
        gamma=0.98,
        gae_lambda=0.9,
        seed=seed,
        device="cpu",
    )
    stop = StopTrainingOnRewardThreshold(475)
    test = EvalCallback(test_envs, stop, n_eval_episodes=100, eval_freq=128, verbose=0)
    model.learn(500_000, callback=test)
    envs.close()
    test_envs.close()
    return model.num_timesteps, test.last_mean_reward


if __name__ == "__main__":
    torch.set_num_threads(1)
    steps, mean_return = train()
    print(f"After {steps:,} steps, the mean return is {mean_return:.1f}")
