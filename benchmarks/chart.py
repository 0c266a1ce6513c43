"""Draws the README's chart from what `run.py` printed."""

import argparse
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

# For each work, the contenders to show. Each counts at its best setting.
PANELS = {
    "Compiled CartPole, 4096 envs": ("Gymnasium NumPy", "EnvPool"),
    "Jitted CartPole, 4096 envs": ("gymnax", "EnvPool xla"),
    "Python Acrobot, 64 envs": ("PufferLib", "SyncVectorEnv", "AsyncVectorEnv"),
    "The inventory example, 1024 envs": ("SyncVectorEnv",),
    "HalfCheetah-v5, 64 envs": ("EnvPool",),
    "Pong, 8 envs": ("ale-py", "EnvPool"),
}
OURS, THEIRS = "#1f6feb", "#aab2bb"


def read_speeds(output, work):
    """Each contender's speed, as it was printed."""
    (line,) = [line for line in output.splitlines() if line.startswith(f"| {work} |")]
    return dict(entry.rsplit(" ", 1) for entry in line.split("|")[2].strip().split("; "))


def number(speed):
    return float(speed.replace("k", "e3").replace("M", "e6"))


def draw_panel(axes, work, speeds):
    best = {}
    for name in "manyenv", *PANELS[work]:
        if found := [speed for key, speed in speeds.items() if key.startswith(name)]:
            best[name] = max(found, key=number)
    lengths = [number(speed) for speed in best.values()]
    bars = axes.barh(list(best), lengths, color=[OURS] + [THEIRS] * (len(best) - 1))
    axes.bar_label(bars, list(best.values()), padding=3)
    axes.set(xticks=[], xlim=(0, 1.25 * max(lengths)), ylim=(3.5, -0.5))
    axes.set_title(work, loc="left", fontsize=10, fontweight="bold")
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a file that holds the tables")
    parser.add_argument("chart", type=Path, help="the picture to write")
    arguments = parser.parse_args()
    output = arguments.output.read_text()
    # With a fixed salt and no date, the same figures give the same file.
    matplotlib.rcParams.update({"svg.hashsalt": "manyenv", "svg.fonttype": "none", "font.size": 9})
    figure = Figure((8.4, 4.2), layout="constrained")
    for axes, work in zip(figure.subplots(3, 2).flat, PANELS, strict=True):
        draw_panel(axes, work, read_speeds(output, work))
    figure.suptitle("Env steps a second. Each panel has its own scale.", fontsize=10)
    figure.savefig(arguments.chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
