"""Simulators that own their loop, for an `External` or a `Client`."""

import threading
from concurrent.futures import Future

import numpy as np
from gymnasium import spaces

import manyenv

# Generous, for a slow machine. No test that passes waits this long.
WAIT = 30
NUMBER = spaces.Discrete(10**6)
# Which simulator, its count of episodes, the step in the episode, and the last action.
COUNTS = spaces.Box(0, 10**6, (4,), np.int64)


def background(function, *args):
    future = Future()

    def work():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def count(api, name, length):
    """Plays until the learner closes. A step pays its action and a half; odd names truncate."""
    try:
        for number in range(10**6):
            episode, action = api.start_episode(), 0
            for t in range(length):
                action = api.get_action(episode, [name, number, t, action])
                api.log_returns(episode, action)
                api.log_returns(episode, 0.5, {"t": t + 1})
            api.end_episode(episode, [name, number, length, action], truncated=name % 2)
    except manyenv.External.Closed:
        return number


def answer(poll, api, episode, observation, action):
    """One `get_action` of a single agent. Returns what the learner saw and the simulator got."""
    asked = background(api.get_action, episode, observation)
    seen = [part[episode] for part in poll.poll(WAIT)]
    poll.send_actions({episode: {"agent0": action}})
    return seen, asked.result(WAIT)


def same(one, other):
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, tuple):
        return type(one) is type(other) and len(one) == len(other) and all(map(same, one, other))
    one, other = np.asarray(one), np.asarray(other)
    return one.dtype == other.dtype and np.array_equal(one, other)
