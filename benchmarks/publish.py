"""Puts what `run.py` printed into docs/benchmarks.md, and draws the README's chart from it."""

import argparse
import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
CHARTED = (
    "MiniGrid-DoorKey-8x8-v0",
    "MinAtar/Breakout-v1",
    "popgym-BattleshipEasy-v0",
    "minecart-v0",
    "gymnasium_2048/TwentyFortyEight-v0",
    "InvManagement-v0",
    "stocks-v0",
    "Snake-v1",
    "FlappyBird-v0",
    "VehicleRouting-v0",
)
OURS, THEIRS = "#1f6feb", "#aab2bb"
COMPILED = re.compile(r"(.+) \(made in (.+)\)")


def read(output):
    """The results, the races, and each third-party env's outcome."""
    rows = [line.strip("|\n").split("|") for line in output.splitlines() if line.startswith("|")]
    rows = [[cell.strip() for cell in row] for row in rows]
    rows = [row for row in rows if row[0] not in ("Work", "---")]
    results = [(work, measured) for work, _, measured, _ in (row for row in rows if len(row) == 4)]
    races, envs = [], {}
    for work, text in (row for row in rows if len(row) == 2):
        if found := COMPILED.fullmatch(work):
            speeds = dict(entry.rsplit(" ", 1) for entry in text.split("; "))
            envs[found[1]] = found[2], speeds["SyncVectorEnv"], speeds["manyenv"]
        elif re.match(r"\w+: |its process", text):
            envs[work] = "Refused" if text.startswith("Refused") else "Not timed", "", ""
        else:
            races.append((work, text))
    return results, races, envs


def number(speed):
    return float(speed.replace("k", "e3").replace("M", "e6"))


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def draw(envs, path):
    # With a fixed salt and no date, the same figures give the same file.
    matplotlib.rcParams.update({"svg.hashsalt": "manyenv", "svg.fonttype": "none", "font.size": 9})
    figure = Figure((8.4, 4.2), layout="constrained")
    axes = figure.subplots()
    for column, shift, colour, label in (
        (1, -0.2, THEIRS, "SyncVectorEnv"),
        (2, 0.2, OURS, "compile=True"),
    ):
        speeds = [envs[name][column] for name in CHARTED]
        places = [place + shift for place in range(len(CHARTED))]
        bars = axes.barh(places, list(map(number, speeds)), 0.4, color=colour, label=label)
        axes.bar_label(bars, speeds, padding=3, fontsize=8)
    axes.set(xscale="log", xlim=(100, 1e8), xlabel="Env steps a second, on a logarithmic scale")
    axes.set_yticks(range(len(CHARTED)), CHARTED)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a file that holds run.py's tables")
    results, races, envs = read(parser.parse_args().output.read_text())
    header = "Env", "Cold `make`", "`SyncVectorEnv`", "`compile=True`"
    tables = {
        "results": table(("Work", "Result"), results),
        "speeds": table(("Work", "Env steps a second"), races),
        "envs": table(header, [(name, *cells) for name, cells in envs.items()]),
    }
    page = (DOCS / "benchmarks.md").read_text()
    for name, text in tables.items():
        before, mark, rest = page.partition(f"<!-- {name} -->\n")
        page = f"{before}{mark}{text}\n{rest[rest.index('<!-- end -->') :]}"
    (DOCS / "benchmarks.md").write_text(page)
    draw(envs, DOCS / "speed.svg")


if __name__ == "__main__":
    main()
