"""The short form of a worker's rollout, without Ray."""

import copy

import numpy as np
import pytest
from gymnasium import spaces

from manyenv.core.layout import Layout
from manyenv.rollouts import worker_parts
from manyenv.rollouts.infos import InfoRecorder
from manyenv.rollouts.rollout import Transitions

LAYOUT = Layout(spaces.Tuple([spaces.Box(0, 1, (3,), np.float64), spaces.Text(9)]), "observation")


def batch(numbers):
    return numbers, tuple(f"{row[0]:.5f}" for row in numbers)


def sent(obs, next_obs, ended):
    tracks = worker_parts.WorkerTracks(ended.shape)
    seen, led_to = tracks.track(LAYOUT), tracks.next_observations(LAYOUT)
    reward, flags = tracks.array((), np.float64), tracks.array((), np.bool_)
    reward[:], flags[:] = obs[..., 1], ended
    for t in range(len(ended)):
        seen.write(t, batch(obs[t]))
        led_to.write_next(t, batch(next_obs[t]), ended[t])
    infos = InfoRecorder((), ended.size, None)
    own = Transitions(seen.arrays, [], [], reward, flags, flags, None, None, infos)
    return copy.deepcopy(tracks.part_of(own))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("steps", [1, 2, 11])
def test_the_parts_make_the_whole(steps, threads, monkeypatch):
    monkeypatch.setattr(worker_parts, "_BYTES_FOR_A_THREAD", 1)
    monkeypatch.setattr(worker_parts, "usable_cores", lambda: threads)
    random, blocks = np.random.default_rng(steps), [range(3), range(3, 6), range(6, 8)]
    shown, ended = random.random((steps + 1, 8, 3)), random.random((steps, 8)) < 0.3
    obs, next_obs = shown[:-1], np.where(ended[..., None], random.random((steps, 8, 3)), shown[1:])
    parts = [sent(obs[:, rows], next_obs[:, rows], ended[:, rows]) for rows in blocks]
    whole = worker_parts.assemble(parts, blocks, InfoRecorder((), 0, None))
    for (numbers, texts), expected in (whole.obs, obs), (whole.next_obs, next_obs):
        np.testing.assert_array_equal(numbers, expected)
        assert [*map(tuple, texts)] == [batch(step)[1] for step in expected]
    np.testing.assert_array_equal(whole.reward, obs[..., 1])
    np.testing.assert_array_equal(whole.terminated, ended)
