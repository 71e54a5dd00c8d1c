"""Matches the documents of two results of one task, and says where they disagree."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import attrs

from harness_runner.results.outcome import Sample, TaskResult
from harness_runner.results.words import documents
from harness_runner.storage.objects import OBJECT_ADDRESS, to_builtin
from harness_tasks import Example

SamplePair = tuple[Sample, Sample]
_EXCERPT = 30


@attrs.frozen
class Matching:
    pairs: Sequence[SamplePair]
    """The documents that both have, as (before, after)."""
    unshared: Sequence[str]
    """How their sets of documents differ."""
    edits: Sequence[str]
    """What differs in the content, prompts and targets of the ids that both have."""

    @property
    def mismatches(self) -> list[str]:
        return [*self.unshared, *self.edits]


def match(before: TaskResult, after: TaskResult) -> Matching:
    earlier = {sample.example.doc_id: sample for sample in before.samples}
    pairs = []
    differing: dict[str, list[tuple[Any, ...]]] = {"content": [], "prompt": [], "target": []}
    for sample in after.samples:
        if (other := earlier.get(sample.example.doc_id)) is None:
            continue
        found = _differences(other.example, sample.example)
        # The same id with other content and another prompt is another document.
        if not ("content" in found and "prompt" in found):
            pairs.append((other, sample))
        if found:
            kind = next(iter(found))
            differing[kind].append((sample.example.doc_id, *found[kind]))
    edits = []
    for kind, cases in differing.items():
        if cases:
            doc_id, old, new = cases[0]
            where = f"in document {doc_id}, {_first_change(str(old), str(new))}"
            edits.append(f"the {kind} differs for {documents(len(cases))}: {where}")
    return Matching(pairs, [*_unshared(before, after)], edits)


def _differences(old: Example, new: Example) -> dict[str, tuple[Any, ...]]:
    """The likeliest cause first. A column that only one side has does not count."""
    found: dict[str, tuple[Any, ...]] = {}
    with suppress(ValueError):  # Arrays have no one answer to this.
        if old == new:
            return found
    for column in old.doc:
        if column in new.doc and not same_once_saved(old.doc[column], new.doc[column]):
            found.setdefault("content", (old.doc[column], new.doc[column]))
    if old.texts != new.texts:
        found["prompt"] = tuple("\n".join(map("|".join, one.texts)) for one in (old, new))
    # lm-eval saves every target as text.
    if str(old.target) != str(new.target) and not same_once_saved(old.target, new.target):
        found["target"] = (old.target, new.target)
    return found


def same_once_saved(one: Any, other: Any) -> bool:
    """Equal once saved: a tuple comes back as a list, and a date as text.

    lm-eval and earlier releases saved an object as its address, which tells nothing against it.
    """
    if isinstance(one, str | int) and isinstance(other, str | int) and one == other:
        return True
    old, new = (json.dumps(value, default=to_builtin) for value in (one, other))
    return old == new or bool(OBJECT_ADDRESS.search(old))


def _unshared(before: TaskResult, after: TaskResult) -> Iterator[str]:
    old, new = ({sample.example.doc_id for sample in task.samples} for task in (before, after))
    if new <= old and len(old) == after.planned_documents:
        if before.prompts_hash not in (None, after.prompts_hash):
            yield "the documents or prompts differ"
    elif old != new:
        shared = len(old & new)
        yield f"the documents differ: {len(old):,} before, {len(new):,} now, {shared:,} in both"


def _first_change(old: str, new: str) -> str:
    unequal = (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    at = next(unequal, min(len(old), len(new)))
    start, end = max(at - _EXCERPT, 0), at + _EXCERPT

    def excerpt(text: str) -> str:
        return f"{'...' if start else ''}{text[start:end]!r}{'...' if len(text) > end else ''}"

    return f"{excerpt(old)} became {excerpt(new)}"
