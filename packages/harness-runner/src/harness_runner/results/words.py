"""How tables, gates and reports spell the same things."""

from collections.abc import Sequence

from harness_tasks import Score


def label(metric: str, filter: str) -> str:
    return metric if filter == "none" else f"{metric},{filter}"


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"


def with_error(score: Score | None) -> str:
    if score is None or score.value is None:
        return "n/a"
    return f"{score.value:.3f}" + ("" if score.stderr is None else f" ± {score.stderr:.3f}")


def documents(count: int) -> str:
    return "1 document" if count == 1 else f"{count:,} documents"


def some_of(missing: Sequence[str], tasks: Sequence[str]) -> str:
    return f"{len(missing)} of its {len(tasks)} tasks ({listed(missing)})"


def listed(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= 3 else [*names[:3], "..."])
