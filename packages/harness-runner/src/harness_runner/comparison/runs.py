"""Compares two whole runs."""

from collections.abc import Iterator, Mapping, Sequence

import attrs

from harness_models import Likelihood
from harness_runner.comparison.changes import (
    Aggregators,
    Change,
    Measure,
    group_change,
    is_aggregated_differently,
    measures_of,
    slice_changes,
    task_changes,
    unpaired_change,
)
from harness_runner.comparison.documents import SamplePair, match
from harness_runner.comparison.scorers import scoring_differences, unequal_values
from harness_runner.results.outcome import ScoreKey, TaskResult, valued
from harness_runner.results.runs import RunResults
from harness_runner.results.words import documents, label
from harness_tasks import Slice


@attrs.frozen(kw_only=True)
class Compared:
    """One task or group."""

    name: str
    is_group: bool = False
    changes: Mapping[ScoreKey, Change] = attrs.field(factory=dict)
    slice_title: str | None = None
    slices: Sequence[tuple[Slice, Change]] = ()
    pairs: Sequence[SamplePair] = ()
    measures: Sequence[Measure] = ()
    differences: Sequence[str] = ()
    """Where the runs asked other things, or scored them in another way."""
    remarks: Sequence[str] = ()
    """What else a reader must know of the figures, or why they are missing."""
    is_comparable: bool = False
    """The documents in `pairs` were asked and scored alike, whatever others there are."""

    @property
    def notes(self) -> list[str]:
        return [*self.differences, *self.remarks]


def compare(before: RunResults, after: RunResults, *, slices: bool = True) -> dict[str, Compared]:
    found = {
        name: Compared(name=name, remarks=["not scored in both runs"])
        for name in {**after.tasks, **before.tasks}
    }
    for name, task in after.tasks.items():
        if task.scores and name in before.tasks and before.tasks[name].scores:
            found[name] = compare_task(before.tasks[name], task, slices=slices)
    for name, group in after.groups.items():
        if name in before.groups and group.scores:
            found[name] = _group(name, before, after, found)
    return found


def agreement(pairs: Sequence[SamplePair]) -> str:
    """How alike the models' own outputs are, which equal scores do not tell."""
    differing, gap = 0, 0.0
    for before, after in pairs:
        differing += before.answers != after.answers
        for old, new in zip(before.responses, after.responses, strict=False):
            if isinstance(old[0], Likelihood) and isinstance(new[0], Likelihood):
                gap = max(gap, abs(old[0].logprob - new[0].logprob))
    if isinstance(pairs[0][1].responses[0][0], Likelihood):
        return f"log-likelihoods differ by at most {gap:.2g}"
    return f"the replies differ for {differing:,} of {documents(len(pairs))}"


def compare_task(
    before: TaskResult,
    after: TaskResult,
    aggregators: Aggregators | None = None,
    *,
    slices: bool = False,
) -> Compared:
    """Pair two scored results of one task. The gates, `compare` and the report all start here."""
    name, measures = after.name, measures_of(before, after, aggregators)
    if not (before.samples and after.samples):
        note = "no intervals, and the documents may differ: save both runs with log_samples"
        notes = [note, *scoring_differences(before, after)]
        return Compared(name=name, changes=task_changes(measures, ()), differences=notes)
    matching = match(before, after)
    if not matching.pairs:
        return Compared(
            name=name, differences=[*matching.mismatches, "no document is in both runs"]
        )
    changes = task_changes(measures, matching.pairs)
    by = (after.breakdown or before.breakdown) if slices else None
    scoring = [*_scoring_notes(before, after, matching.pairs, measures)]
    return Compared(
        name=name,
        changes=changes,
        slice_title=by.heading if by else None,
        slices=list(slice_changes(measures, matching.pairs, by)) if by else (),
        pairs=matching.pairs,
        measures=measures,
        differences=[*matching.mismatches, *scoring],
        remarks=[*_score_notes(before, after, changes)],
        is_comparable=not (matching.edits or scoring),
    )


def _scoring_notes(
    before: TaskResult, after: TaskResult, pairs: Sequence[SamplePair], measures: Sequence[Measure]
) -> Iterator[str]:
    """Runs no task's code, so across releases only the saved values can show a change."""
    yield from scoring_differences(before, after)
    is_one_release = before.scorer_version and before.scorer_version == after.scorer_version
    if not (is_one_release or before.judge):  # A judge may grade one reply in two ways.
        yield from unequal_values(before, after, pairs)
    for measure in measures:
        if is_aggregated_differently(measure, before, after):
            name = label(measure.new.metric, measure.new.filter)
            yield f"{name} was aggregated differently; `harness rescore` updates the older run"


def _score_notes(
    before: TaskResult, after: TaskResult, changes: Mapping[ScoreKey, Change]
) -> Iterator[str]:
    for metric, filter in sorted(valued(before.scores).keys() ^ valued(after.scores).keys()):
        suffix = "" if filter == "none" else f" with the filter {filter}"
        yield f"only one run has {metric}{suffix}"
    for change in changes.values():
        if change.higher_is_better is None:
            yield f"{change.label} lacks higher_is_better, so a fall is counted as worse"
        if change.test is None:
            yield f"{change.label} has no interval: it cannot be resampled from these documents"
        elif change.documents < max(before.documents, after.documents):
            yield f"{change.label} is taken over the {documents(change.documents)} scored in both"


def _group(
    name: str, before: RunResults, after: RunResults, tasks: Mapping[str, Compared]
) -> Compared:
    old, new = before.groups[name], after.groups[name]
    if old.missing or new.missing or set(old.tasks) != set(new.tasks):
        return Compared(name=name, is_group=True, remarks=["its tasks differ, or are partial"])
    is_comparable = all(tasks[task].is_comparable for task in new.tasks)
    changes, notes, earlier = {}, [], valued(old.scores)
    for key, score in valued(new.scores).items():
        parts = [tasks[task].changes[key] for task in new.tasks if key in tasks[task].changes]
        if key not in earlier or len(parts) < len(new.tasks):
            continue
        changes[key] = unpaired_change(earlier[key], score)
        ways = {group.weight_by_size.get(",".join(key)) for group in (old, new)} - {None}
        equal_sizes = len({part.documents for part in parts}) == 1
        if len(ways) > 1 or not (ways or equal_sizes):
            why = "weigh its tasks differently" if ways else "do not say how they weigh its tasks"
            notes.append(f"{changes[key].label} has no interval: the runs {why}")
        elif all(part.test for part in parts):
            changes[key] = group_change(parts, by_size=all(ways))
    return Compared(
        name=name, is_group=True, changes=changes, remarks=notes, is_comparable=is_comparable
    )
