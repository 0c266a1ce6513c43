"""A call from a signal handler, a second thread or a forked child is right or refused."""

import itertools

import numpy as np
import pytest
from support.agents import Visitors
from support.compare import assert_same
from support.intrusions import at_point, from_handler, from_thread

import manyenv

INTRUDERS = pytest.mark.parametrize("intruder", [from_handler, from_thread])


def ones(envs):
    return dict.fromkeys(envs.possible_agents, np.ones(2, int))


@INTRUDERS
@pytest.mark.parametrize("flat", [False, True])
def test_a_step_at_any_point_of_another(make_multi, intruder, flat):
    envs = make_multi(Visitors, 2, state=True, autoreset_mode="SameStep", env_kwargs={"length": 2})
    envs, actions = (envs.flatten(), np.ones(6, int)) if flat else (envs, ones(envs))
    envs.reset(seed=0)
    first, second = (envs.step(actions) for _ in range(2))
    kinds = set()
    for point in itertools.count(0, 3):
        envs.reset(seed=0)
        with at_point(point, lambda: intruder(lambda: envs.step(actions))) as outcome:
            own = envs.step(actions)
        if not outcome:
            break
        (other,) = outcome
        if isinstance(other, RuntimeError):
            assert ("set a flag" if intruder is from_handler else "of its own") in str(other)
            assert_same(own, first)
            kinds.add("refused")
        else:
            own_is_first = "final_obs" not in own[4]
            assert_same([own, other], [first, second] if own_is_first else [second, first])
            kinds.add(own_is_first)
    assert kinds == {"refused", True, False}


@INTRUDERS
def test_a_poll_at_any_point_of_another(make_multi, intruder):
    envs = manyenv.to_poll(make_multi(Visitors, 2))

    def start():
        envs.send_actions(
            {i: dict.fromkeys(obs, 1) for i, obs in envs.try_reset(seed=0)[0].items()}
        )

    start()
    expected, refusals = envs.poll(), 0
    for point in itertools.count(0, 3):
        start()
        with at_point(point, lambda: intruder(envs.poll)) as outcome:
            own = envs.poll()
        if not outcome:
            break
        refusals += isinstance(outcome[0], RuntimeError)
        (delivered,) = (p for p in (own, *outcome) if not isinstance(p, RuntimeError) and p[0])
        assert_same(delivered, expected)
    assert refusals > 10


def test_a_forked_child_leaves_the_parents_envs_alone(run_script):
    printed = run_script(
        """
        import os
        import manyenv
        from mpe2 import simple_v3

        def make():
            return manyenv.make_multi(simple_v3.parallel_env, 1, backend="threads")

        envs, poller = make(), manyenv.to_poll(make())
        flat, idle = envs.flatten(), lambda obs: {"agent_0": [0]}
        envs.reset(seed=0)
        if not os.fork():
            for call in (
                lambda: envs.step(idle(None)),
                lambda: flat.step([0]),
                lambda: manyenv.collect(envs, idle, 1),
                lambda: manyenv.evaluate(flat, idle, 1),
                poller.poll,
            ):
                try:
                    call()
                except RuntimeError as error:
                    print("Make a new pool" in str(error), flush=True)
            os._exit(0)
        os.wait()
        envs.step(idle(None))
        print(envs.get_attr("steps"), list(poller.poll()[0]))
        """
    )
    assert printed.split() == ["True"] * 5 + ["(1,)", "[0]"]
