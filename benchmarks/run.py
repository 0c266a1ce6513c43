"""Measures manyenv beside its peers, and prints Markdown tables. See docs/performance.md."""

import argparse
import importlib.metadata
import platform

from timing import CORES, race

# Each is a module in groups/.
GROUPS = (
    "unchanged",
    "compiled",
    "standard",
    "mujoco",
    "mujoco_compiled",
    "atari",
    "batched",
    "normalization",
    "episodes",
    "search",
    "jax",
    "sb3",
    "torchrl",
    "python",
    "first_ready",
    "multi",
    "multi_compiled",
    "columns",
    "calls",
    "external",
    "cluster",
    "size",
)


class Results:
    def __init__(self, rounds, seconds):
        self._timing = rounds, seconds
        self.speeds = []
        self.targets = []

    def race(self, work, field, rounds=None):
        return self.record(work, race(field, rounds or self._timing[0], self._timing[1]))

    def record(self, work, speeds):
        self.speeds.append((work, "; ".join(f"{k} {_short(v)}" for k, v in speeds.items())))
        return speeds

    def ratio(self, work, speeds, peer, prefixes, target):
        """Ours against the fastest contender whose name starts with one of `prefixes`."""
        ratio = speeds["manyenv"] / max(v for k, v in speeds.items() if k.startswith(prefixes))
        self.at_least(f"{work}, against {peer}", ratio, target)
        return ratio

    def at_least(self, work, ratio, target):
        wanted, verdict = (f"≥ {target}x", _met(ratio >= target)) if target else ("", "")
        self.targets.append((work, wanted, f"{_plain(ratio)}x", verdict))

    def rate(self, work, value, target, unit):
        self.targets.append(
            (work, f"≥ {target:,} {unit}/s", f"{value:,.0f} {unit}/s", _met(value >= target))
        )

    def count(self, work, value, total, target):
        self.targets.append((work, f"≥ {target}", f"{value} of {total}", _met(value >= target)))

    def limit(self, work, value, target, unit):
        self.targets.append(
            (work, f"≤ {target}{unit}", f"{_plain(value)}{unit}", _met(value <= target))
        )


def _plain(number):
    """To three significant figures, with no prefix such as k."""
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 1000 else f"{rounded:g}"


def _short(speed):
    if speed < 999.5:
        return f"{speed:.3g}"
    return f"{speed / 1e6:.3g}M" if speed >= 999_500 else f"{speed / 1e3:.3g}k"


def _met(met):
    return "yes" if met else "NO"


def _print_table(header, rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--seconds", type=float, default=0.1, help="the length of a round")
    parser.add_argument("--puffer-python", help="an interpreter that has pufferlib-core")
    parser.add_argument(
        "--more-envs", nargs="+", default=[], help="for `unchanged`, each as FILE.py:NAME"
    )
    arguments = parser.parse_args()
    results = Results(arguments.rounds, arguments.seconds)
    for name in arguments.only:
        importlib.import_module(f"groups.{name}").measure(results, arguments)
    packages = ("numpy", "llvmlite", "gymnasium", "envpool")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    print(f"{CORES} cores, {platform.machine()}, Python {platform.python_version()}, {versions}")
    _print_table(("Work", "Target", "Measured", "Met"), results.targets)
    _print_table(("Work", "Env steps a second"), results.speeds)
    if "python" in arguments.only and not arguments.puffer_python:
        print("\nPufferLib was not measured: pass --puffer-python.")


if __name__ == "__main__":
    main()
