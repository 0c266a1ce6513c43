"""The `match` statement."""

import ast
import operator as op
from collections.abc import Sequence
from typing import Any

from manyenv.compiler.analysis.values import Scalar
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.conditions import decide
from manyenv.compiler.evaluate.control import end_at, join_at, jump, run_path, side_exit
from manyenv.compiler.evaluate.identity import identical
from manyenv.compiler.evaluate.names import store_name
from manyenv.compiler.evaluate.operators import length
from manyenv.compiler.evaluate.state import Evaluator, Label
from manyenv.compiler.evaluate.unpacking import unpack


def match_statement(ev: Evaluator, node: ast.Match, dead: list[tuple[int, str]]) -> None:
    subject, done = ev.evaluate(node.subject), ev.label(dead)

    def cases() -> None:
        for case in node.cases:
            following = ev.label()

            def arm(case: ast.match_case = case, following: Label = following) -> None:
                _match(ev, case.pattern, subject, following)
                if case.guard is None or decide(ev, case.guard, True, following):
                    ev.execute(case.body)
                    end_at(ev, done)

            run_path(ev, arm)
            join_at(ev, following)

    run_path(ev, cases, done)
    join_at(ev, done)


def _require(ev: Evaluator, test: Any, otherwise: Label) -> None:
    truth = ev.truth(test)
    if type(truth) is Scalar:
        side_exit(ev, truth.operand, lambda: jump(ev, otherwise), when=False)
    elif not truth:
        jump(ev, otherwise)


def _match(ev: Evaluator, pattern: ast.pattern, value: Any, otherwise: Label) -> None:
    ev.node = pattern
    match pattern:
        case ast.MatchValue():
            _require(ev, ev.binary(op.eq, value, ev.evaluate(pattern.value)), otherwise)
        case ast.MatchSingleton():
            _require(ev, identical(ev, value, pattern.value), otherwise)
        case ast.MatchAs():
            if pattern.pattern is not None:
                _match(ev, pattern.pattern, value, otherwise)
            if pattern.name is not None:
                store_name(ev, pattern.name, value)
        case ast.MatchOr():
            _match_any(ev, pattern.patterns, value, otherwise)
        case ast.MatchSequence(patterns=parts) if ast.MatchStar not in map(type, parts):
            _require(ev, ev.call(_is_sequence, value), otherwise)
            _require(ev, ev.binary(op.eq, length(ev, value), len(parts)), otherwise)
            for part, item in zip(parts, unpack(ev, value, len(parts), None), strict=True):
                _match(ev, part, item, otherwise)
        case ast.MatchClass(patterns=[]):
            _require(ev, ev.call(isinstance, value, ev.evaluate(pattern.cls)), otherwise)
            for name, part in zip(pattern.kwd_attrs, pattern.kwd_patterns, strict=True):
                _require(ev, ev.call(hasattr, value, name), otherwise)
                _match(ev, part, ev.attribute(value, name), otherwise)
        case _:
            raise Uncompilable("this kind of pattern does not compile", "write it as an `if`")


def _match_any(ev: Evaluator, patterns: list[ast.pattern], value: Any, otherwise: Label) -> None:
    matched = ev.label()

    def each() -> None:
        for pattern in patterns:
            following = ev.label()
            run_path(ev, lambda: _match(ev, pattern, value, following), matched)  # noqa: B023
            join_at(ev, following)

    run_path(ev, each, otherwise)
    join_at(ev, matched)


def _is_sequence(value: Any) -> bool:
    """Compiled, not run."""
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)
