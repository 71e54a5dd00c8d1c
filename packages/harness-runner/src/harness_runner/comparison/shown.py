"""A sample, and a change, in words."""

from collections.abc import Iterator
from typing import Any

from harness_models import Likelihood, Reply
from harness_runner.comparison.changes import Change, Flip
from harness_runner.results import Sample

_LONGEST = 90


def choices_of(sample: Sample) -> list[str]:
    """What was scored against each other: the continuations, or the contexts where those vary."""
    queries = sample.example.queries
    if len(queries) < 2:
        return []
    if len({query[-1] for query in queries}) == 1:
        return [query[0].rpartition("\n")[2] for query in queries]
    # acc_mutual_info asks each choice again, with no context.
    return [query[-1] for query in queries if query[0] == queries[0][0]]


def reply_of(sample: Sample) -> str:
    """What the model wrote first, its likeliest choice, or its log-likelihood."""
    first = sample.responses[0][0]
    if isinstance(first, Reply):
        return first.text
    if choices := choices_of(sample):
        return max(zip(choices, likelihoods_of(sample), strict=False), key=lambda pair: pair[1])[0]
    return f"log-likelihood {first.logprob:.4f}"


def likelihoods_of(sample: Sample) -> list[float]:
    return [first.logprob for first, *_ in sample.responses if isinstance(first, Likelihood)]


def target_of(sample: Sample) -> str:
    target, choices = str(sample.example.target), choices_of(sample)
    by_index = dict(zip(map(str, range(len(choices))), choices, strict=True))
    return by_index.get(target, target)


def extracted_of(sample: Sample, filter: str) -> Any:
    """What the filter made of the reply, or None where it left the reply as it was."""
    first = sample.responses[0][0]
    for scored in sample.scored:
        if (
            scored.filter == filter
            and isinstance(first, Reply)
            and scored.filtered[0] != first.text
        ):
            return scored.filtered[0]
    return None


def flip_lines(flip: Flip, filter: str, before: str, after: str) -> Iterator[str]:
    """Text is quoted, so that a reply cannot steer the terminal."""
    rows = [
        ("prompt", _quoted(flip.after.example.queries[0][0], keep_end=True)),
        ("target", _quoted(target_of(flip.after))),
        (before, _answer(flip.before, filter)),
        (after, _answer(flip.after, filter)),
    ]
    width = max(len(name) for name, _ in rows) + 1
    yield f"{flip.task}, document {flip.after.example.doc_id}"
    yield from (f"  {name + ':':<{width}} {text}" for name, text in rows)


def interval_of(change: Change) -> str:
    return "{:+.4f} to {:+.4f}".format(*change.test.interval) if change.test else "n/a"


def _answer(sample: Sample, filter: str) -> str:
    if (extracted := extracted_of(sample, filter)) is None:
        return _quoted(reply_of(sample))
    return f"{_quoted(str(extracted))}, from {_quoted(reply_of(sample), keep_end=True)}"


def _quoted(text: str, keep_end: bool = False) -> str:
    if len(text) <= _LONGEST:
        return repr(text)
    return f"...{text[-_LONGEST:]!r}" if keep_end else f"{text[:_LONGEST]!r}..."
