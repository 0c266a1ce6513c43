"""The order of calls, deadlines, faults and arguments."""

import os
import signal
import threading
import time

import psutil
import pytest
from gymnasium import spaces
from support.batches import Climb
from support.dict_envs import ALL, Counter, gather, play

import manyenv

NOTHING = ({}, {}, {}, {}, {}, {})
BOTH = {"a": 1, "b": 2}


def test_an_env_steps_once_every_waiting_agent_has_acted(to_poll):
    poller = to_poll([Counter], backend="inline")
    with pytest.raises(ValueError, match=r"env 0, agent 'a': .*poll\(\) has yet"):
        poller.send_actions({0: BOTH})
    poller.poll()
    poller.send_actions({0: {"b": 2}})
    assert poller.poll() == NOTHING
    with pytest.raises(ValueError, match=r"env 0, agent 'b': .*sent one. Waiting: \['a'\]"):
        poller.send_actions({0: {"a": 7, "b": 7}})
    poller.send_actions({0: {"a": 1}})
    with pytest.raises(ValueError, match=r"env 0, agent 'a': .*not waiting"):
        poller.send_actions({0: {"a": 7}})
    assert poller.poll()[1] == {0: BOTH}


def test_a_finished_env_waits_for_try_reset(to_poll):
    poller = to_poll([Counter] * 2, backend="inline", seed=5)
    assert play(poller)[1][0][0] == {"a": (6, 0), "b": (6, 0)}
    with pytest.raises(ValueError, match=r"env 1, agent 'a': the env has finished"):
        poller.send_actions({1: BOTH})
    obs, infos = poller.try_reset(1, seed=2**100, options={"x": 1})
    assert obs == {1: dict.fromkeys("ab", (2**100, 0))}
    assert infos == {1: {"a": {"options": {"x": 1}}, "b": {}}}
    flags = {1: {"a": False, "b": False, ALL: False}}
    assert poller.poll() == (obs, {1: {}}, flags, flags, infos, {})
    assert poller.poll() == NOTHING


def test_a_reset_drops_the_old_episode_and_can_be_answered_at_once(to_poll):
    poller = to_poll([Counter] * 3, backend="threads", num_workers=2)
    gather(poller, range(3))
    poller.send_actions({0: BOTH, 1: {"a": 9}})
    obs, _ = poller.try_reset(seed=3)
    assert [obs[env]["a"] for env in range(3)] == [(3, 0), (4, 0), (5, 0)]
    poller.send_actions(dict.fromkeys(range(3), {"a": 3, "b": 4}))  # noqa: RUF024
    obs, rewards, *_ = gather(poller, range(3))
    assert [obs[env]["a"] for env in range(3)] == [(3, 1), (4, 1), (5, 1)]
    assert list(rewards.values()) == [{"a": 3, "b": 4}] * 3


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_a_stuck_env_holds_up_no_other_worker(to_poll, tmp_path, backend):
    poller = to_poll([Counter] * 2, backend=backend, num_workers=2)
    gather(poller, [0, 1])
    gate = tmp_path / "gate"
    # If some call does wait for env 0, this ends the wait, and the test fails rather than hangs.
    rescue = threading.Timer(60, gate.touch)
    rescue.start()
    try:
        poller.send_actions({0: {"a": gate, "b": 5}})
        poller.try_reset(1)
        assert list(play(poller_of_one := _Until(poller, 4))) == [1]
        assert poller_of_one.left == 0
        assert poller.try_render(1) == "t=3"
        start, cpu = time.monotonic(), time.thread_time()
        assert poller.poll(timeout=0.3) == poller.poll(timeout=0) == NOTHING
        assert time.monotonic() - start >= 0.3
        assert time.thread_time() - cpu < 0.15
        assert not gate.exists()
    finally:
        rescue.cancel()
        gate.touch()
    assert poller.poll(timeout=60)[1] == {0: {"a": 0, "b": 5}}


class _Until:
    """Lets `play` make so many polls."""

    def __init__(self, poller, left):
        self.poller, self.left, self.send_actions = poller, left, poller.send_actions

    def poll(self):
        if not self.left:
            return NOTHING
        self.left -= 1
        return self.poller.poll()


def test_an_error_in_one_env_costs_the_others_nothing(to_poll):
    poller = to_poll([Counter] * 2, num_workers=1)
    assert poller.get_sub_environments() == []
    gather(poller, [0, 1])
    with pytest.raises(ValueError, match=r"env 1, agent 'b': .*cannot be sent"):
        poller.send_actions({0: BOTH, 1: {"a": 0, "b": threading.Lock()}})
    poller.send_actions({0: {"a": "raise", "b": 0}, 1: BOTH})
    with pytest.raises(manyenv.EnvError, match=r"(?s)env 0 failed in step.*KeyError.*Traceback"):
        poller.poll()
    assert poller.poll()[1] == {1: BOTH}
    poller.try_reset(0)
    poller.send_actions({0: {"a": "exit", "b": 0}})
    with pytest.raises(manyenv.EnvError, match="env 0 is lost"):
        poller.poll()
    with pytest.raises(RuntimeError, match="closed"):
        poller.poll()


@pytest.mark.parametrize("fault", ["raise", "hang", "kill"])
def test_a_restart_truncates_every_agent_on_its_last_observation(to_poll, fault, caplog):
    before = set(psutil.Process().children())
    timeout = 1.5 if fault == "hang" else None
    backend = "inline" if fault == "raise" else "processes"
    poller = to_poll([Counter], seed=0, backend=backend, timeout=timeout, on_error="restart")
    poller.poll()
    poller.send_actions({0: BOTH})
    poller.poll()
    if fault == "kill":
        (worker,) = set(psutil.Process().children()) - before
        os.kill(worker.pid, signal.SIGKILL)
        while worker.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)
        poller.try_render(0)  # The env is rebuilt here, and must not get the old agents' actions.
    poller.send_actions({0: {"a": "raise" if fault == "kill" else fault, "b": 1}})
    obs, rewards, _, truncateds, infos, _ = poller.poll(timeout=60)
    assert (obs, rewards) == ({0: {"a": (0, 1), "b": (0, 1)}}, {0: {"a": 0, "b": 0}})
    assert truncateds == {0: {"a": True, "b": True, ALL: True}}
    assert infos[0]["a"] == infos[0]["b"] == {"restarted": True, "valid": False}
    assert len(caplog.records) == 1
    poller.try_reset(0)
    assert len(play(poller)[0]) == 4


def test_an_external_is_polled(to_poll):
    external = manyenv.External(spaces.Discrete(3), spaces.Discrete(2))
    with pytest.raises(TypeError, match="cannot seed"):
        to_poll(external, seed=0)
    poller, episode = to_poll(external), external.start_episode()
    external.log_action(episode, 2, 1)
    obs, *_, logged = poller.poll(timeout=60)
    assert (obs, logged) == ({episode: {"agent0": 2}}, {episode: {"agent0": 1}})


def test_a_pool_over_an_external_marks_a_step_that_expired(to_poll):
    external = manyenv.External(spaces.Discrete(3), spaces.Discrete(2), idle_timeout=1)
    poller = to_poll(manyenv.make(external, 1, timeout=60))
    assert poller.poll(timeout=0) == NOTHING

    def simulate():
        episode = external.start_episode()
        external.log_returns(episode, 4 + external.get_action(episode, 2))

    simulator = threading.Thread(target=simulate)
    simulator.start()
    assert poller.poll()[0] == {0: {"agent0": 2}}
    poller.send_actions({0: {"agent0": 1}})
    _, rewards, _, truncateds, infos, _ = poller.poll()
    simulator.join()
    assert (rewards, truncateds[0][ALL]) == ({0: {"agent0": 5}}, True)
    assert infos == {0: {"agent0": {"expired": True, "valid": False}}}


def test_bad_arguments_are_refused(to_poll, make):
    for x, arguments, kind, problem in [
        ("CartPole-v1", {}, TypeError, "takes a pool"),
        ([], {}, ValueError, "empty list"),
        ([Counter()], {}, TypeError, "item 0"),
        ([Counter], {"num_worker": 1}, TypeError, "Did you mean 'num_workers'"),
        ([Counter], {"seed": -1}, ValueError, "seed"),
        (make(Climb, backend="inline"), {"timeout": 1}, TypeError, "only with a list"),
    ]:
        with pytest.raises(kind, match=problem):
            manyenv.to_poll(x, **arguments)
    poller = to_poll([Counter], backend="inline")
    for call, problem in [
        (lambda: poller.poll(-1), "timeout"),
        (lambda: poller.poll(float("nan")), "timeout"),
        (lambda: poller.send_actions([0]), "expected"),
        (lambda: poller.try_reset(1), "env 1"),
        (lambda: poller.try_reset(0, seed=-1), "seed"),
        (lambda: poller.try_reset(0, options=3), "options"),
        (lambda: poller.try_render(1), "env 1"),
    ]:
        with pytest.raises(ValueError, match=problem):
            call()
    assert list(poller.poll()[0]) == [0]
    poller.close()
    poller.close()
    with pytest.raises(RuntimeError, match="closed"):
        poller.try_reset(0)
