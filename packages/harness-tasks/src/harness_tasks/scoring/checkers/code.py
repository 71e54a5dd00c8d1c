"""The metric `run_code`: whether a program with the model's code in it passes its tests."""

import functools
import importlib.util
import itertools
import operator
import platform
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from harness_config import TaskError
from harness_tasks.files import templates
from harness_tasks.files.cells import Document
from harness_tasks.files.schema import Invalid
from harness_tasks.files.sources import as_list
from harness_tasks.scoring.checkers.workers import in_processes
from harness_tasks.scoring.metrics import Metric, Noted, Outcome

_NEWLINE = re.compile(r"\r\n?|\n")
# A base model may close a fence that it imagines. Only a chat model opens one.
_OPENING_FENCE = re.compile(r"(?:\A\s*|[:.!]\s*\n\s*)(?:```|~~~)|^ *(?:```|~~~)+ *py", re.I | re.M)


@attrs.frozen
class Program:
    source: str
    reply_lines: tuple[int, int] | None = None
    """The first and last line that the model wrote, from 1, where the others hold tests."""


@attrs.frozen
class Failure:
    cause: str | None
    """`timed_out`, `denied`, `untested` or `syntax`. None for any other error."""
    note: str

    def __str__(self) -> str:
        return self.note


def run_code(
    outcomes: Sequence[Outcome],
    program: str = "{{reply}}\n{{target}}",
    timeout: int = 10,
    memory_mib: int = 1024,
    chat_task: str = "",
) -> list[Noted | float]:
    """The reply must pass every target."""
    if timeout < 1 or memory_mib < 64:
        raise ValueError("run_code needs a timeout of 1 or more, and a memory_mib of 64 or more")
    render = templates.compile_template(program)
    replies = [(one, reply) for one in outcomes for reply in as_list(one.prediction)]
    programs = [_program(render, one, reply) for one, reply in replies]
    failures = run_programs(programs, timeout=timeout, memory_mib=memory_mib)
    causes = [_cause(failure, reply) for failure, (_, reply) in zip(failures, replies, strict=True)]
    if chat_task and causes.count("fenced") > len(causes) / 2:
        raise TaskError(
            f"{causes.count('fenced')} of {len(causes)} replies are a chat model's, in a Markdown"
            f" fence, and this task takes bare code. Run {chat_task} instead"
        )
    results = zip(failures, causes, strict=True)
    return [_graded([next(results) for _ in as_list(one.prediction)]) for one in outcomes]


def run_programs(
    programs: Sequence[Program | str], *, timeout: float = 10, memory_mib: int = 1024
) -> list[Failure | None]:
    """Runs each in the sandbox, in parallel, and says why it failed. A pass is None."""
    limits = {"timeout": timeout, "memory_mib": memory_mib}
    jobs = [
        {"program": one.source, "reply_lines": one.reply_lines, **limits}
        for one in (Program(one) if isinstance(one, str) else one for one in programs)
    ]
    answers = in_processes("sandbox/supervise.py", jobs, jobs_per_process=2)
    if fault := next((answer["fault"] for answer in answers if "fault" in answer), None):
        raise OSError(fault)
    return [answer["failure"] and Failure(*answer["failure"]) for answer in answers]


def _program(render: Callable[[Document], str], outcome: Outcome, reply: Any) -> Program:
    """The reply's lines are those that the program would lack without it."""
    fields = {**outcome.doc, "target": "\n".join(map(str, outcome.targets))}
    source = render(fields | {"reply": reply})
    if source == reply:  # The template asks only that it runs.
        return Program(source)
    try:
        rest = render(fields | {"reply": ""})
    except Invalid:  # The template takes the reply apart.
        rest = "\n" + fields["target"]
    lines, other_lines = _NEWLINE.split(source), _NEWLINE.split(rest)
    after = _same_start(lines[::-1], other_lines[::-1])
    before = _same_start(lines[: len(lines) - after], other_lines[: len(other_lines) - after])
    return Program(source, (before + 1, len(lines) - after))


def _same_start(some: Sequence[str], others: Sequence[str]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, some, others)))


def _cause(failure: Failure | None, reply: Any) -> str | None:
    """What a run counts under its table, since it says little about the model's skill."""
    if failure and failure.cause == "syntax":
        return "fenced" if _OPENING_FENCE.search(str(reply)) else None
    return failure.cause if failure else None


def _graded(results: Sequence[tuple[Failure | None, str | None]]) -> Noted | float:
    notes = [failure.note for failure, _ in results if failure]
    share = (len(results) - len(notes)) / max(len(results), 1)
    causes = tuple(cause for _, cause in results if cause)
    return Noted(share, "\n".join(notes), incidents=causes) if notes else share


@functools.cache
def _missing_sandbox() -> str | None:
    if not (obstacle := _obstacle()):
        return None
    return (
        f"a model's code runs only in a sandbox, and {obstacle}. Or save the replies with"
        " predict_only, and run `harness rescore` on another machine"
    )


def _obstacle() -> str | None:
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        here = f"{platform.system().replace('Darwin', 'macOS')} on {platform.machine()}"
        return f"there is none for {here}. Run harness in a Linux container, on x86-64 or ARM64"
    for package in ("landlockpy", "seccompy"):
        if importlib.util.find_spec(package) is None:
            return f"that needs `pip install {package}`"
    try:
        (failure,) = run_programs(["import decimal, json"], timeout=60)
    except OSError as error:
        return str(error)
    return f"Python does not work in it: {failure}" if failure else None


RUN_CODE = Metric(run_code, batched=True, unavailable=_missing_sandbox)
