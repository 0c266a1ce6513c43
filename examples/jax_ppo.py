"""PPO on CartPole, with the rollout and the update in one jitted function.

PPO is from Schulman et al. (2017), "Proximal policy optimization algorithms", and the advantages
from Schulman et al. (2016), "High-dimensional continuous control using generalized advantage
estimation". Needs `manyenv[jax]` and optax. Usage: python jax_ppo.py [SEED]
"""

import sys
from itertools import pairwise

import jax
import jax.numpy as jnp
import optax

import manyenv

ENVS, STEPS, EPOCHS, MINIBATCHES = 64, 32, 4, 4
DISCOUNT, TRACE_DECAY, CLIP, TARGET = 0.99, 0.95, 0.2, 475
optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(2e-3))


def new_network(key, outputs):
    shapes = list(pairwise((4, 32, 32, outputs)))
    keys, gains = jax.random.split(key, 3), (1.4, 1.4, 0.01)
    return [
        (gain * jax.random.normal(key, shape) / shape[0] ** 0.5, jnp.zeros(shape[1]))
        for key, shape, gain in zip(keys, shapes, gains, strict=True)
    ]


def forward(network, x):
    for weights, bias in network[:-1]:
        x = jnp.tanh(x @ weights + bias)
    return x @ network[-1][0] + network[-1][1]


def log_chance(networks, obs, action):
    chances = jax.nn.log_softmax(forward(networks["actor"], obs))
    return jnp.where(action == 1, chances[..., 1], chances[..., 0])


def value(networks, obs):
    return forward(networks["critic"], obs)[..., 0]


def advantages(reward, values, next_values, terminated, truncated):
    """A truncated episode would have gone on, so its last state keeps its value."""
    surprise = reward + DISCOUNT * jnp.where(terminated, 0, next_values) - values

    def look_back(later, step):
        surprise, ended = step
        total = surprise + DISCOUNT * TRACE_DECAY * jnp.where(ended, 0, later)
        return total, total

    steps = surprise, terminated | truncated
    return jax.lax.scan(look_back, jnp.zeros_like(surprise[0]), steps, reverse=True)[1]


def loss(networks, obs, action, old_log_chance, advantage, target):
    ratio = jnp.exp(log_chance(networks, obs, action) - old_log_chance)
    gain = jnp.minimum(ratio * advantage, ratio.clip(1 - CLIP, 1 + CLIP) * advantage)
    return 0.5 * jnp.mean((value(networks, obs) - target) ** 2) - gain.mean()


def train(seed):
    sim = manyenv.to_jax(manyenv.make("CartPole-v1", ENVS))

    @jax.jit
    def start(key):
        key, actor, critic, envs = jax.random.split(key, 4)
        networks = {"actor": new_network(actor, 2), "critic": new_network(critic, 1)}
        return networks, optimizer.init(networks), *sim.init(envs), key

    @jax.jit
    def update(networks, moments, state, obs, key):
        def act(carry, key):
            state, obs = carry
            action = jax.random.categorical(key, forward(networks["actor"], obs))
            state, ts = sim.step(state, action)
            return (state, ts.obs), (obs, action, ts)

        def learn(carry, rows):
            networks, moments = carry
            slope = jax.grad(loss)(networks, *(column[rows] for column in batch))
            change, moments = optimizer.update(slope, moments)
            return (optax.apply_updates(networks, change), moments), None

        key, acting, dealing = jax.random.split(key, 3)
        keys = jax.random.split(acting, STEPS)
        (state, obs), (seen, action, ts) = jax.lax.scan(act, (state, obs), keys)
        # Where an episode ended, `ts.obs` starts the next one. `ts.final_obs` is where it led.
        values, next_values = value(networks, seen), value(networks, ts.final_obs)
        reward = ts.reward / 20  # So that values stay small.
        advantage = advantages(reward, values, next_values, ts.terminated, ts.truncated)
        scaled = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        batch = seen, action, log_chance(networks, seen, action), scaled, values + advantage
        batch = [column.reshape(STEPS * ENVS, *column.shape[2:]) for column in batch]
        order = jnp.argsort(jax.random.uniform(dealing, (EPOCHS, STEPS * ENVS)))
        order = order.reshape(EPOCHS * MINIBATCHES, -1)
        (networks, moments), _ = jax.lax.scan(learn, (networks, moments), order)
        return networks, moments, state, obs, key

    @jax.jit
    def evaluate(networks):
        return sim.evaluate(lambda obs: forward(networks["actor"], obs).argmax(-1), episodes=100)

    with sim:
        run = start(jax.random.key(seed))
        for updates in range(1, 501):
            run = update(*run)
            if updates % 10 == 0:
                mean = evaluate(run[0]).mean
                print(f"{updates * STEPS * ENVS} steps: mean return {mean:.1f}")
                if mean >= TARGET:
                    break


if __name__ == "__main__":
    train(int(sys.argv[1]) if sys.argv[1:] else 0)
