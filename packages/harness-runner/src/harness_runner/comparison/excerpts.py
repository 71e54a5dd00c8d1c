"""A sample, and a change, in words."""

from collections.abc import Iterator, Sequence

from harness_models import Likelihood, Reply
from harness_runner.comparison.changes import Change, Flip, item_of
from harness_runner.results.outcome import Sample
from harness_tasks import pick

_LONGEST = 90


def choices_shown(sample: Sample) -> Sequence[str]:
    """What was scored against each other: the continuations, or the contexts where those vary."""
    example = sample.example
    if example.choices is None:
        return ()
    texts, _, are_contexts = example.choices
    return texts if are_contexts else [query[-1] for query in example.texts[: len(texts)]]


def reply_of(sample: Sample, metric: str = "acc") -> str:
    """What the model wrote first, the choice that the metric takes, or a log-likelihood."""
    first, choices = sample.responses[0][0], sample.example.choices
    if isinstance(first, Reply):
        return first.text
    if choices is None:
        return f"log-likelihood {first.logprob:.4f}"
    return choices_shown(sample)[pick(metric, choices.texts, likelihoods_of(sample))]


def likelihoods_of(sample: Sample) -> list[float]:
    return [first.logprob for first, *_ in sample.responses if isinstance(first, Likelihood)]


def target_of(sample: Sample) -> str:
    choices = sample.example.choices
    if choices and len(choices.right) == 1:
        return choices_shown(sample)[choices.right[0]]
    return str(sample.example.target)


def graded_of(sample: Sample, metric: str, filter: str) -> str:
    """What was held against the target: the reply after the filter, or the choice."""
    if isinstance(sample.responses[0][0], Reply):
        for scored in sample.scored:
            if scored.filter == filter:
                return str(scored.filtered[0])
    return reply_of(sample, metric)


def flip_lines(flip: Flip, change: Change, before: str, after: str) -> Iterator[str]:
    """Text is quoted, so that a reply cannot steer the terminal."""
    rows = [
        ("prompt", _quoted(flip.after.example.prompt, keep_end=True)),
        ("target", _quoted(target_of(flip.after))),
        (before, _answer(flip.before, change)),
        (after, _answer(flip.after, change)),
    ]
    width = max(len(name) for name, _ in rows) + 1
    yield f"{flip.task}, document {flip.after.example.doc_id}"
    yield from (f"  {name + ':':<{width}} {text}" for name, text in rows)


def interval_text(change: Change) -> str:
    limits = change.interval()
    return "{:+.4f} to {:+.4f}".format(*limits) if limits else "n/a"


def shown_flips(flips: Sequence[Flip], count: int = 3) -> Sequence[Flip]:
    """The largest. Where all are alike in size they are spread out, as neighbours are similar."""
    if len({flip.size for flip in flips}) > 1:
        return sorted(flips, key=lambda flip: -flip.size)[:count]
    return flips[:: max(len(flips) // count, 1)][:count]


def _answer(sample: Sample, change: Change) -> str:
    value = item_of(sample, change.metric, change.filter)
    if not change.gated_by_default and isinstance(value, float):  # The reply may be the same.
        return f"{change.label} {value:.4f}"
    graded, reply = graded_of(sample, change.metric, change.filter), reply_of(sample, change.metric)
    if graded == reply:
        return _quoted(graded)
    return f"{_quoted(graded)}, from {_quoted(reply, keep_end=True)}"


def _quoted(text: str, keep_end: bool = False) -> str:
    if len(text) <= _LONGEST:
        return repr(text)
    return f"...{text[-_LONGEST:]!r}" if keep_end else f"{text[:_LONGEST]!r}..."
