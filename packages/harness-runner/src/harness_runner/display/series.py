"""Many runs in one table: as text, Markdown or CSV."""

import csv
import io
from collections.abc import Iterator
from typing import Any

import attrs

from harness_config import printable
from harness_runner.display.blocks import Block, Lines, Table
from harness_runner.display.notes import cost_line, note_on_partial_data, notes_on_tasks
from harness_runner.results.costs import Cost
from harness_runner.results.outcome import TaskResult, valued
from harness_runner.results.runs import RunResults, Runs
from harness_runner.results.steps import training_of
from harness_runner.results.verdicts import OPENINGS, gravest
from harness_runner.results.words import label, listed, with_error
from harness_tasks import GroupScore, Score

SeriesKey = tuple[str, str, str]
"""A task or group, a metric and a filter."""
_MOST_COLUMNS = 6


def curves(runs: Runs, *, fold: bool = True) -> dict[SeriesKey, list[Score | None]]:
    """Each score in every run. A group that lacks a task has none."""
    by_run: list[dict[SeriesKey, Score]] = []
    for run in runs:
        every: list[TaskResult | GroupScore] = [*run.tasks.values(), *run.groups.values()]
        owners = run.outermost if fold else every
        whole = [owner for owner in owners if not getattr(owner, "missing", ())]
        by_run.append({(o.name, *key): s for o in whole for key, s in valued(o.scores).items()})
    keys = dict.fromkeys(key for scores in by_run for key in scores)
    return {key: [scores.get(key) for scores in by_run] for key in keys}


def labels_of(runs: Runs) -> list[str]:
    """Runs with one label are told apart by their trainings, their steps or their folders."""
    labels = [run.label for run in runs]
    if len(set(labels)) == len(labels):
        return labels
    trainings = [training_of(run.config) for run in runs]
    steps = [f"step {run.step}" for run in runs]
    folders = [run.files[0].parent if run.files else "not saved" for run in runs]
    for marks in (trainings, steps, folders):
        marked = [f"{name} ({mark})" for name, mark in zip(labels, marks, strict=True)]
        if len(set(marked)) == len(marked):
            break
    return marked


def series_blocks(runs: Runs, *, fold: bool = True) -> list[Block]:
    """A row for each run, or for each score where that is narrower."""
    found = curves(runs, fold=fold)
    columns = [
        [f"{name} {label(*key)}", *map(with_error, scores)]
        for (name, *key), scores in found.items()
    ]
    if any(run.verdicts for run in runs):
        columns.append(["Gates", *map(_verdict, runs)])
    table = [["Run", *labels_of(runs)], *columns]
    if len(columns) <= max(len(runs), _MOST_COLUMNS):
        table = [[*row] for row in zip(*table, strict=True)]
    scores = Table(table[0], table[1:], ["left"] + ["right"] * (len(table[0]) - 1))
    return [*([scores] if columns else []), Lines([*_notes(runs)])]


def series_csv(runs: Runs) -> str:
    """A row for each score of each run."""
    rows, file = runs.score_rows(), io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows([*rows[:1], *(map(_as_cell, row.values()) for row in rows)])
    return file.getvalue()


def _as_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts with one of these signs."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _verdict(run: RunResults) -> str:
    is_judged = run.broken_gates or (run.verdicts and run.passed)
    return OPENINGS[gravest(run.broken_gates)] if is_judged else ""


def _notes(runs: Runs) -> Iterator[str]:
    tasks = [task for run in runs for task in run.tasks.values()]
    if unfinished := [run.label for run in runs if run.status != "complete"]:
        yield f"Not complete: {listed(unfinished)}."
    named = (
        attrs.evolve(t, name=f"{t.name}[{run.label}]") for run in runs for t in run.tasks.values()
    )
    yield from notes_on_tasks([*named])
    asked: dict[str, set[object]] = {}
    for task in (task for task in tasks if task.scores and task.asked_by == "harness"):
        asked.setdefault(task.name, set()).add(
            (task.prompts_hash, *sorted(task.scoring_hashes.items()))
        )
    if unlike := [name for name, kinds in asked.items() if len(kinds) > 1]:
        yield f"{listed(unlike)}: the documents, prompts or scorers differ between these runs."
    yield from note_on_partial_data(tasks)
    for role in ("model", "judge"):
        cost = Cost.total(task.costs[role] for task in tasks if role in task.costs)
        if cost.money is not None or cost.milliseconds:
            yield cost_line(role.title(), cost)
    yield from dict.fromkeys(notice for run in runs for notice in run.notices)
