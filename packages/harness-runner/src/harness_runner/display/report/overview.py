"""The report's tables and charts, as values for its template."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from harness_runner.comparison.changes import Change
from harness_runner.display.differences import Comparison, letter
from harness_runner.display.notes import harmful_cuts
from harness_runner.display.table import grid_axes
from harness_runner.results.intervals import interval_of
from harness_runner.results.outcome import ScoreKey, TaskResult, valued
from harness_runner.results.runs import RunResults
from harness_runner.results.words import label
from harness_tasks import KINDS, Breakdown, GroupScore, Score, Slice

Owner = TaskResult | GroupScore


@attrs.frozen
class Value:
    value: float
    interval: tuple[float, float] | None
    scored: int


@attrs.frozen
class Row:
    """One score, or one slice's score, in every run."""

    label: str
    values: Sequence[Value | None]
    changes: Sequence[Change | None] = ()
    majority: float | None = None
    shows: Mapping[str, str] = attrs.field(factory=dict)
    """The filters that list its samples."""
    cell: tuple[str, str] | None = None


@attrs.frozen
class Section:
    """One task's or group's rows in the table of scores."""

    name: str
    is_group: bool
    about: str
    rows: Sequence[Row]
    is_inner: bool
    """A group's score stands for it."""


@attrs.frozen
class Plot:
    label: str
    rows: Sequence[Row]
    top: float
    """The value at the right end of the axis."""


@attrs.frozen
class Chart:
    title: str
    pass_mark: float | None
    plots: Sequence[Plot]
    """One for each score, the most informative first."""
    axes: tuple[list[str], list[str]] | None = None
    """A grid's rows and columns."""


@attrs.frozen
class Cause:
    """What may explain one task's low score in one run."""

    run: int
    task: TaskResult
    what: str
    found: int
    total: int
    shows: Mapping[str, str]


def sections(runs: Sequence[RunResults], comparisons: Sequence[Comparison]) -> list[Section]:
    found, outermost = [], {owner.name for run in runs for owner in run.outermost}
    for name in _each_once([*(run.groups for run in runs), *(run.tasks for run in runs)]):
        owners = [run.groups.get(name) or run.tasks.get(name) for run in runs]
        rows = [
            Row(
                label(*key),
                [_value(owner.scores if owner else (), key) for owner in owners],
                [c[name].changes.get(key) if name in c else None for c in comparisons],
            )
            for key in _keys(owners)
        ]
        is_group = any(name in run.groups for run in runs)
        about = " / ".join(dict.fromkeys(_about(owner) for owner in owners if owner))
        if rows or not is_group:
            found.append(Section(name, is_group, about, rows, bool(rows) and name not in outermost))
    return found


def charts(runs: Sequence[RunResults]) -> list[Chart]:
    """A task by its breakdown, and a group that no other holds by its tasks."""
    found: list[Chart] = []
    for name in _each_once(run.tasks for run in runs):
        tasks = [run.tasks.get(name) for run in runs]
        breakdowns = [task.breakdown if task else None for task in tasks]
        found += _chart(name, most_informative_first(tasks), breakdowns, is_group=False)
    inner = {
        m for run in runs for group in run.groups.values() if group.scores for m in group.members
    }
    for name in _each_once(run.groups for run in runs):
        if name not in inner:
            keys = most_informative_first([run.groups.get(name) for run in runs])
            found += _chart(name, keys, [_by_task(run, name) for run in runs], is_group=True)
    return found


def causes(runs: Sequence[RunResults]) -> list[Cause]:
    return [
        Cause(index, task, what, found, total, {"task": name, "run": letter(index), **shows})
        for name in _each_once(run.tasks for run in runs)
        for index, run in enumerate(runs)
        if (task := run.tasks.get(name))
        for what, found, total, shows in _causes_in(task)
        if found
    ]


def _causes_in(task: TaskResult) -> Iterator[tuple[str, int, int, dict[str, str]]]:
    counts, documents = task.counts, task.documents
    yield (
        "Prompt cut to the window (max_length)",
        counts.truncated,
        documents,
        {"show": "truncated"},
    )
    yield (
        f"Reply cut off by {reply_limit(task)}",
        counts.unfinished,
        counts.responses,
        {"show": "unfinished"},
    )
    yield "Reply cut at a stop string", harmful_cuts(task), counts.responses, {"show": "stopped"}
    yield "No response", counts.failed, documents, {"show": "failed"}
    yield "Reply empty", counts.empty, counts.responses, {"show": "empty"}
    for name, missed in counts.unextracted.items():
        metric = next((label(s.metric, name) for s in task.scores if s.filter == name), "")
        what = "No answer extracted" + ("" if name == "none" else f" by the filter {name}")
        yield what, missed, documents, {"show": "unextracted", "metric": metric}
    for name, count in counts.incidents.items():
        yield f"In scoring: {name.replace('_', ' ')}", count, documents, {"show": "wrong"}
    for score in task.scores:
        name = label(score.metric, score.filter)
        yield (
            f"Not scored by {name}",
            score.unscored,
            documents,
            {"show": "unscored", "metric": name},
        )


def reply_limit(task: TaskResult) -> str:
    limit = task.max_reply_tokens or (task.task_config.get("generation_kwargs") or {}).get(
        "max_gen_toks"
    )
    return f"max_gen_toks {limit}" if limit else "max_gen_toks"


def notes(runs: Sequence[RunResults], comparisons: Sequence[Comparison]) -> list[str]:
    own = [
        f"{task.name}: {note}" for run in runs for task in run.tasks.values() for note in task.notes
    ]
    return [*dict.fromkeys(own)] + [
        f"{one.name}, {letter(index)} against A: {note}."
        for index, comparison in enumerate(comparisons, 1)
        for one in comparison.values()
        for note in one.notes
    ]


def most_informative_first(owners: Sequence[Owner | None]) -> list[ScoreKey]:
    """Their scores, with those that are 0 in every run last."""
    moving = {key for o in owners if o for key, score in valued(o.scores).items() if score.value}
    extra = {(s.metric, s.filter) for o in owners if o for s in o.scores if not s.gated_by_default}
    return sorted(_keys(owners), key=lambda key: (key not in moving, key in extra))


def _chart(
    name: str, keys: Sequence[ScoreKey], breakdowns: Sequence[Breakdown | None], is_group: bool
) -> Iterator[Chart]:
    first = next(filter(None, breakdowns), None)
    if first is None or not keys:
        return
    by_run = [{part.value: part for part in b.slices} if b else {} for b in breakdowns]
    plots: list[Plot] = []
    for key in keys:
        rows = []
        for value in _each_once(by_run):
            parts = [slices.get(value) for slices in by_run]
            part = next(filter(None, parts))
            shows = {"task": value} if is_group else {"task": name, "slice": part.label}
            values = [_value(p.scores if p else (), key) for p in parts]
            rows.append(
                Row(
                    part.label,
                    values,
                    (),
                    part.majority,
                    shows | {"metric": label(*key)},
                    part.cell,
                )
            )
        drawn = [v.value for row in rows for v in row.values if v and math.isfinite(v.value)]
        if drawn or not plots:  # Older files' slices lack some scores.
            plots.append(Plot(label(*key), rows, max([1.0, *drawn])))
    widest = max(filter(None, breakdowns), key=lambda one: len(one.slices))
    yield Chart(
        f"{name} by {first.heading}",
        first.pass_mark,
        plots,
        grid_axes(widest) if first.across else None,
    )


def _by_task(run: RunResults, group: str) -> Breakdown | None:
    if group not in run.groups:
        return None
    tasks = [run.tasks[name] for name in run.groups[group].tasks if name in run.tasks]
    slices = (Slice(t.name, t.alias or t.name, t.documents, _majority(t), t.scores) for t in tasks)
    return Breakdown("task", None, tuple(slices), column="task")


def _majority(task: TaskResult) -> float | None:
    if KINDS[task.task_config["output_type"]].asks_target:
        return None
    if task.documents < task.total_documents:
        return None
    targets = Counter(str(sample.example.target) for sample in task.samples)
    return max(targets.values()) / targets.total() if targets else None


def _value(scores: Sequence[Score], key: ScoreKey) -> Value | None:
    score = valued(scores).get(key)
    if score is None or score.value is None:
        return None
    return Value(score.value, interval_of(score), score.scored)


def _about(owner: Owner) -> str:
    if isinstance(owner, GroupScore):
        partial = f", without {len(owner.missing)} of them" if owner.missing else ""
        return f"group of {len(owner.tasks)} tasks{partial}"
    if owner.status != "complete":
        return f"{owner.status}: {owner.reason}"
    judge = f", judged by {owner.judge.name}" if owner.judge else ""
    early = ", stopped early" if owner.stopped_early else ""
    of_all = f" of {owner.total_documents:,}" if owner.documents < owner.total_documents else ""
    return f"{owner.documents:,}{of_all} documents, {owner.num_fewshot}-shot{early}{judge}"


def _keys(owners: Sequence[Owner | None]) -> list[ScoreKey]:
    return [*dict.fromkeys((s.metric, s.filter) for owner in owners if owner for s in owner.scores)]


def _each_once(collections: Iterable[Iterable[str]]) -> list[str]:
    return [*dict.fromkeys(name for names in collections for name in names)]
