"""The built-in metrics: what one document's answers are worth."""

import math
import re
import string
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import attrs

from harness_tasks.kinds.examples import Outcome as Outcome

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_NO_DIGITS = str.maketrans("", "", string.digits)


@attrs.frozen
class Metric:
    """A way to score documents, which a task file names in metric_list."""

    score: Callable[..., Any]
    """Takes an Outcome and the task file's options. Returns what the aggregation takes, or None.

    A class is built once, from the task's spec and the options, and its instance takes the Outcome.
    """
    aggregation: str = "mean"
    higher_is_better: bool | None = True
    output_types: tuple[str, ...] = ("generate_until",)
    batched: bool = False
    """Then `score` takes a list of outcomes, and returns a list of values."""
    unavailable: Callable[[], str | None] | None = None
    """Asked before inference. Says why the metric cannot run on this machine, if so."""
    roles: tuple[str, ...] = ()
    """The models that it asks. `score` gets an `Ask` for each, in the parameter of that name."""
    gated_by_default: bool = True
    """With False, a gate tests it only where a rule names it."""


@attrs.frozen
class Noted:
    """What any scorer may return in place of a value. The note is saved with the sample."""

    value: Any
    note: str
    answer: Hashable = None
    """What it read in the reply, or an `Unextracted`. Equal answers vote together in maj@k."""
    incidents: tuple[str, ...] = ()
    """What went wrong in scoring it, such as `timed_out`. A run counts each under its table."""


def value_of(result: Any) -> Any:
    return result.value if isinstance(result, Noted) else result


def pick(metric: str, choices: Sequence[str], loglikelihoods: Sequence[float]) -> int:
    """The choice that the metric takes. Values beyond the choices' own are without context."""
    merits = loglikelihoods[: len(choices)]
    if metric == "acc_mutual_info":
        alone = loglikelihoods[len(choices) :]
        merits = [given - other for given, other in zip(merits, alone, strict=True)]
    elif metric in ("acc_norm", "acc_bytes"):
        sizes = [len(text.encode() if metric == "acc_bytes" else text) for text in choices]
        merits = [v / size if size else -math.inf for v, size in zip(merits, sizes, strict=True)]
    return max(range(len(merits)), key=merits.__getitem__)


def exact_match(
    outcome: Outcome,
    regexes_to_ignore: Sequence[str] = (),
    ignore_case: bool = False,
    ignore_punctuation: bool = False,
    ignore_numbers: bool = False,
) -> float | Noted:
    if outcome.greedy:
        return float(any(outcome.greedy[index] for index in outcome.targets))

    def normal(value: Any) -> str:
        text = str(value)
        for pattern in regexes_to_ignore:
            text = re.sub(pattern, "", text)
        text = text.lower() if ignore_case else text
        text = text.translate(_NO_PUNCTUATION) if ignore_punctuation else text
        text = text.translate(_NO_DIGITS) if ignore_numbers else text
        return text.strip() if outcome.ignores_padding else text

    targets = [normal(target) for target in outcome.targets]
    # A pipeline without take_first leaves a list of draws.
    draws = outcome.prediction if isinstance(outcome.prediction, list) else [outcome.prediction]
    answers = tuple(None if draw is None else normal(draw) for draw in draws)
    return Noted(sum(answer in targets for answer in answers) / max(len(draws), 1), "", answers)


def acc(outcome: Outcome) -> float:
    return float(outcome.prediction in outcome.targets if outcome.choices else outcome.greedy[0])


def _acc_by(metric: str) -> Callable[[Outcome], float]:
    def score(outcome: Outcome) -> float:
        values = [*outcome.loglikelihoods, *outcome.unconditional]
        return float(pick(metric, outcome.choices, values) in outcome.targets)

    return score


def pair(outcome: Outcome) -> tuple[Any, Any]:
    """For aggregations that need every target and prediction at once."""
    return outcome.target, outcome.prediction


def _classes(outcome: Outcome) -> tuple[Any, ...]:
    labels = pair(outcome)
    if not outcome.ignores_padding:
        return labels
    return tuple(label.strip() if isinstance(label, str) else label for label in labels)


def _target_bpb(outcome: Outcome) -> float | None:
    """The right answer's bits per byte, which moves long before accuracy does."""
    values = []
    for index in outcome.targets if outcome.choices else [0]:
        size = len(str(outcome.queries[index][-1]).encode(errors="replace"))
        values.append(-outcome.loglikelihoods[index] / math.log(2) / size if size else 0.0)
    return min(values, default=None)


def _probabilities(outcome: Outcome) -> tuple[Any, list[float]]:
    highest = max(outcome.loglikelihoods)
    weights = [math.exp(value - highest) for value in outcome.loglikelihoods]
    total = sum(weights)
    return outcome.target, [weight / total for weight in weights]


def _with_words(outcome: Outcome) -> tuple[float, int]:
    return outcome.loglikelihoods[0], len(re.split(r"\s+", outcome.target))


def _with_bytes(outcome: Outcome) -> tuple[float, int]:
    return outcome.loglikelihoods[0], len(outcome.target.encode())


_REPLY, _CHOICE = ("generate_until",), ("multiple_choice",)
_CONTINUATION, _TEXT = ("loglikelihood",), ("loglikelihood_rolling",)

METRICS = {
    "exact_match": Metric(exact_match, output_types=_REPLY + _CHOICE),
    "acc": Metric(acc, output_types=_CHOICE + _CONTINUATION),
    "acc_norm": Metric(_acc_by("acc_norm"), output_types=_CHOICE),
    "acc_bytes": Metric(_acc_by("acc_bytes"), output_types=_CHOICE),
    "acc_mutual_info": Metric(_acc_by("acc_mutual_info"), output_types=_CHOICE),
    "f1": Metric(_classes, "f1", True, _CHOICE + _REPLY),
    "mcc": Metric(_classes, "matthews_corrcoef", True, _CHOICE + _REPLY),
    "brier_score": Metric(_probabilities, "brier_score", False, _CHOICE),
    "likelihood": Metric(lambda o: (o.target, tuple(o.loglikelihoods)), output_types=_CHOICE),
    "perplexity": Metric(lambda o: o.loglikelihoods[0], "perplexity", False, _CONTINUATION),
    "word_perplexity": Metric(_with_words, "weighted_perplexity", False, _TEXT),
    "byte_perplexity": Metric(_with_bytes, "weighted_perplexity", False, _TEXT),
    "bits_per_byte": Metric(_with_bytes, "bits_per_byte", False, _TEXT),
    "target_bpb": Metric(
        _target_bpb, "mean", False, _CHOICE + _CONTINUATION + _TEXT, gated_by_default=False
    ),
    "bleu": Metric(pair, "bleu"),
    "chrf": Metric(pair, "chrf"),
    "chrf++": Metric(pair, "chrf++"),
    "ter": Metric(pair, "ter", False),
    "bypass": Metric(lambda _: None, "bypass", True, _REPLY + _CHOICE + _CONTINUATION + _TEXT),
}
