"""Answers each line of targets and a formula with whether they are equal, and the formula's value.

A huge power is one call into C, which no handler interrupts. So a child compares, the kernel ends
it when its time is up, and this process answers null for it and starts the next child.
"""

import contextlib
import functools
import json
import logging
import os
import re
import resource
import signal
import sys
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, LatexNormalizationConfig, parse, verify

MEMORY = 2 << 30
# The library's rule for units takes the t of 2t for one, so the reader has removed them instead.
LATEX = LatexExtractionConfig(
    boxed_match_priority=0,
    normalization_config=LatexNormalizationConfig(malformed_operators=True, nits=True, units=False),
)
PERCENT = "\\%"
NUMERAL = re.compile(r"\(?([0-9A-Z.]*\d[0-9A-Z.]*)\)?_\{?(?:\\text\{)?(\w+)\}*")
# The library would multiply the letters of a word, and add up numbers that stand side by side.
TEXT = re.compile(r"[a-zA-Z]{3,}(?: [a-zA-Z]+)*|\d+(?: \d+)+")


@functools.lru_cache(4096)
def parsed(formula: str) -> list[Any]:
    """The formula's value, if it has one, and its tidied text."""
    if TEXT.fullmatch(formula):
        return [sympy.Symbol(formula.lower()), formula]
    boxed = f"$\\boxed{{{formula}}}$"
    return parse(boxed, [LATEX], extraction_mode="first_match", parsing_timeout=0) or [formula]


def are_equal(target: str, formula: str) -> bool:
    if target == formula:
        return True
    if PERCENT in target + formula:  # The library's parser for ANTLR 4.11 cannot read the sign.
        return any(
            are_equal(target.replace(PERCENT, sign), formula.replace(PERCENT, sign))
            for sign in ("", "\\times\\frac{1}{100}")
        )
    numerals = NUMERAL.fullmatch(target), NUMERAL.fullmatch(formula)
    if numerals[0] and numerals[1]:  # The library drops the base of 52_8.
        return numerals[0].groups() == numerals[1].groups()
    if not verify(parsed(target), parsed(formula), numeric_precision=60, timeout_seconds=0):
        return False
    # Its tolerance is absolute, so any two tiny numbers would be equal.
    pair = sympy.Tuple(value_of(target), value_of(formula))
    if not all(one.is_number and one.is_finite for one in pair):
        return True
    a, b = (one.evalf(60) for one in pair)
    return bool(abs(a - b) <= abs(a) * (1e-4 if pair.has(sympy.Float) else 1e-40))


def value_of(formula: str) -> Any:
    value = parsed(formula)[0]
    if isinstance(value, sympy.Eq) and value.lhs.is_Symbol:
        return value.rhs
    return value if isinstance(value, sympy.Basic) else sympy.Symbol(str(value))


def spelling(formula: str) -> str:
    """One text for all the ways to write a value, so that they share a vote."""
    value = value_of(formula.replace(PERCENT, ""))
    value = value.xreplace(
        {one: sympy.Rational(str(one)) for one in value.atoms(sympy.Float)}
    ).doit()
    if isinstance(value, sympy.Expr) and not value.is_Rational:
        value = value.evalf(30) if value.is_number else value.expand()
    return formula if NUMERAL.fullmatch(formula) else str(value)


def compare(targets: list[str], formula: str, timeout: int) -> dict[str, Any] | None:
    if re.search(r"\d[eE][-+]?\d{6}", formula):  # The parser would write out every digit.
        return None
    signal.setitimer(signal.ITIMER_PROF, timeout)
    answer = {"is_right": False, "value": formula}
    with contextlib.suppress(Exception):  # SymPy raises errors of any kind on odd formulas.
        right = next((target for target in targets if are_equal(target, formula)), None)
        answer = {"is_right": right is not None, "value": right or formula}
        answer["value"] = spelling(right or formula)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return answer


def serve() -> None:
    with contextlib.suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    for line in sys.stdin:
        print(json.dumps(compare(**json.loads(line))), flush=True)


if __name__ == "__main__":
    logging.disable()  # The library's warnings quote whole formulas.
    are_equal("\\frac{1}{2}", "0.5")  # The parser's first use is slow, and no reply's fault.
    while child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code >= 0:
            sys.exit(code)
        print("null", flush=True)
    serve()
