import contextlib
import os
import re
import signal
import subprocess
import tempfile

from support.manual import code_of


def test_a_pool_shuts_down_only_the_ray_that_it_started(run_script, nodes):
    script = """
        import os, ray, manyenv
        os.environ["SLURM_CPUS_PER_TASK"] = "1"
        first, second = (manyenv.make("Taxi", 1, backend="ray") for _ in "12")
        first.close()
        print(second.reset()[0].shape, len(ray.nodes()) > 1)
        cores = ray.cluster_resources()["CPU"]
        second.close()
        assert cores == 1 or "RAY_ADDRESS" in os.environ
        print(ray.is_initialized())
    """
    assert run_script(script).splitlines()[-2:] == ["(1,) False", "False"]
    assert run_script(script, RAY_ADDRESS=nodes.address).splitlines()[-2:] == ["(1,) True", "True"]


def test_a_pool_outlives_no_ray_and_closes_its_envs_at_exit(run_script, nodes, tmp_path):
    script = f"""
        import pathlib, gymnasium, manyenv

        class Marked(gymnasium.Env):
            observation_space = action_space = gymnasium.spaces.Discrete(2)

            def close(self):
                pathlib.Path({str(tmp_path)!r}, self.name).touch()

        # So that Ray's exit hook comes before that of pools.
        early = manyenv.make(Marked, backend="inline")
        early.set_attr("name", "early")
        import ray

        stale = manyenv.make(Marked, backend="ray")
        ray.shutdown()
        left_open = manyenv.make(Marked, backend="ray")
        left_open.set_attr("name", "closed")
        try:
            stale.reset()
        except manyenv.EnvError as error:
            print(error, stale.closed)
    """
    printed = run_script(script, RAY_ADDRESS=nodes.address)
    assert "Ray was shut down under the pool. The pool is closed. True" in printed
    assert (tmp_path / "closed").exists()


def test_the_manuals_cluster_runs_the_manuals_script(tmp_path):
    (commands,), (script,) = code_of("ray", "sh"), code_of("ray", "python")
    # `ray start` joins no second node while isolated.py keeps Ray from seeking an outside address.
    commands, joins = re.subn(r"ray start --address .*", "", commands)
    assert joins == 1
    (tmp_path / "train.py").write_text(f"{script}\nopen('done', 'w').close()")
    # Not pytest's folder, whose path may be too long for a socket's name.
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as folder:
        # Ray keeps the cluster's token in the home folder.
        variables = {**os.environ, "HEAD": "127.0.0.1", "HOME": folder, "RAY_TMPDIR": folder}
        shell = subprocess.Popen(
            ["bash", "-ec", commands], cwd=tmp_path, env=variables, start_new_session=True
        )
        try:
            assert shell.wait() == 0
        finally:
            # Its daemons, and no others: `ray stop` would end every Ray on the machine.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert (tmp_path / "done").exists()
