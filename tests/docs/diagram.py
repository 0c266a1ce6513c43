"""The diagram of the autoreset modes, drawn from what a real pool returns in each."""

from typing import NamedTuple

import gymnasium

import manyenv

MODES = ("NextStep", "SameStep", "Disabled")
# No background, and colours that can be read on a white page and on a dark one.
EPISODE_COLOURS, GREY = {"A": "#1f6feb", "B": "#bc4c00"}, "#76808c"
LEFT, WIDTH, HEIGHT, BOX = 160, 130, 115, 64


class TwoSteps(gymnasium.Env):
    """Observes the number of its episode, and of its step."""

    observation_space = gymnasium.spaces.MultiDiscrete([3, 3])
    action_space = gymnasium.spaces.Discrete(1)
    episode = -1

    def reset(self, *, seed=None, options=None):
        self.episode, self.steps = self.episode + 1, 0
        return [self.episode, 0], {}

    def step(self, action):
        self.steps += 1
        return [self.episode, self.steps], 1.0, self.steps == 2, False, {}


class Call(NamedTuple):
    name: str
    shows: str
    notes: tuple[str, ...] = ()


def play(mode):
    """The calls that take a row from its first observation to the second of its next episode."""
    with manyenv.make(TwoSteps, backend="inline", autoreset_mode=mode) as envs:
        calls = [Call("reset()", _name(envs.reset()[0]))]
        while calls[-1].shows != "B1":
            obs, _, terminated, _, info = envs.step([0])
            notes = ["terminated"] if terminated[0] else []
            if "final_obs" in info:
                notes.append(f"final_obs is {_name(info['final_obs'])}")
            if not info["valid"][0]:
                notes.append("valid is false")
            calls.append(Call("step(action)", _name(obs), tuple(notes)))
            if mode == "Disabled" and terminated[0]:
                calls.append(Call("reset(mask=…)", _name(envs.reset(mask=terminated)[0])))
    return calls


def svg():
    width, height = LEFT + 4 * WIDTH + 60, len(MODES) * HEIGHT - 15
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="14" text-anchor="middle" fill="{GREY}">'
    ]
    for row, mode in enumerate(MODES):
        y = 45 + row * HEIGHT
        lines.append(f'<text x="56" y="{y + 6}" font-size="17" font-weight="bold">{mode}</text>')
        for column, call in enumerate(play(mode)):
            lines += _draw(call, LEFT + column * WIDTH, y, has_arrow=column > 0)
    return "\n".join([*lines, "</svg>\n"])


def _draw(call, x, y, has_arrow):
    left, colour = x - BOX // 2, EPISODE_COLOURS[call.shows[0]]
    if has_arrow:
        path = f"M{left - 6} {y}h{12 + BOX - WIDTH}M{left - 12} {y - 5}l6 5l-6 5"
        yield f'<path d="{path}" fill="none" stroke="{GREY}" stroke-width="1.5"/>'
    yield f'<text x="{x}" y="{y - 24}">{call.name}</text>'
    yield f'<rect x="{left}" y="{y - 16}" width="{BOX}" height="32" rx="6" fill="{colour}"/>'
    yield f'<text x="{x}" y="{y + 5}" fill="#fff" font-weight="bold">{call.shows}</text>'
    for line, note in enumerate(call.notes):
        yield f'<text x="{x}" y="{y + 33 + 16 * line}" font-weight="bold">{note}</text>'


def _name(batch):
    episode, step = batch[0]
    return f"{'ABC'[episode]}{step}"
