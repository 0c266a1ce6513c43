"""Small envs, written at random."""

import random


def generated_env(seed):
    """The source of an env whose step rebinds, shares and changes small objects at random."""
    pick = random.Random(seed).choice

    def array():
        return pick(["self.a", "self.b", "self.c", "self.part.a"])

    def number(depth=0):
        simple = [f"{array()}[{pick('01')}]", "self.x", "self.part.x", "self.n", "action", "0.5"]
        if depth > 1:
            return pick(simple)
        a, b = number(depth + 1), number(depth + 1)
        forms = [
            f"({a} - {b})",
            f"({a} * {b} % 7)",
            f"min({a}, {b})",
            f"({a} if {test()} else {b})",
        ]
        return pick(
            [*simple, *forms, f"math.cos({a})", "self.np_random.random()", f"{array()}[action % 2]"]
        )

    def test():
        return pick(
            ["action % 2", "action > 9", "self.n % 3 == 0", "self.x < 0.5", "self.maybe is None"]
        )

    def statement(depth=0):
        rare = f"if action == {pick(range(30))}: "
        forms = [
            lambda: [f"{array()}[{pick('01')}] = {number()}"],
            lambda: [f"{array()} = np.array([{number()}, {number()}], float)"],
            lambda: [f"{array()} = {array()} * 0.5 + 1"],
            lambda: [f"{array()} -= 0.25"],
            lambda: [f"{pick(['self.x', 'self.part.x'])} = {number()}"],
            lambda: [f"self.n = int({number()}) % 50"],
            lambda: [f"self.part = Part({array()}.copy(), {number()})"],
            lambda: [f"self.maybe = {pick(['None', array() + ' + 1'])}"],
            lambda: [f"if self.maybe is not None: self.maybe[0] += {number()}"],
            lambda: [f"{rare}{pick([array(), 'self.maybe'])} = {array()}"],
            lambda: [f"{rare}self.other = self.part"],
            lambda: ["while self.x > 2: self.x /= 4"],
            lambda: [f"if {test()}:", *block(depth + 1, 2), "else:", *block(depth + 1, 1)],
        ]
        return pick(forms[: -1 if depth > 1 else None])()

    def block(depth, count):
        return [f"    {line}" for _ in range(count) for line in statement(depth)]

    step = "\n    ".join(block(0, 6))
    return f"""
import math, gymnasium, numpy as np

class Part:
    def __init__(self, a, x):
        self.a, self.x = a, x

class Generated(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (15,), np.float64)
    action_space = gymnasium.spaces.Discrete(30)

    def __init__(self):
        self.c, self.other = np.ones(2), Part(np.ones(2), 0.0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.a, self.b = self.np_random.random(2), np.zeros(2)
        self.part, self.x, self.n = Part(np.ones(2), 2.0), 0.0, 0
        self.maybe = {pick(["None", "np.ones(2)"])}
        return self.observe(), {{}}

    def step(self, action):
    {step}
        return self.observe(), 0.0, action > 25, False, {{}}

    def observe(self):
        maybe = -1 if self.maybe is None else self.maybe[0]
        numbers = self.x, self.n, self.part.x, self.other.x, maybe
        return np.array([*self.a, *self.b, *self.c, *self.part.a, *self.other.a, *numbers], float)
"""
