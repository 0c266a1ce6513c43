"""What a pool adds to its envs holds under JAX too."""

import jax
import numpy as np
from support.faults import Fragile

import manyenv


def test_a_step_lost_to_a_fault_is_not_valid(make):
    envs = make(Fragile, 2, backend="inline", on_error="restart", episode_stats=True)
    sim = manyenv.to_jax(envs)
    state, _ = sim.step(sim.init(0)[0], [0, 0])
    envs.call("arm", "step", env_ids=[1])
    _, ts = jax.device_get(jax.lax.scan(sim.step, state, np.zeros((2, 2), np.int32)))
    assert ts.valid.tolist() == [[True, False], [True, True]]
    assert ts.info["restarted"].tolist() == [[False, True], [False, False]]
    assert ts.obs[:, :, 1].tolist() == [[2, 0], [3, 1]]
    assert ts.truncated[0, 1]
    assert not ts.info["_episode"].any()


def test_evaluate_plays_a_lost_episode_again_but_not_for_ever(make_sim, fails):
    faults = [1]

    class Flaky(Fragile):
        def step(self, action):
            # So late that the pool forgives the env between faults.
            if self.counts[1] == 1001 and faults[0]:
                faults[0] -= 1
                raise KeyError("the widget is missing")
            return super().step(action)

    def policy(obs):
        return obs[:, 0] * 0

    sim = make_sim(lambda: Flaky(1002), 1, on_error="restart")
    evaluate = jax.jit(lambda: sim.evaluate(policy, 2))
    assert evaluate().returns.tolist() == [10 * sum(range(1003))] * 2
    assert faults == [0]
    faults[0] = 1000
    fails("episode 0 was lost 11 times", evaluate)


def test_a_normalised_pool_learns_from_steps_but_not_from_evaluation(make):
    pools = [make("CartPole-v1", 3, autoreset_mode="SameStep") for _ in "ab"]
    ours, theirs = map(manyenv.normalize, pools)
    sim, reference = manyenv.to_jax(pools[0]), pools[1]
    assert not sim.is_pure
    actions = np.ones((15, 3), np.int32)
    _, ts = jax.device_get(jax.lax.scan(sim.step, sim.init(0)[0], actions))
    reference.reset(seed=0)
    for t in range(15):
        obs, reward, terminated, _, info = reference.step(actions[t])
        np.testing.assert_array_equal(ts.obs[t], obs)
        np.testing.assert_array_equal(ts.reward[t], reward.astype(np.float32))
        for row in terminated.nonzero()[0]:
            np.testing.assert_array_equal(ts.final_obs[t, row], info["final_obs"][row])
    assert ts.terminated.any()

    def policy(obs):
        return obs[:, 2] > 0

    found, expected = sim.evaluate(policy, 5), manyenv.evaluate(reference, policy, 5)
    assert found.returns.tolist() == expected.returns.tolist()
    jax.tree.map(np.testing.assert_array_equal, ours.state_dict(), theirs.state_dict())
