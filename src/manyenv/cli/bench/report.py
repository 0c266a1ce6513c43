"""The results, for people and for programs."""

import json
import math
import textwrap
from dataclasses import dataclass
from typing import Any

from manyenv.cli.bench.advice import Advice
from manyenv.cli.bench.contenders import COMPILED, Contender
from manyenv.cli.bench.probe import EnvProfile
from manyenv.cli.bench.workload import Workload
from manyenv.core.machine import usable_cores

_QUIET_SHARE = 0.7


@dataclass(frozen=True)
class BenchReport:
    workload: Workload
    profile: EnvProfile
    contenders: list[Contender]
    advice: Advice
    idle_cores: float

    def as_json(self) -> str:
        advice = self.advice
        refused = next((c for c in self.contenders if c.name == COMPILED and c.skipped), None)
        return json.dumps(
            {
                "env": self.workload.target,
                "kind": self.profile.kind,
                "num_envs": self.workload.num_envs,
                "cores": usable_cores(),
                "idle_cores": round(self.idle_cores, 1),
                "results": [_result(each) for each in self.contenders if each is not refused],
                "not_compiled": refused and refused.skipped,
                "recommended": self._recommended(advice.choice),
                "first_ready": self._recommended(advice.first_ready),
                "gymnasium_wins": advice.gymnasium_wins,
            },
            indent=2,
        )

    def as_text(self, tracebacks: bool) -> str:
        parts = [self._heading(), self._table(), self._absent(tracebacks), *self._verdicts()]
        return "\n\n".join(filter(None, [*parts, self._caution()]))

    def _recommended(self, contender: Contender | None) -> dict[str, Any] | None:
        if contender is None:
            return None
        return {"settings": contender.settings, "code": self._code(contender)}

    def _code(self, contender: Contender) -> str:
        settings = self.workload.arguments() | (contender.settings or {})
        arguments = [self.profile.expression, str(self.workload.num_envs)]
        arguments += [f"{name}={_literal(value)}" for name, value in settings.items()]
        maker = "make_multi" if self.profile.has_agents else "make"
        line = f"envs = manyenv.{maker}({', '.join(arguments)})"
        return "\n".join(["import manyenv", *self.profile.imports, line])

    def _heading(self) -> str:
        rounds = max(len(each.speeds) for each in self.contenders)
        return (
            f"{self.workload.target} ({self.profile.kind}), "
            f"{_count(self.workload.num_envs, 'env')} "
            f"on {_count(usable_cores(), 'core')}, median of {rounds} rounds"
        )

    def _table(self) -> str:
        timed = sorted(
            (each for each in self.contenders if each.speeds), key=lambda each: -each.speed
        )
        base = next((each for each in self.contenders if each.speeds), timed[0])
        rows = [("", "WORKERS", "STEPS/S", "NOISE", "RELATIVE")]
        for each in timed:
            low, high = each.quartiles
            noise = f"{(high - low) / 2 / each.speed:.0%}"
            ratio = _ratio(each, base)
            rows.append((_label(each), str(each.workers), _figure(each.speed), noise, ratio))
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
            for label, *cells in rows
        )

    def _absent(self, tracebacks: bool) -> str:
        labels: dict[tuple[str, str], list[str]] = {}
        for each in self.contenders:
            workers = (each.settings or {}).get("num_workers")
            label = _label(each) + (f" with {_count(workers, 'worker')}" if workers else "")
            if each.skipped:
                labels.setdefault(("Skipped", each.skipped), []).append(label)
            elif each.failure:
                labels.setdefault(("Failed", each.failure.text(tracebacks)), []).append(label)
        return "\n".join(
            f"{fate}: {', '.join(names)}\n{textwrap.indent(reason, '    ')}"
            for (fate, reason), names in labels.items()
        )

    def _caution(self) -> str:
        if self.idle_cores >= _QUIET_SHARE * usable_cores():
            return ""
        return (
            f"Other programs left only {self.idle_cores:.1f} of the cores idle, which favours "
            "fewer workers. Run this again on a quiet machine."
        )

    def _verdicts(self) -> list[str]:
        advice, default = self.advice, self.contenders[0]
        choice, peer, first_ready = advice.choice, advice.gymnasium, advice.first_ready
        if choice is None:
            verdicts = ["No manyenv backend could step this env."]
        elif choice is default:
            verdicts = ["Use the defaults: no other setting tried is clearly faster."]
        elif default.speeds:
            verdicts = [f"Use these settings, at {_ratio(choice, default)} the defaults' speed."]
        else:
            verdicts = ["Use these settings, as the defaults failed."]
        if choice:
            verdicts.append(self._indented_code(choice))
        if choice and peer:
            verdicts.append(
                f"But {_label(peer)} is faster here, at {_ratio(peer, choice)} that speed."
                if advice.gymnasium_wins
                else f"That is {_ratio(choice, peer)} the speed of {_label(peer)}."
            )
        if first_ready:
            gain = f" at {_ratio(first_ready, choice)} the speed of that pool" if choice else ""
            verdicts.append(f"If your loop can use send() and recv(), this runs{gain}:")
            verdicts.append(self._indented_code(first_ready))
        return verdicts

    def _indented_code(self, contender: Contender) -> str:
        return textwrap.indent(self._code(contender), "    ")


def _result(contender: Contender) -> dict[str, Any]:
    return {
        "library": "manyenv" if contender.ours else "gymnasium",
        "name": contender.name,
        "workers": contender.workers,
        "settings": contender.settings,
        "steps_per_second": contender.speed if contender.speeds else None,
        "rounds": contender.speeds,
        "skipped": contender.skipped,
        "error": contender.failure and contender.failure.cause,
    }


def _label(contender: Contender) -> str:
    if not contender.ours:
        return f"Gymnasium's {contender.name}"
    if contender.batch_size:
        return f"{contender.name} (batch_size={contender.batch_size})"
    return f"{contender.name} (default)" if contender.is_default else contender.name


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _figure(value: float, digits: int = 3) -> str:
    """Rounded, since more digits would only be noise."""
    decimals = digits - 1 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def _ratio(one: Contender, other: Contender) -> str:
    ratio = one.speed / other.speed
    return f"{_figure(ratio, 3 if ratio >= 1 else 2)}x"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
