"""The two multi-agent examples learn."""

import runpy

import connect_four_self_play
import pytest
import spread_ppo
import torch


@pytest.fixture
def last_number(capsys):
    def run(example):
        runpy.run_path(example.__file__, run_name="__main__")
        return float(capsys.readouterr().out.split()[-1])

    threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(threads)


def test_ppo_learns_simple_spread(last_number):
    assert last_number(spread_ppo) >= spread_ppo.GOAL


def test_self_play_beats_random_moves(last_number):
    assert last_number(connect_four_self_play) > 0.7
