"""Results as text: the table of scores, and what a reader must know to trust them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tabulate import tabulate

from harness_config import printable
from harness_runner.display.notes import notes_on
from harness_runner.results.intervals import interval_of
from harness_runner.results.outcome import TaskResult
from harness_runner.results.runs import RunResults
from harness_runner.results.words import OPENINGS, label, listed, number, with_error
from harness_runner.storage.results_file import from_mapping
from harness_tasks import Breakdown, GroupScore, Score, Slice, natural_order

_INTERVAL = "95% interval"
_HEADERS = (
    "Task",
    "Version",
    "Shots",
    "Documents",
    "Filter",
    "Metric",
    "Value",
    "Stderr",
    _INTERVAL,
)
_MARKDOWN_SIGNS = str.maketrans({sign: f"\\{sign}" for sign in "\\`*[]<>&@#!~$"})
_LEFT_ALIGNED = ("Task", "Filter", "Metric")


def make_table(
    run: RunResults | Mapping[str, Any],
    column: Literal["results", "groups"] = "results",
    *,
    fold: bool = False,
) -> str:
    """Markdown tables, which also read well in a terminal. With `fold`, a group hides its tasks.

    Takes what `evaluate` or `simple_evaluate` returns, or a parsed results file.
    """
    run = run if isinstance(run, RunResults) else from_mapping(run)
    if column == "groups":
        return _scores(run, [*run.groups.values()])
    cards = [group for group in run.groups.values() if group.main_metrics]
    owners: list[TaskResult | GroupScore] = [*run.tasks.values(), *run.groups.values()]
    if fold:
        on_cards = {name for card in cards for name in card.members}
        owners = [owner for owner in run.outermost if owner.name not in on_cards]
    tasks = [owner for owner in owners if isinstance(owner, TaskResult) and owner.scores]
    breakdowns = [_breakdown(task, task.breakdown) for task in tasks if task.breakdown]
    notes = "\n".join(map(printable, notes_on(run, {owner.name for owner in owners})))
    blocks = [headline(run), *breakdowns, _scores(run, owners), notes]
    return "\n\n".join(filter(None, [*blocks, *(_card(run, card) for card in cards)]))


def headline(run: RunResults) -> str:
    """One line on all of a run's gates, if it has any."""
    verdicts, gates = (
        run.verdicts,
        f"{len(run.verdicts)} {'gate' if len(run.verdicts) == 1 else 'gates'}",
    )
    if not verdicts:
        return ""
    for outcome, opening in OPENINGS.items():
        if names := [name for name, verdict in verdicts.items() if verdict.outcome == outcome]:
            return f"{opening}: {len(names)} of {gates} ({listed(names)})."
    return f"Passed: {len(verdicts)} of {gates}." if run.passed else "Error: the run is incomplete."


def _card(run: RunResults, card: GroupScore) -> str:
    """One row for each benchmark, with what its reader must know."""
    rows = []
    for name, wanted in card.main_metrics.items():
        owner, group = run.groups.get(name) or run.tasks.get(name), run.groups.get(name)
        tasks = [run.tasks[n] for n in (group.tasks if group else [name]) if n in run.tasks]
        scores = owner.scores if owner else ()
        score = next((s for s in scores if wanted in (s.metric, f"{s.metric},{s.filter}")), None)
        if score is None:
            why = next((task.status for task in tasks if task.status != "complete"), "not scored")
            rows.append([name, "", "", wanted, "", "", why])
            continue
        cut = sum(task.counts.unfinished for task in tasks)
        remarks = ["partial"] if group and group.missing else []
        remarks += [f"{cut} of {sum(t.counts.responses for t in tasks)} cut off"] if cut else []
        shots = "/".join(dict.fromkeys(str(task.num_fewshot) for task in tasks if task.scores))
        figures = [number(score.value), number(score.stderr)]
        rows.append([name, shots, _size(tasks), score.metric, *figures, ", ".join(remarks)])
    headers = [card.name, "Shots", "Documents", "Metric", "Value", "Stderr", "Note"]
    align = ["left", "right", "right", "left", "right", "right", "left"]
    width = len(headers) - (not any(row[-1] for row in rows))
    return markdown(headers[:width], [row[:width] for row in rows], align[:width])


def _size(tasks: Sequence[TaskResult]) -> str:
    documents, total = sum(t.documents for t in tasks), sum(t.total_documents for t in tasks)
    return f"{documents} of {total}" if documents < total else str(documents)


def _scores(run: RunResults, owners: Sequence[TaskResult | GroupScore]) -> str:
    rows = []
    for task in (owner for owner in owners if isinstance(owner, TaskResult)):
        rows += _rows(task.name, task.version, task.num_fewshot, [task], task.scores)
    for group in (owner for owner in owners if isinstance(owner, GroupScore)):
        members = [run.tasks[name] for name in group.tasks if name not in group.missing]
        shots = {member.num_fewshot for member in members}
        name = f"{group.name} ({'partial ' if group.missing else ''}group)"
        rows += _rows(
            name, group.version, shots.pop() if len(shots) == 1 else "", members, group.scores
        )
    if not rows:
        return ""
    needless = {"Filter": "none", _INTERVAL: ""}  # Where every row has this.
    shown = [i for i, h in enumerate(_HEADERS) if any(row[i] != needless.get(h) for row in rows)]
    align = ["left" if _HEADERS[i] in _LEFT_ALIGNED else "right" for i in shown]
    return markdown([_HEADERS[i] for i in shown], [[row[i] for i in shown] for row in rows], align)


def _rows(
    name: str,
    version: str | None,
    shots: object,
    tasks: Sequence[TaskResult],
    scores: Sequence[Score],
) -> list[list[str]]:
    documents = sum(task.documents for task in tasks)
    head = [name, version or "", str(shots), _size(tasks)]
    rows: list[list[str]] = []
    for score in scores:
        unscored = f" ({score.scored} of {documents} scored)" if score.scored < documents else ""
        values = [
            score.filter,
            score.metric + unscored,
            number(score.value),
            number(score.stderr),
            " to ".join(map(number, score.interval or ())),
        ]
        rows.append(([""] * len(head) if rows else head) + values)
    return rows


def _grid(task: TaskResult, breakdown: Breakdown, place: int) -> str:
    """One score, by both columns."""
    cells = {part.cell: part.scores[place] for part in breakdown.slices if part.cell}
    rows, columns = grid_axes(breakdown)
    table = [[row, *(with_error(cells.get((row, column))) for column in columns)] for row in rows]
    score = breakdown.slices[0].scores[place]
    title = f"{task.name} by {breakdown.heading}: {label(score.metric, score.filter)}"
    return markdown([title, *columns], table, ["left"] + ["right"] * len(columns))


def grid_axes(breakdown: Breakdown) -> tuple[list[str], list[str]]:
    cells = [part.cell for part in breakdown.slices if part.cell]
    return [*dict.fromkeys(row for row, _ in cells)], sorted(
        {c for _, c in cells}, key=natural_order
    )


def _breakdown(task: TaskResult, breakdown: Breakdown) -> str:
    if breakdown.across:
        return "\n\n".join(
            _grid(task, breakdown, i) for i in range(len(breakdown.slices[0].scores))
        )
    keys = [(score.metric, score.filter) for score in breakdown.slices[0].scores]
    labels = [label(*key) for key in keys]
    rows = []
    for part in breakdown.slices:
        name = part.label if part.label == part.value else f"{part.value:>2} {part.label}"
        values = [number(score.value) for score in part.scores]
        rows.append([name, str(part.documents), number(part.majority), *values])
    headers = [f"{task.name} by {breakdown.title}", "Documents", "Majority", *labels]
    if (mark := breakdown.pass_mark) is not None:
        columns = [
            [_reaches(p, p.scores[i], mark) for p in breakdown.slices] for i in range(len(keys))
        ]
        reached = [f"{column.count(True)} of {len(column)}" for column in columns]
        rows.append([f"Reaching {mark * 100:g}%", "", "", *reached])
        if any(None in column for column in columns):
            rows.append(["Too few to tell", "", "", *(str(c.count(None)) for c in columns)])
    return markdown(headers, rows, ["left"] + ["right"] * (len(headers) - 1))


def _reaches(part: Slice, score: Score, mark: float) -> bool | None:
    """None where the slice was sampled, and its interval lies on both sides of the mark."""
    if score.value is None:
        return False
    is_whole = part.documents == part.total_documents
    limits = (score.value, score.value) if is_whole else interval_of(score)
    if limits is None:
        return None
    low, high = (end <= mark if score.higher_is_better is False else end >= mark for end in limits)
    return low if low == high else None


def as_markdown_text(text: str) -> str:
    """Nothing in it can then act as Markdown or HTML."""
    return printable(text.translate(_MARKDOWN_SIGNS))


def markdown(headers: Sequence[str], rows: Sequence[Sequence[str]], align: Sequence[str]) -> str:
    def cells(row: Sequence[str]) -> list[str]:
        return [printable(cell).replace("|", "\\|") for cell in row]

    table = [cells(row) for row in rows]
    return tabulate(
        table,
        cells(headers),
        "pipe",
        colalign=align,
        disable_numparse=True,
        preserve_whitespace=True,
    )
