"""TorchRL's PPO learns from a pool."""

import pytest
import torch
from gymnasium.spaces import Tuple
from popgym.wrappers import PreviousAction
from tensordict.nn import TensorDictModule
from torch.nn.functional import one_hot
from torchrl.collectors import Collector
from torchrl.data import Categorical
from torchrl.envs import check_env_specs
from torchrl.modules import ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE
from torchrl_ppo import train

import manyenv


@pytest.fixture(autouse=True)
def _one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


class Linear(torch.nn.LazyLinear):
    """Over every leaf of the observation. It is told nothing but their specs."""

    cls_to_become = None

    def __init__(self, specs, outputs):
        super().__init__(outputs)
        self.specs = specs

    def initialize_parameters(self, *leaves):
        super().initialize_parameters(self.features(leaves))

    def features(self, leaves):
        parts = [
            one_hot(leaf, spec.n) if isinstance(spec, Categorical) else leaf.flatten(-3) / 10
            for spec, leaf in zip(self.specs, leaves, strict=True)
        ]
        return torch.cat(parts, -1).float()

    def forward(self, *leaves):
        return super().forward(self.features(leaves))


def ppo(env, batches, frames_per_batch, rate):
    """The mean reward of each batch."""
    keys, specs = map(list, zip(*env.observation_spec.items(True, True), strict=True))
    actor = ProbabilisticActor(
        TensorDictModule(Linear(specs, env.action_spec.n), keys, ["logits"]),
        ["logits"],
        distribution_class=torch.distributions.Categorical,
        return_log_prob=True,
    )
    critic = ValueOperator(Linear(specs, 1), keys)
    critic(actor(env.reset()))
    advantage = GAE(gamma=0.9, lmbda=0.8, value_network=critic, average_gae=True, shifted=True)
    loss = ClipPPOLoss(actor, critic, entropy_bonus=False)
    optimizer, rewards = torch.optim.Adam(loss.parameters(), rate), []
    env.set_seed(0)
    frames = {"frames_per_batch": frames_per_batch, "total_frames": batches * frames_per_batch}
    for batch in Collector(env, actor, **frames):
        with torch.no_grad():
            advantage(batch)
        for _ in range(6):
            losses = loss(batch.reshape(-1))
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"]).backward()
            optimizer.step()
        rewards.append(batch["next", "reward"].mean().item())
    return rewards


def test_the_example_s_return_rises():
    returns = list(train(batches=10))
    assert returns[0] < 30
    assert returns[-1] > 70


def test_ppo_runs_on_popgym_s_autoencode(make):
    # Only a policy with memory could learn it.
    pool = make("popgym:popgym-AutoencodeEasy-v0", 4, backend="inline")
    check_env_specs(env := manyenv.to_torchrl(pool))
    assert env.observation_keys == [("observation", "0"), ("observation", "1")]
    rewards = torch.tensor(ppo(env, 2, 4 * 32, 0.01))
    assert rewards.isfinite().all()
    assert rewards.any()


def test_a_popgym_tuple_env_trains(make):
    pool = make("popgym:popgym-HigherLowerEasy-v0", 16, backend="inline", wrappers=[PreviousAction])
    assert isinstance(pool.single_observation_space, Tuple)
    # A whole game is 51 guesses. Chance scores 0.
    assert 51 * ppo(manyenv.to_torchrl(pool), 7, 16 * 32, 0.2)[-1] > 0.2


def test_minigrid_trains(make):
    pool = make("minigrid:MiniGrid-Empty-5x5-v0", 16, backend="inline")
    with pytest.raises(ValueError, match=r"leave_out=\['mission'\]"):
        manyenv.to_torchrl(pool)
    check_env_specs(env := manyenv.to_torchrl(pool, leave_out=["mission"]))
    rewards = ppo(env, 8, 16 * 32, 0.01)
    assert sum(rewards[-2:]) > 3 * sum(rewards[:2])
