"""What `harness compare` prints."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from harness_config import printable
from harness_runner.comparison.changes import Change, Flip
from harness_runner.comparison.excerpts import flip_lines, interval_text, shown_flips
from harness_runner.comparison.runs import Compared, agreement
from harness_runner.display.table import as_markdown_text, markdown
from harness_runner.results.frames import score_rows
from harness_runner.results.outcome import TARGET_BPB
from harness_runner.results.runs import RunResults
from harness_runner.results.words import number

FORMAT_VERSION = 1
Comparison = Mapping[str, Compared]


def letter(index: int) -> str:
    return chr(ord("A") + index) if index < 26 else f"R{index + 1}"


def as_text(runs: Sequence[RunResults], comparisons: Sequence[Comparison], markup: bool) -> str:
    """With `markup`, nothing from the data can act as Markdown or HTML."""
    page = _Page(markup)
    blocks = [page.bullets([f"{letter(i)}: {r.label} ({r.files[0]})" for i, r in enumerate(runs)])]
    for index, comparison in enumerate(comparisons, 1):
        blocks += page.blocks(comparison, letter(index))
    return "\n\n".join(filter(None, blocks))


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


@attrs.frozen
class _Page:
    markup: bool

    def blocks(self, comparison: Comparison, other: str) -> Iterator[str]:
        yield f"## {other} against A" if self.markup else f"{other} against A"
        for one in comparison.values():
            if one.slices:
                yield self.table(f"{one.name} by {one.slice_title}", one.slices, other)
        rows = [
            (f"{one.name} (group)" if one.is_group else one.name, change)
            for one in comparison.values()
            for change in one.changes.values()
        ]
        yield self.table("Task", rows, other) if rows else ""
        yield self.bullets(
            [f"{one.name}: {note}." for one in comparison.values() for note in _notes(one)]
        )
        yield from self.flips(comparison, other)

    def table(self, title: str, rows: Sequence[tuple[str, Change]], other: str) -> str:
        headers = [self.text(title), "Metric", "Documents", "A", other, "Difference"]
        headers += ["95% interval", "p", "Worse", "Better"]
        cells = [[self.text(name), self.text(c.label), *_figures(c)] for name, c in rows]
        return markdown(headers, cells, ["left"] * 2 + ["right"] * (len(headers) - 2))

    def flips(self, comparison: Comparison, other: str) -> Iterator[str]:
        """A few each way, from the score that moved most in that way."""
        changes = [c for one in comparison.values() for c in one.changes.values()]
        changes = [change for change in changes if change.metric != TARGET_BPB]  # All move on it.
        for way in ("worse", "better"):
            if moved := [change for change in changes if getattr(change, way)]:
                change = max(moved, key=lambda change: len(getattr(change, way)))
                shown = shown_flips(getattr(change, way))
                lines = itertools.chain(*(flip_lines(f, change, "A", other) for f in shown))
                yield self.text(f"{way.title()} in {other} by {change.label}, for example:")
                # Four spaces make a code block, which nothing inside can close.
                yield "\n".join(f"    {printable(line)}" for line in lines)

    def bullets(self, lines: Sequence[str]) -> str:
        bullet = "- " if self.markup else ""
        return "\n".join(bullet + self.text(line) for line in lines)

    def text(self, text: str) -> str:
        return as_markdown_text(text) if self.markup else printable(text)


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
        "breakdown": [{"slice": name} | _record(change) for name, change in one.slices],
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
