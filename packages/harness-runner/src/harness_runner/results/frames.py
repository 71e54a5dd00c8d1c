"""Scores and samples as rows, and rows as data frames."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness_models import Reply
from harness_runner.results.intervals import interval_of
from harness_runner.results.outcome import TaskResult
from harness_tasks import GroupScore

SCORE_COLUMNS = (
    "task",
    "metric",
    "filter",
    "value",
    "stderr",
    "low",
    "high",
    "documents",
    "partial",
)
_ROWS_SHOWN = 60


def score_rows(
    tasks: Mapping[str, TaskResult], groups: Mapping[str, GroupScore]
) -> Iterator[dict[str, Any]]:
    """`partial` marks a score that is not over all the documents of its task or group."""
    owners: list[TaskResult | GroupScore] = [*tasks.values(), *groups.values()]
    for owner in owners:
        members = [tasks.get(n) for n in owner.tasks] if isinstance(owner, GroupScore) else [owner]
        is_partial = not all(t and t.scores and t.documents == t.total_documents for t in members)
        for score in owner.scores:
            figures = (score.value, score.stderr, *(interval_of(score) or (None, None)))
            row = (owner.name, score.metric, score.filter, *figures, score.scored, is_partial)
            yield dict(zip(SCORE_COLUMNS, row, strict=True))


def sample_rows(task: TaskResult) -> Iterator[dict[str, Any]]:
    """One for each document and filter, in columns that hold text or a number."""
    for sample in task.samples:
        example, first = sample.example, [repeats[0] for repeats in sample.responses]
        replies = [one.text if isinstance(one, Reply) else str(one.logprob) for one in first]
        row = {"task": task.name, "doc_id": example.doc_id, "prompt": example.prompt}
        row |= {"reply": "\n".join(replies), "target": str(example.target)}
        for scored in sample.scored:
            metrics = scored.metrics.items()
            numbers = {name: float(v) for name, v in metrics if isinstance(v, int | float)}
            notes = {f"{name}_note": note for name, note in scored.notes.items()}
            own = row | {"filter": scored.filter}
            yield own | numbers | notes | own
        if not sample.scored:
            yield row


def frame(rows: Sequence[Mapping[str, Any]], columns_if_empty: Sequence[str]) -> Any:
    import pandas

    return pandas.DataFrame(rows) if rows else pandas.DataFrame(columns=columns_if_empty)


def as_html(table: Any) -> str:
    return str(table.to_html(index=False, float_format="{:.4f}".format, max_rows=_ROWS_SHOWN))
