"""PPO in plain torch, with one policy for the three agents of MPE's simple_spread.

The env is mpe2's own, compiled. An agent's mean return is about -26 at random, and training stops
when it reaches `GOAL`.
"""

import numpy as np
import torch
from mpe2 import simple_spread_v4
from torch import nn

import manyenv

NUM_ENVS, EPOCHS, MINIBATCHES = 128, 4, 4
GAMMA, LAMBDA, CLIP, LEARNING_RATE = 0.9, 0.8, 0.2, 3e-3
GOAL, MAX_UPDATES = -19, 300


def network(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs)
    )


@torch.no_grad()
def play(agents, actor, seed):
    """One episode in each env. All have the same length, and end in a truncation."""
    obs, _ = agents.reset(seed=seed)
    seen, actions, rewards, over = [obs], [], [], False
    while not over:
        actions.append(actor(torch.from_numpy(obs)).softmax(-1).multinomial(1)[:, 0].numpy())
        obs, reward, _, truncated, _ = agents.step(actions[-1])
        seen.append(obs)
        rewards.append(reward.astype(np.float32))
        over = truncated.all()
    return (torch.from_numpy(np.stack(column)) for column in (seen, actions, rewards))


@torch.no_grad()
def advantages_and_targets(critic, seen, rewards):
    """GAE. `seen` ends with the last observation, whose value a truncated episode goes on from."""
    values = critic(seen)[..., 0]
    errors = rewards * (1 - GAMMA) + GAMMA * values[1:] - values[:-1]
    for t in reversed(range(len(errors) - 1)):
        errors[t] += GAMMA * LAMBDA * errors[t + 1]
    return (errors - errors.mean()) / errors.std(), errors + values[:-1]


def improve(actor, critic, optimizer, obs, actions, advantages, targets):
    def log_probs(i):
        return actor(obs[i]).log_softmax(-1).gather(1, actions[i, None])[:, 0]

    old_log_probs = log_probs(slice(None)).detach()
    for _ in range(EPOCHS):
        for i in torch.randperm(len(obs)).chunk(MINIBATCHES):
            ratio = (log_probs(i) - old_log_probs[i]).exp()
            gain = torch.min(ratio * advantages[i], ratio.clamp(1 - CLIP, 1 + CLIP) * advantages[i])
            loss = (critic(obs[i])[:, 0] - targets[i]).square().mean() - gain.mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


def train(agents, seed=0):
    """`agents` has a row for each agent. Returns the env steps taken, and the last mean return."""
    torch.manual_seed(seed)
    inputs = agents.single_observation_space.shape[0]
    actor, critic = network(inputs, agents.single_action_space.n), network(inputs, 1)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], LEARNING_RATE)
    steps = 0
    for update in range(MAX_UPDATES):
        seen, actions, rewards = play(agents, actor, None if update else seed * NUM_ENVS)
        steps += len(rewards) * NUM_ENVS
        if (mean_return := rewards.sum(0).mean().item()) >= GOAL:
            break
        batch = seen[:-1], actions, *advantages_and_targets(critic, seen, rewards)
        improve(actor, critic, optimizer, *(column.flatten(0, 1) for column in batch))
    return steps, mean_return


def make_agents(compile=True):
    return manyenv.make_multi(simple_spread_v4.parallel_env, NUM_ENVS, compile=compile).flatten()


if __name__ == "__main__":
    torch.set_num_threads(1)
    with make_agents() as agents:
        steps, mean_return = train(agents)
    print(f"After {steps:,} steps, an agent's mean return is {mean_return:.1f}")
