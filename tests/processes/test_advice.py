"""One line names the setting to use."""

import os

import gymnasium
import pytest
from support.envs import Scripted, sleep_for

import manyenv
from manyenv.executors.advice import OverheadWatch
from manyenv.executors.processes import plain_steps


@pytest.fixture(autouse=True)
def _one_core(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_envs_that_wait(make, backend, caplog):
    envs = make(Scripted, 4, backend=backend, env_kwargs={"on_step": sleep_for(0.02)})
    envs.reset()
    for _ in range(8):
        envs.step([0] * 4)
    (line,) = caplog.messages
    assert "num_workers=4" in line


def test_envs_that_compute_get_no_advice(make, caplog):
    envs = make(Scripted, 2, env_kwargs={"on_step": lambda: sum(range(10**6))})
    envs.reset()
    for _ in range(12):
        envs.step([0] * 2)
    assert not caplog.messages


def test_a_pool_that_is_too_small(make, caplog, monkeypatch):
    monkeypatch.setattr(plain_steps, "_STEPS_BEFORE_ADVICE", 0)
    envs = make(Scripted)
    envs.reset()
    for _ in range(500):
        envs.step([0])
    (line,) = caplog.messages
    assert "backend='inline'" in line


def test_a_pool_that_gains_from_its_workers_gets_no_advice(caplog):
    watch = OverheadWatch()
    while watch.note(60, 100):
        pass
    assert not caplog.messages


def only_one():
    if os.environ.get("SIMULATOR") == str(os.getpid()):
        raise RuntimeError("already initialised")
    os.environ["SIMULATOR"] = str(os.getpid())
    return gymnasium.make("CartPole-v1")


def test_a_simulator_that_allows_one_instance_in_a_process(make, backend, monkeypatch):
    monkeypatch.setenv("SIMULATOR", "")
    with pytest.raises(manyenv.EnvError, match="already initialised") as caught:
        make(only_one, 2, backend=backend)
    setting = "" if backend == "processes" else "backend='processes', "
    assert str(caught.value).endswith(f"pass {setting}num_workers=2.")
