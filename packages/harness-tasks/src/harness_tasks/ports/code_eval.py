"""Stands in for `evaluate` in a helper that loads `code_eval`, so programs run in our sandbox."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import Any

from harness_config import NotPermittedError, TaskError
from harness_tasks.scoring.checkers.code import RUN_CODE, run_programs

_LEAST_SECONDS = 10.0


class CodeEval:
    """The metric's `compute`, with its arguments and its two results."""

    def compute(
        self,
        *,
        predictions: Sequence[Sequence[str]],
        references: Sequence[str],
        k: Sequence[int] = (1, 10, 100),
        num_workers: int | None = None,
        timeout: float = 0,
    ) -> tuple[dict[str, float], dict[int, list[tuple[int, dict[str, Any]]]]]:
        problems = zip(predictions, references, strict=True)
        programs = [f"{draw}\n{tests}" for draws, tests in problems for draw in draws]
        stream = iter(run_programs(programs, timeout=max(timeout, _LEAST_SECONDS)))
        failures = [list(itertools.islice(stream, len(draws))) for draws in predictions]
        passes = {
            f"pass@{size}": statistics.fmean(_pass_at(size, draws) for draws in failures)
            for size in k
            if all(size <= len(draws) for draws in failures)
        }
        details = {
            problem: [(n, _detail(problem, n, failure)) for n, failure in enumerate(draws)]
            for problem, draws in enumerate(failures)
        }
        return passes, details


def _pass_at(size: int, failures: Sequence[object]) -> float:
    failed = sum(failure is not None for failure in failures)
    return 1 - math.comb(failed, size) / math.comb(len(failures), size)


def _detail(problem: int, draw: int, failure: object) -> dict[str, Any]:
    result = "passed" if failure is None else f"failed: {failure}"
    return {"task_id": problem, "completion_id": draw, "passed": failure is None, "result": result}


def load(path: str, *args: Any, **kwargs: Any) -> CodeEval:
    if path != "code_eval":
        raise TaskError(
            f"a file that loads code_eval cannot also load {path}; move that to another"
        )
    if RUN_CODE.unavailable and (reason := RUN_CODE.unavailable()):
        raise NotPermittedError(reason)
    return CodeEval()
