import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.batches import RestingClimbs
from support.tensors import TorchClimbs

import manyenv
from manyenv.pool.pool import engine_of

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def leaves(tree):
    if isinstance(tree, dict | tuple):
        parts = tree.values() if isinstance(tree, dict) else tree
        return [leaf for part in parts for leaf in leaves(part)]
    return [tree]


def read_late(envs):
    """Have a pool on the CPU behave as it does on an accelerator."""
    engine_of(envs, "a test").ops.readable = False


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("late", [False, True])
def test_tensors_give_what_arrays_give(make, mode, device, late):
    settings = {"autoreset_mode": mode, "max_episode_steps": 4, "episode_stats": True}
    ours = make(TorchClimbs, 5, env_kwargs={"on": device}, **settings)
    theirs = make(RestingClimbs, 5, **settings)
    if late:
        read_late(ours)
    assert ours.reset(seed=1)[0].tolist() == theirs.reset(seed=1)[0].tolist()
    rng, results = np.random.default_rng(0), []
    for step in range(50):
        actions, mask = rng.integers(2, size=5), rng.random(5) < 0.8 if step % 2 else None
        results.append((ours.step(torch.tensor(actions), mask), theirs.step(actions, mask)))
        if mode == "Disabled":
            ended = results[-1][0][2] | results[-1][0][3]
            assert ours.reset(mask=ended)[0].tolist() == theirs.reset(mask=ended.cpu())[0].tolist()
    # Compared afterwards, so that a result that a later step changes is caught.
    for (*got, info), (*expected, reference) in results:
        assert {leaf.device.type for leaf in leaves((*got, info))} == {device}
        assert [part.tolist() for part in got] == [part.tolist() for part in expected]
        for key in reference.keys() & {"valid", "height", "_height", "_episode", "_final_obs"}:
            assert info[key].tolist() == reference[key].tolist()
        for row in np.flatnonzero(expected[2] | expected[3]):
            assert all(info["episode"][k][row] == reference["episode"][k][row] for k in "rl")
            if mode == "SameStep":
                assert info["final_obs"][row].tolist() == reference["final_obs"][row].tolist()
                assert info["final_info"]["height"][row] == reference["final_info"]["height"][row]


def test_no_value_is_ever_copied_to_the_host(make, mode):
    # A tensor on the "meta" device has no values, so any such copy would raise.
    envs = make(
        TorchClimbs,
        4,
        env_kwargs={"on": "meta"},
        autoreset_mode=mode,
        max_episode_steps=3,
        episode_stats=True,
    )
    envs.reset()
    mask = torch.ones(4, dtype=torch.bool, device="meta")
    for _ in range(3):
        results = envs.step(mask.int()), envs.step(mask.long(), mask), envs.reset(mask=mask)
        assert {leaf.device.type for leaf in leaves(results)} == {"meta"}


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0, 7], "env 1: action is out of range"),
        ([0.5, 0], "env 0: action must fit int64"),
        ([0, 0, 0], r"must have shape \(2,\)"),
    ],
)
def test_a_bad_action_moves_nothing_on_the_cpu(make, actions, message):
    envs = make(TorchClimbs, 2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        envs.step(torch.tensor(actions))
    assert envs.step([0, 0])[0][:, 0].tolist() == [1, 2]


def test_a_fault_on_an_accelerator_is_raised_late(make):
    envs = make(TorchClimbs, 2)
    read_late(envs)
    envs.reset(seed=0)
    envs.step(torch.tensor([0, 7]))
    with pytest.raises(ValueError, match="env 1: action is out of range"):
        [envs.step([0, 0]) for _ in range(32)]
    with pytest.raises(RuntimeError, match="call reset"):
        envs.step([0, 0])
    envs.reset()
    envs.step([-1, 0])
    with pytest.warns(UserWarning, match="env 0: action is out of range"):
        envs.close()


def test_tensors_stay_inline(make):
    with pytest.raises(ValueError, match="needs backend='inline'"):
        make(TorchClimbs, 2, backend="threads")
    with pytest.raises(ValueError, match="first_ready"):
        make(TorchClimbs, 2, batch_size=1)
    with pytest.raises(ValueError, match="first_ready"):
        make(TorchClimbs, 2).async_reset()


def test_rollouts_stay_tensors(make):
    def policy(observations):
        return observations.sum(1) % 2

    ours, theirs = make(TorchClimbs, 3), make(RestingClimbs, 3)
    for envs in ours, theirs:
        envs.reset(seed=0)
    got, expected = (vars(manyenv.collect(envs, policy, 12)) for envs in (ours, theirs))
    for name, value in got.items():
        assert torch.is_tensor(value)
        assert value.tolist() == expected[name].tolist()
    scores = [manyenv.evaluate(envs, policy, 7).returns.tolist() for envs in (ours, theirs)]
    assert scores[0] == scores[1]


def test_tensors_are_normalised_as_arrays_are(make):
    pools = [make(env, 3, autoreset_mode="SameStep") for env in (TorchClimbs, RestingClimbs)]
    for envs in pools:
        manyenv.normalize(envs)
        envs.reset(seed=0)
    got, expected = (vars(manyenv.collect(envs, lambda _: [0, 1, 1], 12)) for envs in pools)
    for name, value in got.items():
        np.testing.assert_allclose(value.numpy(), expected[name], atol=1e-5, strict=True)


def test_tensors_that_the_pool_cannot_see_get_a_warning(make):
    class Hidden(RestingClimbs):
        def reset(self, mask, seeds):
            return torch.from_numpy(super().reset(mask, seeds))

    with pytest.warns(UserWarning, match="set `self.device`"):
        make(Hidden, 2).reset()


def test_unsigned_and_complex_actions(make):
    class Unsigned(TorchClimbs):
        action_space = spaces.MultiDiscrete([2], np.uint32)

        def step(self, actions, mask):
            return super().step(actions[:, 0].long(), mask)

    envs = make(Unsigned, 2)
    envs.reset(seed=0)
    assert envs.step([[0], [1]])[0][:, 0].tolist() == [1, 3]
    with pytest.raises(ValueError, match="env 1: action is out of range"):
        envs.step([[0], [2]])
    with pytest.raises(ValueError, match="real numbers"):
        envs.step(torch.tensor([[0], [1j]]))
