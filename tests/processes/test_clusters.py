"""Workers under schedulers, launchers and unusual installations."""

import multiprocessing
import os
import signal
import subprocess
import time

import psutil
import pytest
from support.envs import Counter, Scripted

from manyenv.core import machine
from manyenv.core.shared_memory import SharedMemory

CORES = os.sched_getaffinity(0)


def test_workers_outlast_a_signal_to_the_whole_job_but_their_children_do_not(make):
    def end_children():
        forked = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
        forked.start(), forked.terminate(), forked.join()
        program = subprocess.Popen(["sleep", "60"])
        program.terminate()
        return forked.exitcode, program.wait()

    envs = make(Scripted, env_kwargs={"reward": 1.0})
    envs.reset()
    for number in signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGHUP, signal.SIGINT:
        os.kill(*envs.call("evaluate", os.getpid), number)
        assert envs.step([0])[1] == 1
    assert envs.call("evaluate", end_children) == ((-signal.SIGTERM, -signal.SIGTERM),)


def test_a_worker_that_is_still_starting_outlasts_one_too(make, monkeypatch):
    def start_and_signal(*args, **kwargs):
        process = start(*args, **kwargs)
        process.terminate()
        return process

    start = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", start_and_signal)
    assert make(Counter).reset()[0].tolist() == [[1, 0]]


def test_openmp_binding_does_not_put_every_worker_on_one_core(run_script):
    output = run_script(
        """
        import ctypes, importlib.util, os, pathlib, gymnasium, manyenv
        # Torch's own OpenMP, without the seconds that the rest of it takes to import.
        folder = pathlib.Path(importlib.util.find_spec("torch").origin).parent
        runtime = str(next(folder.glob("lib/libgomp*")))
        ctypes.CDLL(runtime)
        def build():
            ctypes.CDLL(runtime)
            env = gymnasium.make("CartPole-v1")
            env.cores = len(os.sched_getaffinity(0))
            return env
        envs = manyenv.make(build, 2)
        print(len(os.sched_getaffinity(0)), envs.num_workers, *envs.get_attr("cores"))
        """,
        OMP_PROC_BIND="true",
    )
    assert output == f"1 {min(2, len(CORES))} {len(CORES)} {len(CORES)}"


@pytest.mark.parametrize(
    ("variables", "own", "share"),
    [
        ({}, 64, 64),
        ({"LOCAL_WORLD_SIZE": "8"}, 64, 8),
        ({"LOCAL_WORLD_SIZE": "8"}, 8, 8),
        ({"LOCAL_WORLD_SIZE": "100"}, 64, 1),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 64, 16),
        ({"SLURM_CPUS_PER_TASK": "12"}, 64, 12),
        ({"SLURM_CPUS_PER_TASK": "12", "LOCAL_WORLD_SIZE": "4"}, 64, 3),
        (
            {"SLURM_CPUS_PER_TASK": "6", "LOCAL_WORLD_SIZE": "4", "SLURM_NTASKS_PER_NODE": "4"},
            64,
            6,
        ),
        ({"SLURM_CPUS_PER_TASK": "", "LOCAL_WORLD_SIZE": "0"}, 64, 64),
    ],
)
def test_each_rank_takes_its_share_of_64_cores(monkeypatch, tmp_path, variables, own, share):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64 if pid else own)))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert machine.usable_cores(tmp_path, tmp_path / "none") == share


def test_a_list_of_values_is_dealt_out_and_a_new_worker_gets_the_same(make):
    variables = {"CUDA_VISIBLE_DEVICES": [0, 1], "SAME": "x,y"}
    envs = make(Scripted, 3, num_workers=3, on_error="restart", backend_options={"env": variables})
    envs.reset()
    os.kill(*envs.call("evaluate", os.getpid, env_ids=[1]), signal.SIGKILL)
    envs.step([0] * 3)
    found = envs.call("evaluate", lambda: [os.environ[name] for name in variables])
    assert found == (["0", "x,y"], ["1", "x,y"], ["0", "x,y"])
    with pytest.raises(ValueError, match="no values for 'A'"):
        make(Scripted, backend_options={"env": {"A": []}})


def test_the_buffers_are_memory_on_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    memory = SharedMemory()
    assert os.readlink(f"/proc/self/fd/{memory.descriptors[0]}").startswith("/memfd:")
    memory.close()


def test_nothing_needs_a_writable_home(run_script):
    output = run_script(
        """
        import os, gymnasium, manyenv
        del os.environ["MANYENV_CACHE_DIR"]
        envs = manyenv.make(lambda: gymnasium.make("CartPole-v1"), 2, num_workers=1)
        manyenv.normalize(envs)
        envs.reset()
        print(envs.step([0, 0])[0].shape)
        """,
        HOME=os.devnull,
        XDG_CACHE_HOME=os.devnull,
    )
    assert output == "(2, 4)"


def test_close_scans_the_machine_no_more_for_many_workers_than_for_one(make, monkeypatch):
    scans, pids = [], psutil._pslinux.pids
    envs = make(Scripted, 3, num_workers=3)
    monkeypatch.setattr(psutil._pslinux, "pids", lambda: scans.append(1) or pids())
    envs.close()
    # For children before the workers leave, and for strays afterwards.
    assert len(scans) == 2
