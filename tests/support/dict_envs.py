"""Dict-style envs that play a script, and a loop that records what a poller delivers."""

import os
import time
from pathlib import Path

ALL = "__all__"


class Scripted:
    """Returns `first` from a reset, and then each of `steps`: up to five dicts."""

    def __init__(self, first, steps, **attributes):
        self.first, self.steps, self.log = first, steps, []
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return dict(self.first), {}

    def step(self, actions):
        self.log.append(actions)
        self.t += 1
        return (*self.steps[self.t - 1], {}, {}, {}, {})[:5]


class Counter:
    """Agents "a" and "b" see (seed, time) for 3 steps, and get their action as a reward.

    An action may also be "raise", "exit", "hang", or a path that the step waits to exist.
    """

    def reset(self, *, seed=None, options=None):
        self.t, self.seed = 0, seed
        return dict.fromkeys("ab", (seed, 0)), {"a": {"options": options}}

    def step(self, actions):
        action = actions["a"]
        if action == "raise":
            raise KeyError("asked to")
        if action == "exit":
            os._exit(3)
        while action == "hang" or (isinstance(action, Path) and not action.exists()):
            time.sleep(0.01)
        self.t += 1
        rewards = {agent: x if isinstance(x, int) else 0 for agent, x in actions.items()}
        return dict.fromkeys("ab", (self.seed, self.t)), rewards, {ALL: self.t == 3}, {}, {}

    def render(self):
        return f"t={self.t}"


def gather(poller, envs):
    """Poll until each of `envs` has come, and return the five dicts, merged."""
    merged = {}, {}, {}, {}, {}
    while not merged[0].keys() >= set(envs):
        polled = poller.poll()
        assert polled[0], "nothing is in flight"
        for whole, part in zip(merged, polled, strict=False):
            assert not whole.keys() & part.keys()
            whole.update(part)
    return merged


def play(poller, policy=lambda env, agent, observation: 0, episodes=1):
    """For each env, the five dicts of each of its turns."""
    turns, finished = {}, {}
    while (polled := poller.poll())[0]:
        assert polled[5] == {}
        actions, over = {}, []
        for env in polled[0]:
            turn = obs, _, terminated, truncated, _ = tuple(part[env] for part in polled[:5])
            turns.setdefault(env, []).append(turn)
            if terminated[ALL] or truncated[ALL]:
                over.append(env)
            elif acting := [a for a in obs if not (terminated[a] or truncated[a])]:
                actions[env] = {agent: policy(env, agent, obs[agent]) for agent in acting}
        poller.send_actions(actions)
        for env in over:
            finished[env] = finished.get(env, 0) + 1
            if finished[env] < episodes:
                poller.try_reset(env)
    return turns
