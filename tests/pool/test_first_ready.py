import collections
import time

import numpy as np
import pytest
from gymnasium import spaces
from support.envs import CompiledCounter, Counter, Echo, Scripted, explode, only_in

import manyenv


def wait_for(path):
    def wait():
        while not path.exists():
            time.sleep(0.01)

    return wait


def test_recv_names_its_rows(make, backend):
    envs = make(Counter, 3, backend=backend)
    envs.async_reset(seed=0)
    observations, rewards, terminated, truncated, info = envs.recv()
    assert sorted(info["env_id"]) == [0, 1, 2]
    assert info["env_id"].dtype == np.int32
    assert observations.tolist() == [[1, 0]] * 3
    assert not np.any([rewards, terminated, truncated, info["valid"]])
    actions = np.array([1, 0])
    envs.send(actions, [2, 0])
    actions[:] = 7
    _, rewards, _, _, info = envs.recv()
    assert dict(zip(info["env_id"], rewards, strict=True)) == {2: 11, 0: 10}


@pytest.mark.parametrize("env", [Counter, CompiledCounter])
def test_no_row_starves(make, backend, env):
    envs = make(env, 7, backend=backend, batch_size=2, num_workers=1)
    envs.async_reset()
    turns = collections.Counter()
    for _ in range(70):
        rows = envs.recv()[4]["env_id"]
        turns.update(rows.tolist())
        envs.send([0, 0], rows)
    assert len(turns) == 7
    assert max(turns.values()) - min(turns.values()) <= 1


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_a_slow_env_delays_only_what_is_behind_it_on_its_worker(make, backend, tmp_path):
    kwargs = only_in(1, 4, on_reset=wait_for(tmp_path / "go"))
    envs = make(Scripted, 4, backend=backend, num_workers=2, batch_size=1, env_kwargs=kwargs)
    envs.async_reset()
    assert {envs.recv()[4]["env_id"].item() for _ in range(3)} == {0, 2, 3}
    for _ in range(20):
        envs.send([0], [3])
        assert envs.recv()[4]["env_id"].tolist() == [3]
    (tmp_path / "go").touch()
    assert envs.recv()[4]["env_id"].tolist() == [1]


def test_misuse_is_refused_and_changes_nothing(make, backend):
    envs = make(Counter, 2, backend=backend, batch_size=1)
    with pytest.raises(RuntimeError, match="no rows are in flight"):
        envs.recv()
    envs.reset()
    envs.send([1], [0])
    with pytest.raises(RuntimeError, match=r"step\(\) is refused while 1 rows are in flight"):
        envs.step([0, 0])
    with pytest.raises(RuntimeError, match=r"masked reset\(\) is refused"):
        envs.reset(mask=[False, True])
    with pytest.raises(ValueError, match="env 0 is already in flight"):
        envs.send([0, 0], [1, 0])
    with pytest.raises(ValueError, match="env 0 is already in flight"):
        envs.async_reset(mask=[True, False])
    assert envs.get_attr("length") == (3, 3)
    assert envs.recv()[1].tolist() == [11]
    assert envs.step([0, 0])[0].tolist() == [[1, 2], [1, 1]]


def test_a_whole_reset_drops_what_is_in_flight(make, backend):
    envs = make(Counter, 2, backend=backend, batch_size=1)
    envs.async_reset()
    assert envs.reset()[0].tolist() == [[2, 0], [2, 0]]
    envs.send([1], [1])
    assert envs.recv()[0].tolist() == [[2, 1]]


def test_an_error_comes_from_recv_and_a_reset_clears_it(make, backend):
    envs = make(Scripted, 4, backend=backend, env_kwargs=only_in(2, 4, on_step=explode))
    envs.reset()
    envs.send([0] * 4)
    with pytest.raises(manyenv.EnvError, match="env 2 failed in step"):
        envs.recv()
    envs.async_reset()
    assert sorted(envs.recv()[4]["env_id"]) == [0, 1, 2, 3]


def test_large_messages_both_ways_do_not_deadlock(make):
    envs = make(lambda: Echo(spaces.Text(3)), 6, backend="processes", num_workers=1)
    envs.reset(seed=0)
    texts = [str(row) * 2_000_000 for row in range(6)]
    for row, text in enumerate(texts):
        envs.send([text], [row])
    assert envs.recv()[0] == tuple(texts)


def test_large_messages_hold_up_neither_side(make, tmp_path):
    class Talks(Scripted):
        action_space = spaces.Text(3)

    hooks = [{"on_step": wait_for(tmp_path / "go")}, {}, {"on_step": (tmp_path / "done").touch}]
    kwargs = manyenv.PerEnv([{"info": {"load": np.ones(10**6)}, **hook} for hook in hooks])
    envs = make(Talks, 3, num_workers=1, env_kwargs=kwargs)
    envs.reset()
    for row in range(3):
        envs.send(["x" * 10**6], [row])
    (tmp_path / "go").touch()
    wait_for(tmp_path / "done")()
    assert envs.recv()[4]["load"].shape == (3, 10**6)
