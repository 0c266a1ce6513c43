import jax
import numpy as np
from support.batches import RestingClimbs
from support.tensors import TorchClimbs

import manyenv


def test_envs_that_keep_tensors_work_under_jax(make):
    def play(env):
        envs = make(env, 3, max_episode_steps=4, episode_stats=True)
        sim = manyenv.to_jax(envs, info={"height": int})
        script = np.random.default_rng(0).random((2, 12, 3)) < 0.7
        _, ts = jax.lax.scan(lambda state, x: sim.step(state, *x), sim.init(1)[0], tuple(script))
        return jax.device_get(ts), sim.evaluate(lambda obs: obs[:, 0] > 1, 5).returns

    ours, theirs = play(TorchClimbs), play(RestingClimbs)
    assert ours[0].truncated.any()
    jax.tree.map(np.testing.assert_array_equal, ours, theirs)
