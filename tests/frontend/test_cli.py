import subprocess
import sys

import pytest
from click.testing import CliRunner

from manyenv.cli import main

MODULE = """
import gymnasium
import numpy as np

gymnasium.register("Short-v0", "gymnasium.envs.classic_control:AcrobotEnv", max_episode_steps=5)

def pendulum(limit=10):
    return gymnasium.make("Pendulum-v1", max_episode_steps=limit)

def balance(observations):
    return observations @ [0.1, 0.5, 10.0, 2.0] > 0

def broken(observations):
    return 1 / 0
"""


@pytest.fixture
def manyenv_run(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)

    def run(arguments):
        command = [sys.executable, "-P", "-m", "manyenv", "run", *arguments.split()]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        pairs = (line.split(":", 1) for line in result.stdout.splitlines())
        return result, {name: value.strip() for name, value in pairs}

    return run


def test_the_main_job(manyenv_run):
    result, report = manyenv_run("CartPole-v1 --num-envs 4096")
    assert result.returncode == 0
    assert "%|" in result.stderr
    assert (report["backend"], report["steps"]) == ("threads", "4,096,000")
    assert float(report["steps/s"].split()[0].replace(",", "")) > 0
    assert 21 < float(report["mean return"]) < 23


def test_a_policy(manyenv_run):
    _, report = manyenv_run("CartPole-v1 -n 3 --steps 600 --policy mine:balance")
    assert (report["episodes"], report["mean return"]) == ("3", "500.00")


def test_a_factory_or_an_id_from_a_module(manyenv_run):
    _, report = manyenv_run("mine:pendulum -n 2 --steps 8 -k limit=3")
    assert (report["backend"], report["episodes"]) == ("processes", "4")
    assert manyenv_run("mine:Short-v0 -n 2 --steps 5")[1]["mean return"] == "-5.00"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("CartPol-v1", "Did you mean 'CartPole-v1'?"),
        ("mine:pendulm", "Did you mean 'pendulum'?"),
        ("absent:env", "No module named 'absent'"),
        ("CartPole-v1 --policy balance", "expected module:function"),
        ("CartPole-v1 -n 1000000000000", "GiB is available"),
    ],
)
def test_a_mistake_is_one_line(manyenv_run, arguments, message):
    result, _ = manyenv_run(arguments)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert message in line


def test_false_is_not_a_string(manyenv_run):
    _, report = manyenv_run("CartPole-v1 --steps 100 -k sutton_barto_reward=false")
    assert float(report["mean return"]) > 1


def test_a_failing_policy_shows_its_traceback(manyenv_run):
    result, _ = manyenv_run("CartPole-v1 --policy mine:broken")
    assert result.returncode == 1
    assert "return 1 / 0" in result.stderr


def test_episodes_are_counted_exactly(manyenv_run):
    _, report = manyenv_run(
        "CartPole-v1 --episodes 21 --policy mine:balance --max-episode-steps 30"
    )
    assert (report["episodes"], report["steps"]) == ("21", "630")
    assert report["mean return"].startswith("30.00")


def test_list_shows_fast_ids_and_their_extras():
    lines = CliRunner().invoke(main, ["list"]).output.splitlines()
    rows = {line.split()[0]: line for line in lines}
    assert "none needed" in rows["Pendulum-v1"]
    assert "mujoco: " in rows["Hopper-v5"]
    assert "atari: " in lines[-1]
    assert "LunarLander-v3" not in rows
    assert len(CliRunner().invoke(main, ["list", "cartpole"]).output.splitlines()) == 3
