import re
import signal
import sys

import pytest

from manyenv.cli import main


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("rnu CartPole-v1", 2, "No such command 'rnu'"),
        ("--fast", 2, "No such option"),
        ("check", 2, "Missing argument 'ENV'"),
        ("run CartPole-v1 -n 0", 2, "'--num-envs'"),
        ("check CartPole-v1 --seed -1", 2, "'--seed'"),
        ("bench CartPole-v1 --seconds nan", 2, "not a finite number above 0"),
        ("bench CartPole-v1 --backend thread", 2, "'threads'"),
        ("run CartPole-v1 --steps 1 --episodes 1", 2, "not both"),
        ("run mine:Walk -k habit", 2, "expected NAME=VALUE"),
        ("run mine:Walk -k habit=[a]", 2, "not a Python literal"),
        ("run CartPol-v1", 1, "Did you mean 'CartPole-v1'?"),
        ("bench CartPol-v1 --json", 1, "Did you mean 'CartPole-v1'?"),
        ("check mine:pendulm", 1, "Did you mean 'pendulum'?"),
        ("run absent:env", 1, "No module named 'absent'"),
        ("run absent.py:env", 1, "there is no file absent.py"),
        ("run time.py:env", 1, "rename it"),
        ("run mine.py", 1, "expected MODULE:NAME"),
        ("run mine.Walk", 1, "'mine:Walk'"),
        ("run .mine:Walk", 1, "neither a module's name nor a file"),
        ("run mine:number", 1, "must be a Gymnasium id"),
        ("run mine:several", 1, "the list has 3 factories"),
        ("check mine:several", 1, "takes one env"),
        ("check mine:Walk -k habbit=1", 1, "Did you mean 'habit'?"),
        ("run Pendulum-v1 -k g=high --backend inline", 1, "TypeError"),
        ("run CartPole-v1 --policy balance", 1, "expected MODULE:NAME"),
        ("run CartPole-v1 --policy mine:number", 1, "is not a function"),
        ("run CartPole-v1 --policy mine:too_few", 1, "one action for each of 16 envs"),
        ("run CartPole-v1 -n 1000000000000", 1, "GiB is available"),
        ("list nothing-like-it", 1, "no id with a fast path"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_mistake_is_one_line(command, line, status, message):
    result = command(line)
    assert (result.exit_code, result.stdout) == (status, "")
    (error,) = result.stderr.splitlines()
    assert message in error


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)  # Python's own way to block an import.
    result = command("check Hopper-v5")
    assert result.exit_code == 1
    (error,) = result.stderr.splitlines()
    assert 'pip install "manyenv[mujoco]"' in error


@pytest.mark.parametrize(
    ("line", "cause", "files", "code"),
    [
        ("check unfinished:build", "SyntaxError", ["unfinished"], "def build(:"),
        ("check needy:env", "'absent_library'", ["needy"], "import absent_library"),
        ("check quitter:env", "SystemExit", ["quitter"], "raise SystemExit(0)"),
        ("run CartPole-v1 --policy mine:broken", "ZeroDivisionError", ["mine"], "return 1 / 0"),
        ("run mine:Uncompilable", "cannot compile", ["mine"], 'open("log")'),
        ("check mine:Walk -k habit=raises", "ValueError", ["mine", "mine"], "np.stack"),
        ("run mine:Walk -n 1 -k habit=raises", "ValueError", ["mine", "mine"], "np.stack"),
        ("bench mine:Walk -k habit=raises", "ValueError", ["mine", "mine"], "np.stack"),
    ],
)
def test_an_error_in_the_users_code_shows_their_lines_alone(command, line, cause, files, code):
    result = command(line)
    assert result.exit_code == 1
    assert cause in result.stderr.splitlines()[0]
    assert re.findall(r'File ".*?(\w+)\.py", line \d+', result.stderr) == files
    assert code in result.stderr


@pytest.mark.parametrize("line", ["check mine:Walk -k habit=raises", "run CartPol-v1"])
def test_the_whole_traceback_can_be_asked_for(command, line):
    result = command(f"{line} --traceback")
    assert result.exit_code == 1
    assert re.search(r'Traceback.*File "[^"]*manyenv/', result.stderr, re.DOTALL)


@pytest.mark.parametrize("name", sorted(main.commands))
def test_help_explains_every_option(command, name):
    result = command(f"{name} --help")
    assert result.exit_code == 0
    assert f"manyenv {name} " in " ".join(result.stdout.split())
    options = [each for each in main.commands[name].params if each.param_type_name == "option"]
    assert [each.name for each in options if not each.help] == []


def test_ctrl_c_is_quiet(start):
    process = start("run mine:Walk --backend inline --steps 1000000000")
    process.stderr.read(1)  # The progress bar.
    process.send_signal(signal.SIGINT)
    errors = process.communicate()[1]
    assert process.returncode == 130
    assert errors.endswith("Interrupted.\n")
    assert "Traceback" not in errors


def test_a_closed_pipe_is_quiet(start):
    process = start("check mine:Walk --steps 1")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 1)
