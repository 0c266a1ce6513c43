"""Each command takes PettingZoo envs."""

import json

import pytest

GAME = "pettingzoo:classic/tictactoe_v3"


def report_of(result):
    assert result.exit_code == 0, result.stderr
    return dict(map(str.strip, line.split(":", 1)) for line in result.stdout.splitlines())


@pytest.mark.parametrize("length", ["--steps 40", "--episodes 20"])
def test_run_plays_legal_moves_and_gives_each_agents_return(command, length):
    report = report_of(command(f"run {GAME} -n 4 {length} --backend inline"))
    assert "2 turn-based agents" in report["pool"]
    first, second = (part.split() for part in report["mean return"].split(", "))
    assert (first[0], second[0]) == ("player_1", "player_2")
    # An illegal move would cost its player a point that the other does not get.
    assert float(first[1]) == -float(second[1]) != 0


def test_run_finds_the_kind_of_env_on_workers_too(command):
    line = "run pettingzoo:classic/rps_v2 -k env_type=parallel -k max_cycles=3 -n 2 --steps 8"
    report = report_of(command(line))
    assert (report["backend"], report["episodes"]) == ("processes", "4")


def test_check_passes_a_sound_env_and_compiles_it(command):
    result = command("check support.agents:Visitors --steps 10")
    assert result.exit_code == 0
    assert "Use compile=True." in result.stdout
    assert "equal to Python over 30 steps" in result.stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Strays", "observation['host'] is outside Box"),
        ("Overpaid", "the reward of 'host' is inf at step 1"),
        ("Unseeded", "not deterministic"),
    ],
)
def test_check_finds_a_fault(command, name, message):
    result = command(f"check support.agents:{name}")
    assert result.exit_code == 1
    assert message in result.stderr


def test_bench_recommends_make_multi(command):
    result = command(f"bench {GAME} -n 8 --backend processes --seconds 0.1 --json")
    report = json.loads(result.stdout)
    for each in report["results"]:
        assert bool(each["steps_per_second"]) == (each["library"] == "manyenv"), each
    namespace = {}
    exec(report["recommended"]["code"], namespace)
    with namespace["envs"] as envs:
        assert envs.turn_based
