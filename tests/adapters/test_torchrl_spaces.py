"""Every space becomes specs that TorchRL accepts, and data that fits them, in both directions."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from support.envs import NESTED, Echo
from support.tensors import TorchClimbs
from torchrl.collectors import Collector
from torchrl.data import Bounded, Categorical, Unbounded
from torchrl.envs import check_env_specs

import manyenv

TWO = Discrete(2)
KEYS = ["action", "observation", "done", "terminated", "reward", "state", "next"]
SPACES = {
    "nested": NESTED,
    "tuple first in a tuple": Tuple((Tuple((TWO, Discrete(3))), TWO)),
    "one item": Tuple((TWO,)),
    "empty branches": Dict(a=TWO, b=Dict(), c=Tuple(())),
    "TorchRL's own keys": Dict(dict.fromkeys(KEYS, TWO)),
    "discrete": Tuple(
        (
            Discrete(3, start=-1),
            MultiDiscrete([3], np.uint8, start=[200]),
            MultiDiscrete([[2, 5, 3], [3, 4, 9]], start=[[1, 2, 3], [0, -1, 0]]),
            MultiDiscrete(np.array(3)),
            MultiBinary([2, 3]),
        )
    ),
    "dtypes": Dict({d: Box(0, 1, (2,), d) for d in ("?", "u1", "u2", "u4", "u8", "f2", "f8")}),
    "bounds": Tuple((Box(-1, 1, ()), Box(-np.inf, np.inf, (2,)))),
}


@pytest.fixture
def echoes(make):
    def build(space, **settings):
        pool = make(lambda: Echo(space), 3, backend="inline", copy=False)
        return manyenv.to_torchrl(pool, **settings)

    return build


@pytest.mark.parametrize("name", SPACES)
def test_specs_and_data_agree(echoes, name):
    space = SPACES[name]
    check_env_specs(env := echoes(space))
    env.set_seed(0)
    data = next(iter(Collector(env, frames_per_batch=3 * 8, device="cpu")))
    assert data["next", "done"].any()
    keys = [tuple(leaf.split("/")) for leaf in manyenv.spaces.leaves(space)]
    assert set(data["observation"].keys(True, True)) == {k if k[1:] else k[0] for k in keys}
    assert (data["next", "observation"] == data["action"]).all()
    for i, row in enumerate(data):
        plain = Echo(space)
        observation, _ = plain.reset(seed=i)
        for step in row:
            parts = manyenv.spaces.to_leaves(space, observation)
            sent = {}
            for key, (leaf, leaf_space) in zip(
                keys, manyenv.spaces.leaves(space).items(), strict=True
            ):
                start = getattr(leaf_space, "start", 0)
                assert np.array_equal(step["observation"][key].numpy() + start, parts[leaf])
                sent[leaf] = step["action"][key].numpy() + start
            observation, _, ended, _, _ = plain.step(manyenv.spaces.from_leaves(space, sent))
            assert step["next", "done"].item() == ended
            if ended:
                observation, _ = plain.reset()


def test_categories_count_from_zero(echoes):
    env = echoes(Discrete(3, start=-1))
    assert env.action_spec == env.observation_spec["observation"] == Categorical(3, (3,), "cpu")
    env.step(env.reset().set("action", torch.tensor([0, 1, 2], dtype=torch.uint8)))
    assert env.pool.reset(mask=[False] * 3)[0].tolist() == [-1, 0, 1]
    with pytest.raises(ValueError, match="must have shape"):
        (env := echoes(MultiDiscrete([2, 2], start=[1, 1]))).step(
            env.reset().set("action", torch.zeros(3, 1).long())
        )


def test_categories_count_from_zero_on_a_device(make):
    class Shifted(TorchClimbs):
        action_space = Discrete(2, start=-1)

    env = manyenv.to_torchrl(make(Shifted, 2))
    now = env.reset(seed=0).set("action", torch.tensor([0, 1], dtype=torch.uint8))
    assert env.step(now)["next", "observation"][:, 0].tolist() == [0, 2]


def test_wide_unsigned_values_survive(echoes):
    env = echoes(Box(0, 2**32 - 1, (), np.uint32))
    values = torch.tensor([0, 2**31, 2**32 - 1])
    assert env.step(env.reset().set("action", values))["next", "observation"].equal(values)


def test_a_half_open_box_still_gives_random_actions(echoes):
    env = echoes(Box(0, np.inf, (2,)))
    assert isinstance(env.observation_spec["observation"], Bounded)
    assert isinstance(env.action_spec, Unbounded)
    assert env.rollout(2)["action"].isfinite().all()


def test_actions_with_gradients_or_in_bfloat16(echoes):
    env = echoes(Box(-1, 1, ()))
    actions = torch.tensor([0.5, -1, 0], requires_grad=True).bfloat16()
    assert env.step(env.reset().set("action", actions))["next", "observation"].tolist() == [
        0.5,
        -1,
        0,
    ]


def test_keys_that_torchrl_would_refuse_or_drop_get_a_prefix(echoes):
    check_env_specs(env := echoes(Dict(shape=Dict(device=TWO), dtype=TWO, _reset=TWO)))
    keys = {("env_shape", "env_device"), "env_dtype", "env__reset"}
    assert (
        set(next(iter(Collector(env, frames_per_batch=3)))["observation"].keys(True, True)) == keys
    )
    with pytest.raises(ValueError, match=r"\['shape'\].* would both have the key"):
        echoes(Dict(shape=TWO, env_shape=Dict(a=TWO)))


@pytest.mark.parametrize("unfit", [Text(3), Box(0, 2**64 - 1, (1,), np.uint64)])
def test_what_torch_cannot_hold_is_refused_by_name(make, echoes, unfit):
    class Observed(Echo):
        def __init__(self):
            self.observation_space, self.action_space = Tuple((unfit, TWO)), TWO

    pool = make(Observed, 2, backend="inline")
    with pytest.raises(ValueError, match=r"cannot hold observation\[0\].*leave_out=\['0'\]"):
        manyenv.to_torchrl(pool)
    assert list(manyenv.to_torchrl(pool, leave_out="0").reset()["observation"].keys()) == ["1"]
    with pytest.raises(ValueError, match=r"cannot hold action\[0\]"):
        echoes(Tuple((unfit, TWO)), leave_out=["0"])
