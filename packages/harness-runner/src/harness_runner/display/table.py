"""Results as text: the table of scores, and what a reader must know to trust them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from harness_runner.display.blocks import Block, Lines, Table, rendered
from harness_runner.display.notes import notes_on
from harness_runner.results.intervals import interval_of
from harness_runner.results.outcome import TaskResult
from harness_runner.results.runs import RunResults
from harness_runner.results.verdicts import OPENINGS, gravest
from harness_runner.results.words import label, listed, number, with_error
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
        return rendered([_scores(run, [*run.groups.values()])])
    return rendered(run_blocks(run, fold=fold))


def run_blocks(run: RunResults, *, fold: bool) -> list[Block]:
    cards = [group for group in run.groups.values() if group.main_metrics]
    owners: list[TaskResult | GroupScore] = [*run.tasks.values(), *run.groups.values()]
    if fold:
        on_cards = {name for card in cards for name in card.members}
        owners = [owner for owner in run.outermost if owner.name not in on_cards]
    tasks = [owner for owner in owners if isinstance(owner, TaskResult) and owner.scores]
    return [
        Lines([headline(run)], gravest(run.broken_gates) if run.status == "complete" else "error"),
        *(table for task in tasks if task.breakdown for table in _breakdown(task, task.breakdown)),
        _scores(run, owners),
        Lines([*notes_on(run, {owner.name for owner in owners})]),
        *(_card(run, card) for card in cards),
    ]


def headline(run: RunResults) -> str:
    """One line on all of a run's gates, if it has any."""
    verdicts, outcome = run.verdicts, gravest(run.broken_gates)
    if not verdicts:
        return ""
    if outcome == "pass" and not run.passed:
        return "Error: the run is incomplete."
    names = [name for name, verdict in verdicts.items() if verdict.outcome == outcome]
    share = f"{len(names)} of {len(verdicts)} {'gate' if len(verdicts) == 1 else 'gates'}"
    return f"{OPENINGS[outcome]}: {share}" + ("." if run.passed else f" ({listed(names)}).")


def _card(run: RunResults, card: GroupScore) -> Table:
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
    return Table(headers[:width], [row[:width] for row in rows], align[:width])


def _size(tasks: Sequence[TaskResult]) -> str:
    documents, total = sum(t.documents for t in tasks), sum(t.total_documents for t in tasks)
    return f"{documents} of {total}" if documents < total else str(documents)


def _scores(run: RunResults, owners: Sequence[TaskResult | GroupScore]) -> Table:
    rows = []
    for task in (owner for owner in owners if isinstance(owner, TaskResult)):
        rows += _rows(_title(task), task.version, task.num_fewshot, [task], task.scores)
    for group in (owner for owner in owners if isinstance(owner, GroupScore)):
        members = [run.tasks[n] for n in group.tasks if n in run.tasks and run.tasks[n].scores]
        shots = {member.num_fewshot for member in members}
        name = f"{_title(group)} ({'partial ' if group.missing else ''}group)"
        rows += _rows(
            name, group.version, shots.pop() if len(shots) == 1 else "", members, group.scores
        )
    needless = {"Filter": "none", _INTERVAL: ""}  # Where every row has this.
    shown = [i for i, h in enumerate(_HEADERS) if any(row[i] != needless.get(h) for row in rows)]
    align = ["left" if _HEADERS[i] in _LEFT_ALIGNED else "right" for i in shown]
    return Table([_HEADERS[i] for i in shown], [[row[i] for i in shown] for row in rows], align)


def _title(owner: TaskResult | GroupScore) -> str:
    """An alias never hides the name, which rules and notes go by."""
    return owner.name if owner.alias in (None, owner.name) else f"{owner.alias}: {owner.name}"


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


def _grid(task: TaskResult, breakdown: Breakdown, place: int) -> Table:
    """One score, by both columns."""
    cells = {part.cell: part.scores[place] for part in breakdown.slices if part.cell}
    rows, columns = grid_axes(breakdown)
    table = [[row, *(with_error(cells.get((row, column))) for column in columns)] for row in rows]
    score = breakdown.slices[0].scores[place]
    title = f"{task.name} by {breakdown.heading}: {label(score.metric, score.filter)}"
    return Table([title, *columns], table, ["left"] + ["right"] * len(columns))


def grid_axes(breakdown: Breakdown) -> tuple[list[str], list[str]]:
    cells = [part.cell for part in breakdown.slices if part.cell]
    return [*dict.fromkeys(row for row, _ in cells)], sorted(
        {c for _, c in cells}, key=natural_order
    )


def _breakdown(task: TaskResult, breakdown: Breakdown) -> list[Table]:
    scores = breakdown.slices[0].scores
    places = [place for place, score in enumerate(scores) if score.gated_by_default]
    if breakdown.across:
        return [_grid(task, breakdown, place) for place in places]
    keys = [(scores[place].metric, scores[place].filter) for place in places]
    labels = [label(*key) for key in keys]
    rows = []
    for part in breakdown.slices:
        name = part.label if part.label == part.value else f"{part.value:>2} {part.label}"
        values = [number(part.scores[place].value) for place in places]
        rows.append([name, str(part.documents), number(part.majority), *values])
    headers = [f"{task.name} by {breakdown.title}", "Documents", "Majority", *labels]
    if (mark := breakdown.pass_mark) is not None:
        columns = [[_reaches(p, p.scores[i], mark) for p in breakdown.slices] for i in places]
        reached = [f"{column.count(True)} of {len(column)}" for column in columns]
        rows.append([f"Reaching {mark * 100:g}%", "", "", *reached])
        if any(None in column for column in columns):
            rows.append(["Too few to tell", "", "", *(str(c.count(None)) for c in columns)])
    return [Table(headers, rows, ["left"] + ["right"] * (len(headers) - 1))]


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
