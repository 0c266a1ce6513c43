"""What holds for every source, those that need an extra included."""

import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from support.batches import Climb, Climbs
from support.faults import ENDS_UNDER_A_STEP

import manyenv

SOURCES = {
    "Python": lambda: Climb,
    "Compiled": lambda: "CartPole-v1",
    "MuJoCo": lambda: "Hopper-v5",
    "Atari": lambda: "ALE/Pong-v5",
    "`BatchedEnv`": lambda: Climbs,
    "`SyncVectorEnv`": lambda: SyncVectorEnv([Climb] * 2),
}


def documented(source):
    page = (Path(__file__).parents[2] / "docs/choosing.md").read_text()
    header, row = (
        re.search(rf"^\| {name} \| (.*) \|$", page, re.M)[1] for name in ("Source", source)
    )
    return dict(zip(header.replace("`", "").split(" | "), row.split(" | "), strict=True))


def use(envs, capability):
    envs.reset(seed=0)
    actions, mask = envs.action_space.sample(), [True, False]
    uses = {
        "seed": lambda: envs.reset(seed=[4, 2]),
        "masked_reset": lambda: envs.reset(mask=mask),
        "rest": lambda: envs.step(actions, mask),
        "first_ready": lambda: (envs.send(actions[:1], [1]), envs.recv()),
        "call": lambda: envs.get_attr("render_mode"),
        "snapshot": lambda: envs.restore(envs.snapshot()),
    }
    uses[capability]()


@pytest.mark.parametrize("source", SOURCES)
def test_the_table_of_capabilities_tells_the_truth(make, source):
    envs, table = make(SOURCES[source](), 2, backend="inline"), documented(source)
    assert envs.capabilities == {name for name, cell in table.items() if cell.startswith("yes")}
    for name, cell in table.items():
        if cell.startswith("yes"):
            use(envs, name)
            continue
        with pytest.raises(ValueError, match=f"capability '{name}'"):
            use(envs, name)
        if cell == "if required":
            use(make(SOURCES[source](), 2, backend="inline", require=[name]), name)


def test_a_mujoco_env_that_diverges_is_restarted_alone(make):
    envs, calm = (make("Hopper-v5", 3, on_error=how) for how in ("restart", "raise"))
    actions = np.zeros((3, 3), np.float32)
    first, _ = envs.reset(seed=0)
    calm.reset(seed=0)
    envs.call("set_state", np.zeros(6), np.full(6, 1e12), env_ids=[1])
    observations, _, _, truncated, info = envs.step(actions)
    assert truncated.tolist() == info["restarted"].tolist() == [False, True, False]
    assert (observations[1] == first[1]).all()
    assert (observations[::2] == calm.step(actions)[0][::2]).all()
    assert info["_x_velocity"].tolist() == [True, False, True]
    envs.step(actions)
    assert envs.step(actions)[4]["valid"].all()


@pytest.mark.parametrize("env", ["Hopper-v5", "ALE/Breakout-v5"])
def test_evaluation_does_not_depend_on_the_pool(make, env):
    def score(envs):
        envs.single_action_space.seed(0)
        actions = [envs.single_action_space.sample()] * envs.num_envs
        result = manyenv.evaluate(envs, lambda _: actions, 3, max_episode_steps=60)
        return result.returns.tolist(), result.lengths.tolist()

    assert score(make(env, 1)) == score(make(env, 2, autoreset_mode="SameStep", timeout=30))


@pytest.mark.parametrize("closes", ["", "yes"])
@pytest.mark.parametrize("pool", ["Hopper-v5 256", "ALE/Pong-v5 4", "ALE/Pong-v5 4 rest"])
def test_a_script_ends_while_a_thread_steps_native_envs(run_script, pool, closes):
    assert run_script(ENDS_UNDER_A_STEP, POOL=pool, CLOSES=closes) == "ended"
