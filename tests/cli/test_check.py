import re

import pytest


def test_a_sound_env_passes(command):
    result = command("check mine:Walk --steps 10 --seed 5")
    assert (result.exit_code, result.stderr) == (0, "")
    verdict, advice, trial, *_ = result.stdout.splitlines()
    assert verdict == "mine:Walk passed: no fault in 10 steps from each of seeds 5 to 7."
    assert advice == "Use compile=True."
    assert "equal to Python over 30 steps" in trial


def test_a_fault_is_one_line(command):
    result = command("check mine:Walk -k habit=escapes --seed 5")
    assert (result.exit_code, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert "is outside Box" in line
    assert "at step 1 from seed 5" in line


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line(command):
    result = command("check mine:Walk -k habit=widens --steps 5")
    assert result.exit_code == 0
    assert result.stderr == "Warning: observation is float64, but its space is float32\n"


def test_a_clock_in_an_info_is_shown_in_full_and_not_blamed_on_the_generator(command):
    message = command("check mine:Walk -k habit=times").stderr
    first, second = re.findall(r"\[[\d.e+]+\]", message)
    assert first != second
    assert "Only its info differs" in message


def test_a_crash_shows_where(start):
    process = start("check mine:Walk -k habit=segfaults")
    assert re.search(r'mine.py", line \d+ in step', process.communicate()[1])
    assert process.returncode


def test_an_env_that_cannot_be_compiled_still_passes(command):
    result = command("check mine:Walk -k habit=prints --steps 2")
    assert result.exit_code == 0
    assert "Leave compile off: the env cannot be compiled" in result.stdout
    assert re.search(r'mine.py", line \d+, in step\n +os.write', result.stdout)


def test_an_env_that_draws_from_the_global_generators_passes_only_compiled(command):
    plain = command("check mine:Walk -k habit=gambles --steps 3")
    assert plain.exit_code == 1
    (line,) = plain.stderr.splitlines()
    assert line.count("not deterministic") == 1
    assert line.endswith("pass --compile.")
    compiled = command("check mine:Walk -k habit=gambles --steps 3 --compile")
    assert (compiled.exit_code, compiled.stderr) == (0, "")
    assert "passed" in compiled.stdout


def test_with_the_compile_flag_an_env_that_is_refused_fails(command):
    result = command("check mine:Walk -k habit=prints --steps 2 --compile")
    assert result.exit_code == 1
    assert "cannot be compiled" in result.stderr
