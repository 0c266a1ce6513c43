import os
import signal

import numpy as np
import pytest
from support.batches import Climbs
from support.envs import CompiledCounter, Scripted, explode, only_in
from support.faults import Fragile, await_exit, first_times

import manyenv

RESTART = {"on_error": "restart", "num_workers": 2}


def flags(result):
    """For each row: s for a real step, R for a restart, - for neither."""
    _, rewards, terminated, truncated, info = result
    cut = info["restarted"]
    assert truncated[cut].all()
    assert not (terminated | info["valid"] | (rewards != 0))[cut].any()
    return "".join("R" if c else "s" if v else "-" for c, v in zip(cut, info["valid"], strict=True))


@pytest.mark.parametrize(
    ("backend", "fault"),
    [("inline", "raise"), ("threads", "raise"), ("processes", "raise"), ("processes", "segfault")],
)
def test_a_lost_episode_is_truncated_at_its_last_good_observation(
    make, backend, fault, mode, caplog
):
    envs = make(Fragile, 4, backend=backend, autoreset_mode=mode, episode_stats=True, **RESTART)
    envs.reset(seed=0)
    envs.step([0] * 4)
    envs.call("arm", "step", fault, env_ids=[3])
    lost = [3] if fault == "raise" else [2, 3]
    result = observations, _, _, truncated, info = envs.step([0] * 4)
    assert flags(result) == ("sssR" if fault == "raise" else "ssRR")
    assert "episode" not in info
    assert "restarting env" in caplog.text
    for row in range(4):
        if row not in lost:
            assert (observations[row].tolist(), info["step"][row]) == ([1, 2], 2)
        elif mode == "SameStep":
            assert (info["final_obs"][row].tolist(), observations[row, 1]) == ([1, 1], 0)
        else:
            assert (observations[row].tolist(), info["_step"][row]) == ([1, 1], False)
    if mode == "Disabled":
        envs.reset(mask=truncated)
    observations = envs.step([0] * 4)[0]
    assert observations[:, 1].tolist() == [
        (mode != "NextStep") if r in lost else 3 for r in range(4)
    ]


def test_rebuilt_envs_get_their_attributes_and_fresh_reproducible_seeds(make):
    def draws(seed, **settings):
        envs = make(Fragile, 2, autoreset_mode="SameStep", on_error="restart", **settings)
        envs.set_attr("length", [7, 8])
        envs.set_attr("length", 9, env_ids=[1])
        found = [*envs.reset(seed=seed)[1]["draw"]]
        for _ in range(2):
            envs.call("arm", "step")
            found += [*envs.step([0, 0])[4]["draw"]]
        assert envs.get_attr("length") == (7, 9)
        return found

    inline = draws(0, backend="inline")
    assert len(set(inline)) == 6
    assert inline == draws(0, backend="processes") != draws(5, backend="inline")


@pytest.mark.parametrize("fault", ["raise", "exit"])
def test_a_failed_reset_is_done_again_with_the_callers_seed(make, fault):
    envs = make(Fragile, 4, **RESTART)
    expected = envs.reset(seed=0)[1]["draw"]
    envs.call("arm", "reset", fault, env_ids=[1])
    assert envs.reset(seed=0)[1]["draw"].tolist() == expected.tolist()
    assert flags(envs.step([0] * 4)) == "ssss"


def test_a_last_step_stands_if_only_the_reset_after_it_fails(make):
    envs = make(
        Fragile, backend="inline", autoreset_mode="SameStep", env_kwargs={"length": 1}, **RESTART
    )
    envs.reset()
    envs.call("arm", "reset")
    result = observations, rewards, terminated, _, info = envs.step([1])
    assert (flags(result), rewards[0], terminated[0]) == ("s", 11, True)
    assert (info["final_obs"][0][1], observations[0, 1]) == (1, 0)
    assert flags(envs.step([1])) == "s"


@pytest.mark.parametrize("how", ["idle", "call", "masked step", "masked reset"])
def test_a_row_that_was_standing_still_is_told_at_its_next_step(make, how):
    envs = make(Fragile, 4, timeout=1, **RESTART)
    envs.set_attr("length", 50)
    envs.reset()
    envs.step([0] * 4)
    only_last = np.arange(4) == 3
    if how == "idle":
        (pid,) = envs.call("pid", env_ids=[3])
        os.kill(pid, signal.SIGKILL)
        await_exit(pid)
        assert envs.get_attr("length") == (50,) * 4
    elif how == "call":
        with pytest.raises(manyenv.EnvError, match=r"timeout.*restarted"):
            envs.call("fail", "hang", env_ids=[3])
    elif how == "masked step":
        envs.call("arm", "step", "kill", env_ids=[3])
        assert flags(envs.step([0] * 4, only_last)) == "---R"
    else:
        envs.call("arm", "reset", "kill", env_ids=[3])
        assert envs.reset(mask=only_last)[0][:, 1].tolist() == [1, 1, 1, 0]
    result = envs.step([0] * 4)
    assert flags(result) == {"masked step": "ssR-", "masked reset": "ssRs"}.get(how, "ssRR")
    assert result[0][2].tolist() == [1, 1]


def test_an_exception_in_a_call_restarts_nothing(make):
    envs = make(Fragile, 2, backend="inline", **RESTART)
    envs.reset()
    with pytest.raises(manyenv.EnvError, match="widget"):
        envs.call("fail", "raise")
    assert flags(envs.step([0, 0])) == "ss"


@pytest.mark.parametrize("fault", ["raise", "exit"])
def test_a_constructor_is_tried_again(make, tmp_path, fault):
    kwargs = only_in(1, 2, on_build=first_times(1, tmp_path, fault))
    envs = make(Scripted, 2, env_kwargs=kwargs, **RESTART)
    envs.reset()
    # And when it fails in the middle of a restart.
    (tmp_path / "0").unlink()
    os.kill(*envs.call("evaluate", os.getpid, env_ids=[1]), signal.SIGKILL)
    assert flags(envs.step([0, 0])) == "sR"
    assert (tmp_path / "0").exists()


@pytest.mark.parametrize("hook", ["on_build", "on_reset", "on_step"])
def test_an_env_that_always_fails_is_an_error_in_the_end(make, hook):
    def run():
        envs = make(
            Scripted, 2, backend="threads", env_kwargs=only_in(1, 2, **{hook: explode}), **RESTART
        )
        envs.reset()
        for _ in range(30):
            envs.step([0, 0])

    with pytest.raises(manyenv.EnvError, match=r"(?s)env 1 has failed 10 times.*widget"):
        run()


def test_failures_between_good_episodes_never_add_up(make):
    envs = make(
        Fragile, backend="inline", autoreset_mode="SameStep", env_kwargs={"length": 1}, **RESTART
    )
    envs.reset()
    for _ in range(30):
        envs.call("arm", "step")
        assert flags(envs.step([0])) + flags(envs.step([0])) == "Rs"


class Brittle(CompiledCounter):
    def advance(self, action):
        self.count += 1
        if action:
            raise ValueError("snapped")
        return 1.0, False


def test_a_compiled_env_loses_only_the_rows_that_raise(make, backend):
    envs = make(Brittle, 5, backend=backend, autoreset_mode="SameStep", **RESTART)
    envs.set_attr("length", 9)
    envs.reset()
    envs.step([0] * 5)
    result = observations, _, _, _, info = envs.step([0, 1, 0, 1, 0])
    assert flags(result) == "sRsRs"
    assert observations[:, 1].tolist() == info["step"].tolist() == [2, 0, 2, 0, 2]
    assert (info["final_obs"][1][1], info["final_info"]["step"][1]) == (1, 1)
    assert envs.get_attr("length") == (9,) * 5


def test_a_restored_compiled_row_is_rebuilt_with_the_snapshots_parameters(make):
    first = make(Brittle, 2, backend="inline")
    envs = make(Brittle, 2, backend="inline", **RESTART)
    first.set_attr("length", [7, 8])
    first.reset()
    envs.set_attr("length", 9)
    envs.restore(first.snapshot())
    assert envs.step([0, 1])[4]["restarted"].tolist() == [False, True]
    assert envs.get_attr("length") == (7, 8)


def test_a_batched_env_is_lost_as_a_whole(make):
    class Slippery(Climbs):
        def step(self, actions):
            return explode() if actions.any() else super().step(actions)

    envs = make(Slippery, 4, backend="threads", **RESTART)
    first, _ = envs.reset(seed=0)
    result = envs.step([0, 0, 0, 1])
    assert flags(result) == "ssRR"
    assert result[0][2:].tolist() == first[2:].tolist()
    assert [flags(envs.step([0] * 4)) for _ in range(2)] == ["ss--", "ssss"]


def test_collect_marks_the_lost_step(make):
    envs = make(Fragile, 2, backend="inline", **RESTART)
    envs.reset()

    def policy(observations):
        if observations[0, 1] == 2:
            envs.call("arm", "step", env_ids=[1])
        return [0, 0]

    rollout = manyenv.collect(envs, policy, 5)
    assert rollout.valid.T.tolist() == [[True] * 5, [True, True, False, True, True]]
    assert rollout.truncated[2, 1]
    assert rollout.obs[:, 1, 1].tolist() == [0, 1, 2, 0, 1]
    assert rollout.next_obs[:, 1, 1].tolist() == [1, 2, 2, 1, 2]


def test_evaluate_replays_a_lost_episode_from_its_seed(make):
    class Seeded(Fragile):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, self.details["draw"], *rest

    envs, calls = make(Seeded, 4, env_kwargs={"length": 4}, **RESTART), iter(range(1000))

    def saboteur(_):
        if next(calls) in (2, 9):
            envs.call("arm", "step", "kill", env_ids=[0])
        return [0] * 4

    expected = manyenv.evaluate(envs, lambda _: [0] * 4, 10)
    result = manyenv.evaluate(envs, saboteur, 10)
    assert result.returns.tolist() == expected.returns.tolist()
    assert result.lengths.tolist() == [4] * 10
    assert next(calls) > 12
