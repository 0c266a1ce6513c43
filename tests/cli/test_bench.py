import dataclasses
import json
import signal
import time

import psutil
import pytest

from manyenv.cli.bench import peers
from manyenv.cli.bench.advice import advise
from manyenv.cli.bench.contenders import Contender, choose_contenders
from manyenv.cli.bench.probe import EnvProfile
from manyenv.cli.bench.report import BenchReport
from manyenv.cli.bench.stepping import FirstReadyStepper, Stepper
from manyenv.cli.bench.workload import Workload
from manyenv.core.machine import usable_cores

PYTHON = EnvProfile("Python", ("processes", "threads", "inline"), False, False, False, '"Id"', ())


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_json_is_all_that_is_printed_and_its_code_runs(start, project, monkeypatch):
    process = start("bench mine:unpicklable -n 2 -k habit=prints --seconds 0.1 --json")
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    report = json.loads(output)
    default, *others = report["results"]
    assert (default["name"], default["steps_per_second"]) == ("processes", None)
    assert "cannot be sent to a worker process" in default["error"]
    assert [each["name"] for each in others] == [
        *("threads", "inline", "SyncVectorEnv", "AsyncVectorEnv")
    ]
    for each in others:
        assert len(each["rounds"]) == len(others[0]["rounds"]) >= 3
        assert 0 < min(each["rounds"]) <= each["steps_per_second"] <= max(each["rounds"])

    monkeypatch.syspath_prepend(project)
    names = {}
    exec(report["recommended"]["code"], names)
    with names["envs"] as envs:
        assert envs.backend == report["recommended"]["settings"]["backend"]
        assert envs.get_attr("habit") == ("prints", "prints")


def test_a_batched_env_is_not_given_to_gymnasium(command):
    result = command("bench batched:Homing -n 8 -k drag=0.2 --backend inline --seconds 0.05")
    assert result.exit_code == 0
    assert "\ninline (default) " in result.stdout
    assert "Skipped: Gymnasium's SyncVectorEnv, Gymnasium's AsyncVectorEnv" in result.stdout
    assert 'envs = manyenv.make(Homing, 8, env_kwargs={"drag": 0.2})' in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mine:Walk -k habit=crashes", "the env's process was killed by signal 9 (SIGKILL)"),
        ("mine:Walk -k habit=hangs --timeout 1", "the env hung, or needs more than --timeout 1 "),
    ],
)
def test_an_env_that_cannot_step_is_an_error(command, line, message):
    before = set(psutil.Process().children(recursive=True))
    result = command(f"bench {line}")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith(f"Error: {message}")
    assert set(psutil.Process().children(recursive=True)) <= before


def test_ctrl_c_leaves_no_process_even_if_one_hangs(start, tmp_path):
    note = tmp_path / "hanging"
    process = start(
        f"bench mine:Walk -n 1 --backend processes -k habit=hangs_in_async -k {note=!s}"
    )
    while not note.exists():
        assert process.poll() is None
        time.sleep(0.05)
    family = psutil.Process(process.pid).children(recursive=True)
    assert len(family) >= 5  # Three trials, our worker and Gymnasium's.
    process.send_signal(signal.SIGINT)
    assert process.communicate() == ("", "\nInterrupted.\n")
    assert process.returncode == 130
    assert list(filter(is_running, psutil.wait_procs(family, timeout=0.2)[1])) == []


@pytest.mark.parametrize(("kind", "batch_size"), [(Stepper, None), (FirstReadyStepper, 2)])
def test_the_steps_that_are_counted_were_made(make, project, monkeypatch, kind, batch_size):
    monkeypatch.syspath_prepend(project)
    from mine import Walk

    actions = []

    class Counted(Walk):
        def step(self, action):
            actions.append(int(action))
            return super().step(action)

    envs = make(Counted, 5, backend="inline", batch_size=batch_size)
    stepper = kind(envs, seed=0)
    assert stepper.speed(0) > 0
    assert len(actions) == 5
    began = time.perf_counter()
    speed = stepper.speed(0.01)
    assert speed * 0.01 <= len(actions) - 5 <= speed * (time.perf_counter() - began)
    envs.step([0] * 5)  # Refused if a row were still in flight.


def test_gymnasium_gets_the_env_that_our_rows_are():
    envs = peers.vector_env("SyncVectorEnv", Workload("ALE/Pong-v5", 1, {}, None, 0), 10)
    assert envs.single_observation_space.shape == (4, 84, 84)
    envs.close()
    envs = peers.vector_env("SyncVectorEnv", Workload("Pendulum-v1", 2, {"g": 2.0}, 7, 0), 10)
    assert (envs.get_attr("g"), envs.envs[0].spec.max_episode_steps) == ((2.0, 2.0), 7)


def test_gymnasium_is_not_given_more_envs_than_it_can_build():
    with pytest.raises(peers.TooManyEnvs, match="to build"):
        peers.vector_env("SyncVectorEnv", Workload("CartPole-v1", 10**7, {}, None, 0), 1)


def test_the_line_up():
    field = choose_contenders(PYTHON, 4096, (), ())
    settings = [each.settings for each in field]
    assert settings[:3] == [{}, {"backend": "threads"}, {"backend": "inline"}]
    assert {"batch_size": 2048} in settings
    assert "ray" not in [each.name for each in field]
    assert [each.skipped for each in field[-2:]] == [None, "It would start 4,096 processes."]

    waiting = choose_contenders(dataclasses.replace(PYTHON, waits=True), 4096, (), ())
    assert max(each.workers for each in waiting if each.name == "threads") >= 64

    count = usable_cores() + 1
    asked = [
        each.settings for each in choose_contenders(PYTHON, 4096, ["ray"], [count]) if each.ours
    ]
    assert asked == [{}, {"backend": "ray", "num_workers": count}]


def verdict(default, inline, peer, first_ready=(1, 1, 1, 1), idle=1e3):
    field = [
        Contender("processes", 2, {}, list(default)),
        Contender("inline", 1, {"backend": "inline"}, list(inline)),
        Contender("processes", 2, {"batch_size": 4}, list(first_ready)),
        Contender("SyncVectorEnv", 1, None, list(peer)),
    ]
    return BenchReport(Workload("Id", 8, {}, None, 0), PYTHON, field, advise(field), idle).as_text(
        False
    )


@pytest.mark.parametrize("inline", [(105, 105, 105, 105), (90, 95, 150, 160)])
def test_the_defaults_stand_within_noise(inline):
    text = verdict([100] * 4, inline, [50] * 4)
    assert '    envs = manyenv.make("Id", 8)\n' in text
    assert text.endswith("That is 2.00x the speed of Gymnasium's SyncVectorEnv.")


def test_a_clear_winner_is_recommended():
    text = verdict([100] * 4, (90, 150, 150, 160), [50] * 4)
    assert "at 1.50x the defaults' speed" in text
    assert 'envs = manyenv.make("Id", 8, backend="inline")' in text


def test_gymnasium_is_said_to_win_when_it_does():
    text = verdict([100] * 4, [100] * 4, [200] * 4)
    assert "But Gymnasium's SyncVectorEnv is faster here, at 2.00x" in text


def test_first_ready_is_offered_beside_the_choice_as_it_needs_another_loop():
    text = verdict([100] * 4, [50] * 4, [50] * 4, first_ready=[130] * 4)
    assert text.index('make("Id", 8)') < text.index("1.30x the") < text.index("8, batch_size=4)")


def test_a_busy_machine_is_pointed_out():
    assert "left only 0.2 of the cores idle" in verdict([2] * 4, [1] * 4, [1] * 4, idle=0.2)


def test_the_code_for_a_file_in_another_folder_runs(command, project, run_script):
    (project / "deeper").mkdir()
    (project / "deeper/buried.py").write_text(
        (project / "mine.py").read_text().replace("Short", "S")
    )
    result = command("bench deeper/buried.py:Walk -n 1 --backend inline --seconds 0.05 --json")
    code = json.loads(result.stdout)["recommended"]["code"]
    assert run_script(f"import os; os.chdir({str(project)!r})\n{code}\nprint(envs.num_envs)") == "1"


def test_compiling_is_tried_unasked(command):
    report = json.loads(
        command("bench mine:Walk -n 512 --backend threads --seconds 0.1 --json").stdout
    )
    (compiled,) = [each for each in report["results"] if each["settings"] == {"compile": True}]
    assert compiled["steps_per_second"] > 0
    assert report["not_compiled"] is None
