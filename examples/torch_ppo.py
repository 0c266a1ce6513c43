"""PPO in plain torch. It solves CartPole: a mean return of 475 over the last 100 episodes.

`train` takes any Gymnasium vector env that resets on the next step, which is the default.
"""

from collections import deque

import numpy as np
import torch
from torch import nn

import manyenv

NUM_ENVS, HORIZON, EPOCHS, MINIBATCHES = 128, 32, 4, 2
GAMMA, LAMBDA, CLIP, LEARNING_RATE = 0.98, 0.9, 0.2, 5e-3
GOAL, MAX_UPDATES = 475, 300


def network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, outputs))


def advantages_of(rewards, values, terminated, ended):
    """GAE. `values` has one step more than the rest.

    The step that ends an episode returns its last observation, so `values[t + 1]` is the right
    value to go on from after a truncation. Only a termination is worth nothing more.
    """
    errors = rewards + GAMMA * values[1:] * ~terminated - values[:-1]
    for t in reversed(range(len(errors) - 1)):
        errors[t] += GAMMA * LAMBDA * errors[t + 1] * ~ended[t]
    return errors


def improve(actor, critic, optimizer, obs, actions, advantages, targets):
    with torch.no_grad():
        old_log_probs = actor(obs).log_softmax(-1).gather(1, actions[:, None])[:, 0]
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    for _ in range(EPOCHS):
        for i in torch.randperm(len(obs)).chunk(MINIBATCHES):
            log_probs = actor(obs[i]).log_softmax(-1).gather(1, actions[i, None])[:, 0]
            ratio = (log_probs - old_log_probs[i]).exp()
            gain = torch.min(ratio * advantages[i], ratio.clamp(1 - CLIP, 1 + CLIP) * advantages[i])
            loss = (critic(obs[i])[:, 0] - targets[i]).square().mean() - gain.mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


def train(envs, seed=0, goal=GOAL):
    """Returns the env steps taken, and the mean return of the last 100 episodes."""
    torch.manual_seed(seed)
    inputs = envs.single_observation_space.shape[0]
    actor, critic = network(inputs, envs.single_action_space.n), network(inputs, 1)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], LEARNING_RATE)
    obs, _ = envs.reset(seed=seed * envs.num_envs)
    ended, totals = np.zeros(envs.num_envs, bool), np.zeros(envs.num_envs)
    returns, steps = deque([0.0] * 100, 100), 0
    while np.mean(returns) < goal and steps < MAX_UPDATES * HORIZON * envs.num_envs:
        rollout = []
        for _ in range(HORIZON):
            with torch.no_grad():
                action = actor(torch.from_numpy(obs)).softmax(-1).multinomial(1)[:, 0].numpy()
            # A row that has just ended only resets now. A pool also says so in info["valid"].
            valid = ~ended
            next_obs, reward, terminated, truncated, _ = envs.step(action)
            ended = terminated | truncated
            rollout.append((obs, action, reward.astype(np.float32), terminated, ended, valid))
            obs = next_obs
            totals += reward
            returns.extend(totals[ended])
            totals[ended] = 0
        steps += HORIZON * envs.num_envs
        seen, actions, rewards, terminals, ends, keep = (
            torch.from_numpy(np.stack(column)) for column in zip(*rollout, strict=True)
        )
        with torch.no_grad():
            values = critic(torch.cat([seen, torch.from_numpy(obs)[None]]))[..., 0]
        # Scaled so that no value exceeds 1.
        advantages = advantages_of(rewards * (1 - GAMMA), values, terminals, ends)
        batch = seen, actions, advantages, advantages + values[:-1]
        improve(actor, critic, optimizer, *(column[keep] for column in batch))
    return steps, np.mean(returns)


if __name__ == "__main__":
    torch.set_num_threads(1)
    envs = manyenv.make("CartPole-v1", NUM_ENVS)
    steps, mean_return = train(envs)
    envs.close()
    print(f"After {steps:,} steps, the mean return is {mean_return:.1f}")
