import functools
import threading

import gymnasium
import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper, parallel_to_aec
from support.agents import Knockout, Talkers, Visitors

import manyenv
from manyenv import EnvError, PerEnv

SIX = functools.partial(Visitors, length=6)


def ones(envs, count=None):
    return {agent: np.ones(count or envs.num_envs, int) for agent in envs.possible_agents}


def run(envs, steps):
    return [envs.step(ones(envs)) for _ in range(steps)]


def edited(edit):
    """An env whose step results pass through `edit`."""

    class Edited(Visitors):
        def step(self, actions):
            result = super().step(actions)
            edit(self, *result)
            return result

    return functools.partial(Edited, length=6)


def test_an_agent_leaves_at_step_2_and_returns_at_step_4(make_multi, mode):
    envs = make_multi(SIX, 1, autoreset_mode=mode, episode_stats=True)
    envs.reset(seed=0)
    steps = run(envs, 6)

    def marks(name):
        return [int(step[4][name]["guest"][0]) for step in steps]

    assert [step[1]["guest"][0] for step in steps] == [11, 21, 0, 40.5, 51, 61]
    assert marks("present") == [1, 1, 0, 1, 1, 1]
    assert marks("active") == [1, 0, 0, 1, 1, mode == "SameStep"]
    assert marks("valid") == [1, 1, 0, 0, 1, 1]
    assert steps[1][0]["guest"][0, :2].tolist() == [2, 2]
    assert not steps[2][0]["guest"].any()
    logs = [step[4]["episode"]["guest"] for step in steps if "episode" in step[4]]
    assert [(log["r"][0], log["l"][0]) for log in logs] == [(32, 2), (152.5, 2)]


def test_first_ready_envs_give_what_whole_steps_give(make_multi):
    whole = make_multi(Visitors, 4)
    whole.reset(seed=0)
    expected = run(whole, 45)
    envs = make_multi(Visitors, 4, backend="threads", batch_size=2)
    envs.async_reset(seed=0)
    counts = [-1] * 4
    for _ in range(40):
        *dicts, info = envs.recv()
        for place, env in enumerate(info["env_id"]):
            if counts[env] >= 0:
                *others, other_info = expected[counts[env]]
                pairs = [*zip(dicts, others, strict=True)]
                pairs += [(info[k], other_info[k]) for k in ("present", "active", "valid")]
                for got, wanted in pairs:
                    np.testing.assert_equal(
                        {a: v[place] for a, v in got.items()},
                        {a: v[env] for a, v in wanted.items()},
                    )
            counts[env] += 1
        envs.send(ones(envs, 2), info["env_id"])
    assert sum(counts) == 76
    with pytest.raises(RuntimeError, match="in flight"):
        envs.step(ones(envs))


@pytest.mark.parametrize(
    ("fault", "mode"),
    [("raise", "Disabled"), ("raise", "SameStep"), ("raise", "NextStep"), ("hang", "SameStep")],
)
def test_a_restart_truncates_the_living_and_repeats_no_reward(make_multi, fault, mode):
    workers = {"backend": "processes", "num_workers": 2, "timeout": 2} if fault == "hang" else {}
    kwargs = {"fault": PerEnv([None, fault])}
    envs = make_multi(SIX, 2, env_kwargs=kwargs, on_error="restart", autoreset_mode=mode, **workers)
    envs.reset(seed=0)
    _, before, (obs, rewards, terminated, truncated, info) = run(envs, 3)
    assert info["restarted"].tolist() == info["episode_over"].tolist() == [False, True]
    assert [rewards[a].tolist() for a in obs] == [[31, 0], [0, 0], [30.5, 0]]
    assert [truncated[a][1] for a in obs] == [True, False, False]
    assert not any(terminated[a][1] or info["valid"][a][1] for a in obs)
    last = info["final_obs"] if mode == "SameStep" else obs
    np.testing.assert_array_equal(last["host"][1], before[0]["host"][1])
    assert info["active"]["host"][1] == (mode == "SameStep")
    _, rewards, _, truncated, info = envs.step(ones(envs), mask=[True, False])
    assert not any(rewards[a][1] or truncated[a][1] for a in obs)
    if mode == "Disabled":
        envs.reset(mask=[False, True])
    assert run(envs, 1 + (mode == "NextStep"))[-1][1]["guest"][1] == 11


@pytest.mark.parametrize("factory", [Visitors, Talkers])
def test_an_agent_that_has_left_is_blank_in_a_lost_step(make_multi, factory, mode):
    kwargs = {"length": 6, "fault": PerEnv([None, "raise"])}
    envs = make_multi(factory, 2, env_kwargs=kwargs, on_error="restart", autoreset_mode=mode)
    action = (("a", "b"), [5, 6]) if factory is Talkers else [1, 1]
    rollout = manyenv.collect(envs, lambda obs: dict.fromkeys(obs, action), 3)
    envs.reset(seed=0)
    obs, *_, info = [envs.step(dict.fromkeys(envs.possible_agents, action)) for _ in range(3)][-1]
    assert info["restarted"].tolist() == [False, True]
    # It has left both envs, and only the second has lost its step.
    sides = [rollout.next_obs["guest"]] + [obs["guest"]] * (mode != "SameStep")
    for side, index in zip(sides, (2, slice(None)), strict=False):
        for leaf in side.values() if factory is Talkers else [side]:
            np.testing.assert_array_equal(*leaf[index])
    if mode != "SameStep":
        assert not info["present"]["guest"].any()
        assert all(mask.all() for mask in info.get("action_mask", {}).get("guest", ()))


def test_only_the_actions_of_active_agents_are_checked(make_multi):
    envs = make_multi(Knockout, 2)
    envs.reset(seed=0)
    envs.step({2: [0, None]}, mask=[True, False])
    for actions, message in [
        ({0: [3, 0], 2: [0, 0]}, r"env 0: action\[0\] 3 is out of range"),
        ({0: [0, 0], 2: [0, 0.5]}, r"env 1: action\[2\] must fit"),
        ({0: [0, 0]}, "env 1: agent 2 is active, with no action"),
        ({0: [0], 2: [0, 0]}, r"one action\[0\] for each of 2 envs"),
        ({"0": [0, 0]}, "'0', which is not in possible_agents"),
        ([0, 0], "must be a dict"),
    ]:
        with pytest.raises(ValueError, match=message):
            envs.step(actions)
    assert envs.get_attr("moves") == (1, 0)
    envs.step({0: np.array([1, np.nan]), 1: "unused", 2: [None, 1]})
    assert envs.get_attr("moves") == (2, 1)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda env, o, *_: o.update(guest=np.zeros(4)), r"observation\['guest'\] must have shape"),
        (lambda env, o, *_: o.pop("guest"), "'guest' is missing from the observations"),
        (lambda env, o, r, *_: r.pop("guest"), "'guest' acted, and is missing from the rewards"),
        (lambda env, o, r, *_: r.update(guest=[1, 2]), r"reward\['guest'\] must be one number"),
        (lambda env, o, r, t, *_: t.update(guest="no"), r"terminated\['guest'\] must hold"),
        (lambda env, *_: env.agents.append("ghost"), "agent 'ghost' is not in possible_agents"),
        (lambda env, *r: r[4]["guest"].update(action_mask=[1]), "action mask of 'guest' must"),
    ],
)
@pytest.mark.parametrize("agents", [["host", "guest"], ["host", "guest", "late"]])
def test_a_misfit_names_env_and_agent(make_multi, edit, message, agents):
    def listing(env):
        env.possible_agents = agents
        return env

    envs = make_multi([SIX, edited(edit)], wrappers=[listing])
    envs.reset(seed=0)
    with pytest.raises(EnvError, match=f"env 1 in step.*{message}"):
        run(envs, 1)


def test_an_env_that_goes_on_reporting_its_dead(make_multi):
    def edit(env, observations, rewards, terminated, *_):
        if env.t == 3:
            observations["guest"], rewards["guest"], terminated["guest"] = np.ones(3), 7, True

    envs = make_multi(edited(edit))
    envs.reset(seed=0)
    obs, rewards, terminated, _, info = run(envs, 3)[-1]
    assert rewards["guest"] == 7
    assert not any([terminated["guest"], info["present"]["guest"], obs["guest"].any()])


def test_a_time_limit_that_flags_every_possible_agent(make_multi):
    def edit(env, observations, rewards, terminated, truncated, infos):
        truncated.update(dict.fromkeys(env.possible_agents, env.t == 1))

    envs = make_multi(edited(edit))
    envs.reset(seed=0)
    *_, truncated, info = run(envs, 1)[0]
    assert [agent for agent in truncated if truncated[agent]] == ["host", "guest"]
    assert info["episode_over"]
    assert not info["present"]["late"]


def test_an_agent_that_leaves_without_a_flag_is_truncated(make_multi):
    envs = make_multi(edited(lambda env, o, r, terminated, *_: terminated.clear()))
    envs.reset(seed=0)
    assert [step[3]["guest"][0] for step in run(envs, 3)] == [False, True, False]


def test_a_time_limit_pays_the_players_that_wait(make_multi):
    envs = make_multi(Knockout, env_kwargs={"stake": 100.0}, max_episode_steps=4)
    envs.reset(seed=0)
    steps = run(envs, 4)
    for agent in envs.possible_agents:
        assert sum(step[1][agent][0] for step in steps) == 100 + 10 + agent
        assert [step[3][agent][0] for step in steps] == [False, False, False, True]
        assert steps[-1][0][agent][0, 0] == 4


def test_a_time_limit_ends_parallel_envs(make_multi):
    envs = make_multi(SIX, max_episode_steps=3)
    envs.reset(seed=0)
    *_, truncated, info = run(envs, 3)[-1]
    assert [flags[0] for flags in truncated.values()] == [True, False, True]
    assert info["episode_over"]


def test_a_game_that_is_over_at_its_reset(make_multi):
    class Dealt(Knockout):
        def reset(self, seed=None, options=None):
            super().reset(seed)
            self.terminations = dict.fromkeys(self.agents, True)

    envs = make_multi(Dealt, env_kwargs={"stake": 3.0})
    assert not any(envs.reset(seed=0)[1]["active"].values())
    _, rewards, terminated, _, info = envs.step({})
    assert [reward[0] for reward in rewards.values()] == [3, 3, 3]
    assert all(terminated.values())
    assert info["episode_over"]


def test_a_player_that_is_back_at_once_keeps_its_last_observation(make_multi):
    class Respawn(Knockout):
        def step(self, action):
            mover = self.agent_selection
            if action is None:
                self.terminations[mover], self._cumulative_rewards[mover] = False, 0
                self.moves += 50
            else:
                super().step(action)

    envs = make_multi(Respawn)
    envs.reset(seed=0)
    obs, rewards, terminated, _, info = envs.step({2: [2]})
    assert (obs[2][0, 0], rewards[2], terminated[2], info["active"][2]) == (1, 1.5, True, False)
    obs, rewards, terminated, _, info = envs.step({})
    assert (obs[2][0, 0], rewards[2], terminated[2], info["active"][2]) == (51, 0, False, True)


def test_state_and_masks(make_multi):
    envs = make_multi(SIX, 2, state=True, autoreset_mode="SameStep")
    envs.reset(seed=0)
    info = envs.step(ones(envs), mask=[True, False])[4]
    assert info["state"].tolist() == envs.state().tolist() == [[1], [0]]
    assert info["action_mask"]["host"].tolist() == [[1, 1, 1], [1, 1, 0]]
    info = run(envs, 5)[-1][4]
    assert info["state"].tolist() == [[0], [5]]
    assert info["final_state"].tolist() == [[6], None]


def test_leaves_of_variable_size(make_multi):
    envs = make_multi(Talkers, 2, env_kwargs={"length": 3}, autoreset_mode="SameStep").flatten()
    obs, _ = envs.reset(seed=0)
    assert obs["word"] == ("host0", "guest0", "") * 2
    assert obs["level"].tolist() == [1] * 6
    for _ in range(3):
        obs, rewards, *_, info = envs.step((("a", "bb", None) * 2, [5, 6, 0] * 2))
    assert rewards.tolist() == [36, 0, 30.5] * 2
    assert info["final_obs"][5] == {"word": "late3", "level": 4}


def test_reaching_through_wrappers(make_multi):
    wrappers = [BaseParallelWrapper, parallel_to_aec]
    envs = make_multi(Visitors, 2, wrappers=wrappers, render_mode="ansi")
    envs.set_attr("fixed_length", [4, 5])
    envs.reset(seed=0)
    assert envs.turn_based
    assert envs.get_attr("length") == (4, 5)
    assert envs.render(env_ids=[1]) == ("step 0",)
    assert envs.call("infos_of", [], env_ids=[0]) == ({},)


@pytest.mark.parametrize("factory", [Talkers, Knockout])
def test_a_snapshot_file_repeats_the_future(make_multi, factory, tmp_path):
    def play(envs):
        action = (("a", "b"), [5, 6]) if factory is Talkers else [0, 1]
        steps = [envs.step(dict.fromkeys(envs.possible_agents, action)) for _ in range(11)]
        return [(*step[:4], step[4]["valid"], step[4]["active"]) for step in steps]

    envs, others = make_multi(factory, 2), make_multi(factory, 2, backend="threads")
    envs.reset(seed=0)
    play(envs)
    envs.snapshot().save(tmp_path / "s")
    others.restore(manyenv.Snapshot.load(tmp_path / "s", allow_pickle=True))
    np.testing.assert_equal(play(others), play(envs))


def test_a_snapshot_is_exact_or_refused(make_multi):
    class Noisy(Visitors):
        def observe(self, agent):
            return np.random.rand(3)

    class Holder(Visitors):
        def __init__(self):
            super().__init__()
            self.local = threading.local()

    for factory, reason in (Noisy, "np.random"), (Holder, r"Holder\.local"):
        with pytest.raises(ValueError, match=reason):
            make_multi(factory, wrappers=[BaseParallelWrapper]).snapshot()
    envs = make_multi(SIX, max_episode_steps=3)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="max_episode_steps=3"):
        make_multi(SIX).restore(envs.snapshot())


def test_what_make_multi_refuses(make_multi):
    class Fewer(Visitors):
        possible_agents = ["host", "late", "guest"]

    class Stateless(Visitors):
        state_space = None

    one = Visitors()
    for arguments, settings, error, message in [
        ([one], {}, TypeError, "already built"),
        (["simple_spread"], {}, TypeError, "not a factory"),
        ([Visitors], {"states": True}, TypeError, "Did you mean 'state'"),
        ([lambda: gymnasium.make("CartPole-v1")], {}, EnvError, "possible_agents"),
        ([Stateless], {"state": True}, EnvError, "state_space"),
        ([[Visitors, Fewer]], {}, ValueError, "same observation space"),
        ([lambda: one, 2], {}, ValueError, "same object"),
    ]:
        with pytest.raises(error, match=message):
            make_multi(*arguments, **settings)


def test_results_belong_to_the_caller(make_multi):
    envs = make_multi(SIX, 2)
    obs, info = envs.reset(seed=0)
    info["active"]["host"][:] = False
    assert run(envs, 1)[0][1]["host"].tolist() == [11, 11]
    assert obs["host"][:, 0].tolist() == [0, 0]
    envs.close()
    with pytest.raises(RuntimeError, match="closed"):
        run(envs, 1)
