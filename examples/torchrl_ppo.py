"""TorchRL's PPO on 64 CartPoles. Needs `pip install "manyenv[torchrl]"`."""

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.modules import MLP, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import manyenv

FRAMES_PER_BATCH = 64 * 32


def train(batches=16, seed=0):
    """Yields the mean return of the episodes that end in each batch."""
    torch.manual_seed(seed)
    env = manyenv.to_torchrl(manyenv.make("CartPole-v1", 64, episode_stats=True))
    env.set_seed(seed)

    logits = TensorDictModule(MLP(4, 2, num_cells=[64, 64]), ["observation"], ["logits"])
    actor = ProbabilisticActor(
        logits, ["logits"], distribution_class=torch.distributions.Categorical, return_log_prob=True
    )
    critic = ValueOperator(MLP(4, 1, num_cells=[64, 64]))
    advantage = GAE(gamma=0.98, lmbda=0.9, value_network=critic, average_gae=True)
    ppo = ClipPPOLoss(actor, critic, entropy_bonus=False)
    optimizer = torch.optim.Adam(ppo.parameters(), 2e-3)

    collector = Collector(
        env, actor, frames_per_batch=FRAMES_PER_BATCH, total_frames=batches * FRAMES_PER_BATCH
    )
    for batch in collector:
        with torch.no_grad():
            frames = advantage(batch).reshape(-1)
        for _ in range(4):
            for rows in torch.randperm(len(frames)).split(512):
                losses = ppo(frames[rows])
                optimizer.zero_grad()
                (losses["loss_objective"] + losses["loss_critic"]).backward()
                optimizer.step()
        yield batch["next", "episode", "r"][batch["next", "done"]].mean().item()
    collector.shutdown()


if __name__ == "__main__":
    # The networks are too small to gain from more.
    torch.set_num_threads(1)
    for i, mean_return in enumerate(train(), 1):
        print(f"{i * FRAMES_PER_BATCH:6} steps: mean return {mean_return:.1f}")
