import jax.numpy as jnp
import jax_ppo
import pytest


def test_ppo_solves_cartpole(capsys):
    jax_ppo.train(seed=0)
    assert float(capsys.readouterr().out.split()[-1]) >= 475


def test_it_bootstraps_at_truncation_only():
    # Three envs whose first step goes on, terminates and is truncated. The second gains 100.
    reward, values = jnp.array([[1.0] * 3, [100.0] * 3]), jnp.zeros((2, 3))
    next_values = jnp.array([[10.0] * 3, [0.0] * 3])
    terminated, truncated = (jnp.zeros((2, 3), bool).at[0, row].set(True) for row in (1, 2))
    found = jax_ppo.advantages(reward, values, next_values, terminated, truncated)[0]
    assert found.tolist() == pytest.approx([10.9 + 0.99 * 0.95 * 100, 1, 10.9])
