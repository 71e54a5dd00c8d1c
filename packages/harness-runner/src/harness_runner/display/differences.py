"""What `harness compare` prints."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness_runner.comparison.changes import Change, Flip
from harness_runner.comparison.excerpts import flip_lines, interval_text, shown_flips
from harness_runner.comparison.runs import Compared, agreement
from harness_runner.display.blocks import Block, Heading, Lines, Quoted, Table
from harness_runner.results.frames import score_rows
from harness_runner.results.runs import RunResults
from harness_runner.results.words import number

FORMAT_VERSION = 1
Comparison = Mapping[str, Compared]


def letter(index: int) -> str:
    return chr(ord("A") + index) if index < 26 else f"R{index + 1}"


def comparison_blocks(
    runs: Sequence[RunResults], comparisons: Sequence[Comparison]
) -> Iterator[Block]:
    yield Lines([f"{letter(i)}: {run.label} ({run.files[0]})" for i, run in enumerate(runs)])
    for index, comparison in enumerate(comparisons, 1):
        other, found = letter(index), comparison.values()
        yield Heading(f"{other} against A")
        for one in found:
            slices = [
                (part.label, change) for part, change in one.slices if change.gated_by_default
            ]
            yield _table(f"{one.name} by {one.slice_title}", slices, other)
        names = {one.name: f"{one.name} (group)" if one.is_group else one.name for one in found}
        rows = [(names[one.name], change) for one in found for change in one.changes.values()]
        yield _table("Task", rows, other)
        yield Lines([f"{one.name}: {note}." for one in found for note in _notes(one)])
        yield from _flips([change for _, change in rows if change.gated_by_default], other)


def as_json(runs: Sequence[RunResults], comparisons: Sequence[Comparison]) -> str:
    whole = {
        "format_version": FORMAT_VERSION,
        "runs": [_run_entry(run) for run in runs],
        "comparisons": [
            {"before": 0, "after": index, "results": {n: _entry(c) for n, c in found.items()}}
            for index, found in enumerate(comparisons, 1)
        ],
    }
    return json.dumps(whole)


def _table(title: str, rows: Sequence[tuple[str, Change]], other: str) -> Table:
    headers = [title, "Metric", "Documents", "A", other, "Difference"]
    headers += ["95% interval", "p", "Worse", "Better"]
    cells = [[name, change.label, *_figures(change)] for name, change in rows]
    return Table(headers, cells, ["left"] * 2 + ["right"] * (len(headers) - 2))


def _flips(changes: Sequence[Change], other: str) -> Iterator[Block]:
    """A few each way, from the score that moved most in that way."""
    for way in ("worse", "better"):
        if moved := [change for change in changes if getattr(change, way)]:
            change = max(moved, key=lambda change: len(getattr(change, way)))
            shown = shown_flips(getattr(change, way))
            lines = [line for flip in shown for line in flip_lines(flip, change, "A", other)]
            yield Lines([f"{way.title()} in {other} by {change.label}, for example:"])
            yield Quoted(lines)


def _notes(one: Compared) -> list[str]:
    return [*one.notes, agreement(one.pairs)] if one.pairs else [*one.notes]


def _figures(change: Change) -> list[str]:
    p_value = _two_sided(change)
    counted = change.is_right_or_wrong or change.worse or change.better
    return [
        str(change.documents),
        number(change.before),
        number(change.after),
        f"{change.difference:+.4f}",
        interval_text(change),
        "n/a" if p_value is None else f"{p_value:.2g}",
        *(str(len(flips)) if counted else "" for flips in (change.worse, change.better)),
    ]


def _two_sided(change: Change) -> float | None:
    return None if change.p_value is None else min(2 * change.p_value, 1.0)


def _run_entry(run: RunResults) -> dict[str, Any]:
    scores = [
        {key: _finite(value) if isinstance(value, float) else value for key, value in row.items()}
        for row in score_rows(run.tasks, run.groups)
    ]
    head = {"model": run.model.name, "file": str(run.files[0])}
    return head | {"label": run.label, "step": run.step, "scores": scores}


def _entry(one: Compared) -> dict[str, Any]:
    return {
        "kind": "group" if one.is_group else "task",
        "scores": [
            _record(c) | ({} if one.is_group else _flipped(c)) for c in one.changes.values()
        ],
        "breakdown": [{"slice": part.label} | _record(change) for part, change in one.slices],
        "notes": _notes(one),
    }


def _record(change: Change) -> dict[str, Any]:
    return {
        "metric": change.metric,
        "filter": change.filter,
        "higher_is_better": change.higher_is_better,
        "documents": change.documents,
        "before": _finite(change.before),
        "after": _finite(change.after),
        "difference": _finite(change.difference),
        "interval": [*map(_finite, change.interval() or ())] or None,
        "test": change.test and change.test.name,
        "p_value": _two_sided(change),
        "worse": len(change.worse),
        "better": len(change.better),
    }


def _flipped(change: Change) -> dict[str, list[int]]:
    def ids(flips: Sequence[Flip]) -> list[int]:
        return [flip.after.example.doc_id for flip in flips]

    return {"worse_documents": ids(change.worse), "better_documents": ids(change.better)}


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None
