import torch

import manyenv
from support.batches import Climb


class TorchClimbs(manyenv.BatchedEnv):
    """`RestingClimbs` in torch, with no operation that reads a value."""

    observation_space = Climb.observation_space
    action_space = Climb.action_space

    def __init__(self, num_envs, top=6, on="cpu"):
        self.top = top
        self.height = torch.zeros(num_envs, dtype=torch.int64, device=on)
        self.episode = torch.zeros_like(self.height)

    def observe(self):
        return torch.stack([self.height, self.episode], 1).float()

    def reset(self, mask, seeds):
        self.height = torch.where(mask, torch.where(self.episode == 0, seeds % 3, 0), self.height)
        self.episode += mask
        return self.observe()

    def step(self, actions, mask):
        self.height += (1 + actions) * mask
        never, info = torch.zeros_like(mask), {"height": self.height}
        return self.observe(), self.height / 2, self.height >= self.top, never, info
