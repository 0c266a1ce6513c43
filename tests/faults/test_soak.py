import runpy
from pathlib import Path


def test_a_short_soak():
    soak = runpy.run_path(Path(__file__).parents[2] / "benchmarks/soak.py")["soak"]
    tally, early, late, _ = soak(seconds=120, seed=0, rounds=12, steps_between=100)
    assert tally["wrong transitions"] == 0
    assert tally["intruders let in"] == 0
    assert min(tally[f"{who} refused"] for who in ("handlers", "children", "threads")) > 0
    assert min(tally["faults"], tally["episodes cut"]) >= 8
    assert tally["episodes replayed"] > 100
    assert late["descriptors"] <= early["descriptors"] + 4
