"""Compares two whole runs."""

import math
from collections.abc import Iterator, Mapping, Sequence

import attrs

from harness_models import Likelihood, Reply
from harness_runner.comparison.changes import (
    Change,
    Key,
    group_change,
    measures_of,
    slice_changes,
    task_changes,
    unpaired_change,
    valued,
)
from harness_runner.comparison.documents import SamplePair, match
from harness_runner.comparison.scoring import scoring_differences
from harness_runner.results import RunResults, TaskResult
from harness_runner.words import documents
from harness_tasks import GroupScore


@attrs.frozen(kw_only=True)
class Compared:
    """One task or group."""

    name: str
    is_group: bool = False
    changes: Mapping[Key, Change] = attrs.field(factory=dict)
    slice_title: str | None = None
    slices: Sequence[tuple[str, Change]] = ()
    pairs: Sequence[SamplePair] = ()
    notes: Sequence[str] = ()
    """Why the figures need care, or are missing."""


def compare(before: RunResults, after: RunResults, *, slices: bool = True) -> dict[str, Compared]:
    found = {
        name: _task(name, before.tasks.get(name), after.tasks.get(name), slices)
        for name in {**after.tasks, **before.tasks}
    }
    for name, group in after.groups.items():
        if name in before.groups and group.scores:
            found[name] = _group(before.groups[name], group, after, found)
    return found


def agreement(pairs: Sequence[SamplePair]) -> str:
    """How alike the models' own outputs are, which equal scores do not tell."""
    differing, gap = 0, 0.0
    for before, after in pairs:
        differing += _texts(before.responses) != _texts(after.responses)
        for old, new in zip(before.responses, after.responses, strict=False):
            if isinstance(old[0], Likelihood) and isinstance(new[0], Likelihood):
                gap = max(gap, abs(old[0].logprob - new[0].logprob))
    if isinstance(pairs[0][1].responses[0][0], Likelihood):
        return f"log-likelihoods differ by at most {gap:.2g}"
    return f"the replies differ for {differing:,} of {documents(len(pairs))}"


def _texts(responses: Sequence[Sequence[object]]) -> list[str]:
    return [response.text for response in responses[0] if isinstance(response, Reply)]


def _task(name: str, before: TaskResult | None, after: TaskResult | None, slices: bool) -> Compared:
    if not (before and after and before.scores and after.scores):
        return Compared(name=name, notes=["not scored in both runs"])
    measures = measures_of(before, after)
    if not (before.samples and after.samples):
        note = "no intervals, and the documents may differ: save both runs with log_samples"
        notes = [note, *scoring_differences(before, after)]
        return Compared(name=name, changes=task_changes(measures, ()), notes=notes)
    matching = match(before, after)
    if not matching.pairs:
        return Compared(name=name, notes=[*matching.mismatches, "no document is in both runs"])
    changes = task_changes(measures, matching.pairs)
    by = (after.breakdown or before.breakdown) if slices else None
    return Compared(
        name=name,
        changes=changes,
        slice_title=by.title if by else None,
        slices=list(slice_changes(measures, matching.pairs, by)) if by else (),
        pairs=matching.pairs,
        notes=[*matching.mismatches, *_score_notes(before, after, changes)],
    )


def _score_notes(
    before: TaskResult, after: TaskResult, changes: Mapping[Key, Change]
) -> Iterator[str]:
    yield from scoring_differences(before, after)
    for metric, filter in sorted(valued(before.scores).keys() ^ valued(after.scores).keys()):
        yield f"only one run has {metric}" + f" with the filter {filter}" * (filter != "none")
    for change in changes.values():
        if change.higher_is_better is None:
            yield f"{change.label} lacks higher_is_better, so a fall is counted as worse"
        if change.test is None:
            yield f"{change.label} has no interval: it cannot be resampled from these documents"
        elif change.documents < max(before.documents, after.documents):
            yield f"{change.label} is taken over the {documents(change.documents)} scored in both"


def _group(
    before: GroupScore, after: GroupScore, run: RunResults, tasks: Mapping[str, Compared]
) -> Compared:
    if before.missing or after.missing or set(before.tasks) != set(after.tasks):
        return Compared(name=after.name, is_group=True, notes=["its tasks differ, or are partial"])
    changes, earlier = {}, valued(before.scores)
    for key, score in valued(after.scores).items():
        parts = [tasks[name].changes[key] for name in after.tasks if key in tasks[name].changes]
        if key in earlier and len(parts) == len(after.tasks):
            by_size = _is_weighted(after, run, key)
            changes[key] = (
                unpaired_change(earlier[key], score)
                if by_size is None
                else group_change(parts, by_size)
            )
    return Compared(name=after.name, is_group=True, changes=changes)


def _is_weighted(group: GroupScore, run: RunResults, key: Key) -> bool | None:
    """Saved results do not say how a group averages, but its score shows it."""
    scores = [valued(run.tasks[name].scores)[key] for name in group.tasks]
    for by_size in (True, False):
        weights = [score.scored if by_size else 1 for score in scores]
        total = sum((s.value or 0) * weight for s, weight in zip(scores, weights, strict=True))
        if math.isclose(total / sum(weights), valued(group.scores)[key].value or 0):
            return by_size
    return None
