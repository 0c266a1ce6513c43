"""The simulator's calls under poll, made directly and over HTTP."""

import pickle
import time

import numpy as np
import pytest
from gymnasium import spaces
from support.simulators import NUMBER, WAIT, answer, background, same

from manyenv import External

A = "agent0"
GOING = {A: False, "__all__": False}
OVER = {A: True, "__all__": True}
NOTHING = ({},) * 6
BOX = spaces.Box(-1, 1, (2,))
NESTED = spaces.Tuple(
    [spaces.Discrete(2), BOX, spaces.Tuple([spaces.Dict(a=BOX), spaces.Discrete(3, start=-1)])]
)
EVERYTHING = spaces.Dict(
    nested=NESTED,
    image=spaces.Box(0, 255, (2, 2), np.uint8),
    free=spaces.Box(np.array([-np.inf, 0]), np.inf, dtype=np.float64),
    bits=spaces.MultiBinary(3),
    dice=spaces.MultiDiscrete([2, 3], start=[1, 1]),
    text=spaces.Text(5),
    items=spaces.Sequence(spaces.Discrete(3)),
    rows=spaces.Sequence(BOX, stack=True),
    either=spaces.OneOf([BOX, spaces.Discrete(2)]),
    graph=spaces.Graph(BOX, spaces.Discrete(2)),
)


def next_event(poll, episode):
    return [part[episode] for part in poll.poll(WAIT)]


def test_rewards_belong_to_the_step_between_two_observations(connect):
    poll, api = connect()
    episode = api.start_episode()
    assert answer(poll, api, episode, 1, 7) == ([{A: 1}, {}, GOING, GOING, {A: {}}, {}], 7)
    api.log_returns(episode, 1, {"a": 1, "b": 1})
    api.log_returns(episode, np.float32(0.5), {"b": 2})
    seen, _ = answer(poll, api, episode, 2, 8)
    assert seen == [{A: 2}, {A: 1.5}, GOING, GOING, {A: {"a": 1, "b": 2}}, {}]
    api.log_action(episode, 3, 9)
    api.log_returns(episode, 4)
    api.end_episode(episode, 4)
    assert next_event(poll, episode) == [{A: 3}, {A: 0}, GOING, GOING, {A: {}}, {A: 9}]
    assert next_event(poll, episode) == [{A: 4}, {A: 4}, OVER, GOING, {A: {}}, {}]
    assert poll.poll(0) == poll.poll(0.01) == NOTHING
    assert (poll.try_reset(episode), poll.try_render(episode)) == (({}, {}), None)
    assert poll.get_sub_environments() == []
    with pytest.raises(ValueError, match="has ended"):
        api.log_returns(episode, 1)
    with pytest.raises(ValueError, match="no episode 'other'"):
        api.get_action("other", 1)


def test_every_kind_of_space_keeps_its_structure_and_dtypes(connect):
    poll, api = connect(EVERYTHING, EVERYTHING)
    EVERYTHING.seed(0)
    episode = api.start_episode()
    for _ in range(4):
        observation, action = EVERYTHING.sample(), EVERYTHING.sample()
        seen, got = answer(poll, api, episode, observation, action)
        assert same(observation, seen[0][A])
        assert same(action, got)


def test_large_values(connect):
    space = spaces.Box(0, 255, (160, 210, 3), np.uint8, seed=0)
    poll, api = connect(space, space)
    episode = api.start_episode()
    for _ in range(2):
        observation, action = space.sample(), space.sample()
        seen, got = answer(poll, api, episode, observation, action)
        assert same((observation, action), (seen[0][A], got))


def test_bad_input_is_named_and_changes_nothing(connect):
    poll, api = connect(NESTED)
    episode, good = api.start_episode(), (1, [0, 0], ({"a": [0, 0]}, -1))
    for observation, message in [
        ((2, *good[1:]), r"observation\[0\] has 2, which is out of range"),
        ((0.5, *good[1:]), r"observation\[0\] must fit int64"),
        ((1, 0, good[2]), r"observation\[1\] must have shape \(2,\)"),
        ((1, [0, 3], good[2]), r"has 3.0 at \[1\], which is out of range"),
        ((1, [0.0, 1e300], good[2]), "not finite"),
        ((1, np.float32([-2, 0]), good[2]), r"has -2.0 at \[0\]"),
        ((1, np.float32([0, np.nan]), good[2]), "not finite|cannot be sent as JSON"),
        ((1, [0, np.nan], good[2]), "not finite|cannot be sent as JSON"),
        ((1, ["a", "b"], good[2]), "real numbers"),
        ((*good[:2], ({"b": 0}, 0)), r"observation\[2\]\[0\] must be a dict with keys"),
        (None, "must be a tuple of 3"),
    ]:
        for call in (api.get_action, api.end_episode):
            with pytest.raises(ValueError, match=message):
                call(episode, observation)
    answer(poll, api, episode, good, 0)
    for arguments in [("1",), ([1, 2],), (np.inf,), (10**400,), (1, [])]:
        with pytest.raises(ValueError, match=r"reward|info|JSON"):
            api.log_returns(episode, *arguments)
    keys = {str(i): i for i in range(256)}
    for info in (keys | {"more": 0}, {"nested": keys}):
        with pytest.raises(ValueError, match="limited to 256 keys"):
            api.log_returns(episode, 1, info)
    with pytest.raises(ValueError, match="action has -1"):
        api.log_action(episode, good, -1)
    with pytest.raises(ValueError, match="truncated must be"):
        api.end_episode(episode, good, "false")
    api.end_episode(episode, good, True)
    assert next_event(poll, episode)[1:4] == [{A: 0}, GOING, OVER]


def test_one_refused_action_holds_back_the_whole_call(connect):
    poll, api = connect()
    episode = api.start_episode()
    asked = background(api.get_action, episode, 0)
    poll.poll(WAIT)
    for actions, message in [
        ({episode: {A: 1}, "gone": {A: 1}}, "env gone, agent 'agent0'.*finished"),
        ({episode: {A: 1, "b": 1}}, f"env {episode}, agent 'b'.*not waiting"),
        ({episode: {A: -1}}, f"env {episode}, agent 'agent0'.*out of range"),
    ]:
        with pytest.raises(ValueError, match=message):
            poll.send_actions(actions)
    for call in (api.get_action, api.end_episode):
        with pytest.raises(ValueError, match="waiting for an action already"):
            call(episode, 1)
    poll.send_actions({episode: {A: 2}})
    assert asked.result(WAIT) == 2
    with pytest.raises(ValueError, match="not waiting"):
        poll.send_actions({episode: {A: 2}})


def test_agents_come_and_go_and_each_reward_is_delivered_once(connect):
    poll, api = connect(multi_agent=True)
    episode = api.start_episode()
    asked = background(api.get_action, episode, {"a": 1, "b": 2})
    assert next_event(poll, episode)[:2] == [{"a": 1, "b": 2}, {}]
    poll.send_actions({episode: {"b": 20}})
    poll.send_actions({episode: {"a": 10}})
    assert asked.result(WAIT) == {"a": 10, "b": 20}
    api.log_returns(episode, {"a": 1, "b": 2, "new": 4, "late": 8}, {"b": {"k": 1}})
    api.end_agents(episode, {"b": 3, "new": 4})
    ended = {"b": True, "new": True, "__all__": False}
    assert next_event(poll, episode)[:3] == [{"b": 3, "new": 4}, {"b": 2, "new": 4}, ended]
    api.log_action(episode, {"b": 5, "late": 6}, {"b": 0, "late": 0})
    assert next_event(poll, episode)[1] == {}
    api.end_episode(episode, {"late": 7}, truncated=True)
    observations, rewards, _, truncateds, infos, _ = next_event(poll, episode)
    assert observations == {"a": 1, "b": 5, "late": 7}
    assert rewards == {"a": 1, "b": 0, "late": 8}
    assert truncateds == {"a": True, "b": True, "late": True, "__all__": True}
    assert infos == {"a": {"valid": False}, "b": {"valid": False}, "late": {}}


def test_agents_have_their_own_spaces_and_their_own_pace(connect):
    poll, api = connect({"a": BOX, "b": NUMBER}, {"a": NUMBER, "b": BOX})
    episode = api.start_episode()
    slow = background(api.get_action, episode, {"a": [0, 1]})
    poll.poll(WAIT)
    quick = background(api.get_action, episode, {"b": 5})
    assert next_event(poll, episode)[0] == {"b": 5}
    poll.send_actions({episode: {"b": [2, 0]}})
    assert same(quick.result(WAIT), {"b": np.float32([2, 0])})
    assert not slow.done()
    for given, message in [({"c": 1}, "agent 'c'"), ({}, "no agent"), (3, "dict by agent")]:
        with pytest.raises(ValueError, match=message):
            api.get_action(episode, given)


def test_an_abandoned_episode_expires_as_truncated(connect):
    poll, api = connect(idle_timeout=1, max_episodes=1)
    episode = api.start_episode()
    asked = background(api.get_action, episode, 5)
    poll.poll(WAIT)
    assert poll.poll(1.1) == NOTHING, "waiting for the learner is not idling"
    with pytest.raises(External.Full, match="max_episodes"):
        api.start_episode()
    poll.send_actions({episode: {A: 1}})
    asked.result(WAIT)
    api.log_returns(episode, 2)
    info = {A: {"expired": True, "valid": False}}
    assert next_event(poll, episode) == [{A: 5}, {A: 2}, GOING, OVER, info, {}]
    with pytest.raises(External.Expired, match="idle_timeout"):
        api.get_action(episode, 6)
    assert api.start_episode() != episode


def test_a_stalled_learner_times_simulators_out_and_loses_no_transition(connect):
    poll, api = connect(timeout=0.15, max_episodes=2, max_queued=2)
    unseen = api.start_episode()
    with pytest.raises(TimeoutError, match=r"sent no action in timeout=0\.15 s"):
        api.get_action(unseen, 0)
    asking, logging = api.start_episode(), api.start_episode()
    api.log_action(asking, 1, 0)
    api.log_returns(asking, 3)
    with pytest.raises(TimeoutError):
        api.get_action(asking, 2)
    api.log_action(logging, 1, 0)
    api.log_action(logging, 2, 0)
    with pytest.raises(TimeoutError, match="read nothing"):
        api.log_action(logging, 3, 0)
    with pytest.raises(TimeoutError, match="no episode could start"):
        api.start_episode()
    assert poll.poll(0)[0] == {asking: {A: 1}, logging: {A: 1}}
    assert next_event(poll, asking) == [{A: 2}, {A: 3}, GOING, OVER, {A: {"expired": True}}, {}]
    assert [poll.poll(0)[3][logging] for _ in range(2)] == [GOING, OVER]
    assert poll.poll(0) == NOTHING


def test_full_queues_go_on_when_the_learner_reads(connect):
    poll, api = connect(max_episodes=1, max_queued=1)

    def play():
        for _ in range(3):
            episode = api.start_episode()
            for t in range(5):
                api.log_action(episode, t, t)
            api.end_episode(episode, 5)

    playing = background(play)
    seen = [own[A] for _ in range(18) for own in poll.poll(WAIT)[0].values()]
    assert seen == [*range(6)] * 3
    playing.result(WAIT)


def test_a_closed_learner_wakes_every_waiting_simulator(connect):
    poll, api = connect(max_episodes=3, max_queued=1, timeout=None)
    asking, logging, ended = (api.start_episode() for _ in range(3))
    api.log_action(logging, 0, 0)
    api.end_episode(ended, 0)
    calls = [
        background(api.get_action, asking, 0),
        background(api.log_action, logging, 1, 0),
        background(api.start_episode),
    ]
    time.sleep(0.1)
    assert not any(call.done() for call in calls)
    poll.close()
    assert all(isinstance(call.exception(WAIT), External.Closed) for call in calls)
    with pytest.raises(RuntimeError, match="closed"):
        poll.poll()


def test_a_simulator_may_reuse_its_arrays(connect):
    poll, api = connect(BOX)
    episode, array, info = api.start_episode(), np.zeros(2, np.float32), {"k": [1]}
    api.log_returns(episode, 0, info)
    api.log_action(episode, array, 0)
    array[:], info["k"][0] = 1, 2
    event = next_event(poll, episode)
    assert (event[0][A].tolist(), event[4][A]) == ([0, 0], {"k": [1]})


def test_bad_settings():
    for settings in ({"timeout": 0}, {"idle_timeout": np.inf}, {"max_episodes": 0}):
        with pytest.raises(ValueError, match=next(iter(settings))):
            External(NUMBER, NUMBER, **settings)
    with pytest.raises(TypeError, match="gymnasium Space"):
        External(3, NUMBER)
    with pytest.raises(TypeError, match=r"manyenv\.serve"):
        pickle.dumps(External(NUMBER, NUMBER))


def test_poll_takes_an_infinite_timeout(connect):
    poll, api = connect()
    episode = api.start_episode()
    background(api.log_action, episode, 1, 2)
    assert poll.poll(np.inf)[5] == {episode: {A: 2}}
