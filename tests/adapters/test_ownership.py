"""An adapter owns its pool once it is built, and no sooner."""

import gc

import pytest
from support.batches import Climbs

import manyenv


@pytest.mark.parametrize(
    ("adapter", "mistake"),
    [
        ("to_dm_env", {"leave_out": ["absent"]}),
        ("to_torchrl", {"leave_out": ["absent"]}),
        ("to_sb3", {"leave_out": ["absent"]}),
        ("to_poll", {"seed": -1}),
    ],
)
def test_an_adapter_that_refuses_leaves_the_pool_free(make, adapter, mistake):
    envs = make(Climbs, 2)
    with pytest.raises(ValueError, match=next(iter(mistake))):
        getattr(manyenv, adapter)(envs, **mistake)
    gc.collect()
    manyenv.normalize(envs)
    # Kept, since TorchRL closes an env when it is collected.
    owner = getattr(manyenv, adapter)(envs)
    gc.collect()
    with pytest.raises(RuntimeError, match=f"before {adapter}"):
        manyenv.normalize(envs)
    owner.close()


def test_another_adapter_cannot_change_the_mode_under_the_first(make):
    envs = make(Climbs)
    env = manyenv.to_dm_env(envs, seed=0)
    with pytest.raises(RuntimeError, match=r"to_dm_env\(\) owns this pool"):
        manyenv.to_sb3(envs)
    last = [env.step([1]) for _ in range(4)][-1]
    assert (last.last().tolist(), last.observation.tolist()) == ([True], [[6, 1]])
