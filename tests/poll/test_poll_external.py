import itertools

from gymnasium import spaces
from support.intrusions import at_point, from_handler

import manyenv


def test_a_handler_cannot_poll_inside_a_poll(to_poll):
    external = manyenv.External(spaces.Discrete(9), spaces.Discrete(2))
    envs, refusals = to_poll(external), 0
    for point in itertools.count():
        episode = external.start_episode()
        external.end_episode(episode, 3)
        with at_point(point, lambda: from_handler(lambda: envs.poll(0))) as outcome:
            own = envs.poll(0)
        if not outcome:
            break
        refusals += isinstance(outcome[0], RuntimeError)
        polled = [p[0] for p in (own, *outcome) if not isinstance(p, RuntimeError) and p[0]]
        assert polled == [{episode: {"agent0": 3}}]
    assert refusals > 5
