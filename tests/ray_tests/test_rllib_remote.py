"""Training and evaluation on remote runners, and the example. Both need a running Ray."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.manual import code_of

KINDS = {"batched": "batched", "compiled": "compiled", "id": "Python", "factory": "Python"}


@pytest.fixture(scope="module")
def report(cluster):
    script = Path(__file__).with_name("remote_script.py")
    address = cluster.get_runtime_context().gcs_address
    result = subprocess.run([sys.executable, script, address], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(next(line for line in result.stdout.splitlines() if line.startswith("{")))


def test_training_and_evaluation_get_the_env_config(report):
    assert report["lengths"] == [3, 3]


@pytest.mark.parametrize("name", KINDS)
def test_each_runner_has_right_episodes_of_its_own(report, name):
    observations, rewards, actions = (
        np.array([runner[key] for runner in report[name]])
        for key in ("observations", "rewards", "actions")
    )
    assert observations.shape == (2, 4, 4, 2)  # Runners, episodes, steps and the reset, values.
    assert (observations[..., 1] == [0, 1, 2, 3]).all()
    assert (observations[..., 0] == observations[..., :1, 0]).all()
    assert (rewards == actions).all()
    assert len(np.unique(observations[..., 0])) == 8
    assert all(KINDS[name] in runner["pool"] for runner in report[name])


def test_the_seed_decides_each_runners_episodes(report):
    def starts(name):
        return [[episode[0] for episode in runner["observations"]] for runner in report[name]]

    assert starts("compiled") == starts("id") == starts("factory")


def test_a_runner_uses_only_the_cpus_that_ray_gave_it(report):
    assert all("'processes', num_workers=1" in runner["pool"] for runner in report["factory"])


def test_no_worker_outlives_a_runner_that_is_stopped_or_killed(report):
    def is_running(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        return False

    assert report["parents"] == [True] * 2
    deadline = time.monotonic() + 10
    while any(map(is_running, report["workers"])) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not any(map(is_running, report["workers"]))


def test_the_examples_return_rises(cluster):
    import rllib_ppo

    returns = list(rllib_ppo.train(iterations=5))
    assert returns[-1] > 2.5 * returns[0]


def test_the_manuals_block_runs(cluster):
    """In this process, where Ray is running and RLlib is imported."""
    (code,) = code_of("trainers#RLlib", "python")
    names = {}
    exec(code, names)
    assert names["algorithm"].iteration == 1
