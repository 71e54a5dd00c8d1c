"""The metric `math_verify`: whether a reply's final answer is mathematically the target."""

import os
from collections.abc import Sequence

from harness_tasks.files.sources import as_list
from harness_tasks.scoring.checkers.workers import in_processes
from harness_tasks.scoring.filters import UNREAD
from harness_tasks.scoring.metrics import Metric, Noted, Outcome
from harness_tasks.scoring.readers.formulas import as_latex, read_formula

_NO_ANSWER = Noted(0.0, "no answer found", UNREAD)


def math_verify(outcomes: Sequence[Outcome], timeout: int = 5) -> list[Noted]:
    """`timeout` is the processor time, in seconds, that one comparison may take."""
    if timeout < 1:
        raise ValueError("math_verify needs a timeout of 1 or more")
    formulas = [[read_formula(str(reply)) for reply in as_list(o.prediction)] for o in outcomes]
    jobs = [
        {
            "targets": [_formula_of(str(t)) for t in one.targets],
            "formula": formula,
            "timeout": timeout,
        }
        for one, own in zip(outcomes, formulas, strict=True)
        for formula in filter(None, own)
    ]
    compared = iter(in_processes("compare_maths.py", jobs, jobs_per_process=100) if jobs else ())

    def graded(formula: str) -> Noted:
        found, note = next(compared), f"read as {formula}"[:200]
        if found is None:
            return Noted(0.0, f"{note}, which is too costly to compare", formula)
        return Noted(float(found["is_right"]), note, found["value"])

    return [_mean([graded(one) if one else _NO_ANSWER for one in own]) for own in formulas]


def _formula_of(target: str) -> str:
    """A bare target is LaTeX. A worked solution is read as a reply is."""
    is_worked = any(mark in target for mark in ("\\boxed", "\\fbox", "####"))
    is_worked = is_worked or target.replace("\\$", "").strip().strip("$").count("$") > 1
    return (is_worked and read_formula(target)) or as_latex(target)


def _mean(draws: Sequence[Noted]) -> Noted:
    """Of the draws that a pipeline without take_first leaves."""
    if len(draws) == 1:
        return draws[0]
    share = sum(one.value for one in draws) / max(len(draws), 1)
    return Noted(share, "; ".join(one.note for one in draws))


def _missing_fork() -> str | None:
    if hasattr(os, "fork"):
        return None
    return (
        "math_verify cannot limit a comparison's time and memory on Windows. Use WSL or a Linux"
        " container. Or save the replies with predict_only, and run `harness rescore` on another"
        " machine"
    )


MATH_VERIFY = Metric(math_verify, batched=True, unavailable=_missing_fork)
