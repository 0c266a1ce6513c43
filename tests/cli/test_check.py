import pytest


def test_a_sound_env_passes(command):
    result = command("check mine:Walk --steps 10 --seed 5")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout == "mine:Walk passed: no fault in 10 steps from each of seeds 5 to 7.\n"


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
