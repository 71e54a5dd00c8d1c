"""The samples as the JSON that report.js reads."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

from harness_models import Reply
from harness_runner.comparison.changes import item_of
from harness_runner.comparison.excerpts import (
    choices_shown,
    graded_of,
    likelihoods_of,
    reply_of,
    target_of,
)
from harness_runner.comparison.runs import Compared
from harness_runner.display.differences import Comparison, letter
from harness_runner.display.report.overview import most_informative_first, reply_limit
from harness_runner.results.outcome import Sample, ScoreKey, TaskResult
from harness_runner.results.runs import RunResults
from harness_runner.results.words import label
from harness_tasks import Breakdown, pick, slice_of

_FLAGS = {"truncated": 1, "unfinished": 2, "empty": 4, "paired": 8, "stopped": 16, "failed": 32}
_QUESTION_COLUMNS = ("question", "problem", "query", "prompt", "input", "goal", "sentence", "text")
_LONGEST_QUESTION = 600
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def samples_json(
    runs: Sequence[RunResults], comparisons: Sequence[Comparison], scrub: Callable[[str], str]
) -> str:
    """Each text is stored once and named by its index, and so is each paragraph of a prompt.

    Few-shot examples, and the prompts that runs share, then cost next to nothing.
    """
    texts: dict[str, int] = defaultdict(count().__next__)
    names = dict.fromkeys(name for run in runs for name, t in run.tasks.items() if t.samples)
    tasks = [_task(name, runs, comparisons, texts) for name in names]
    labels = [letter(index) for index in range(len(runs))]
    groups = [*{name: group.tasks for run in runs for name, group in run.groups.items()}.items()]
    rest = _compact({"flags": _FLAGS, "runs": labels, "tasks": tasks, "groups": groups})
    whole = f'{{"texts":{scrub(_compact([*texts]))},{rest[1:]}'
    return whole.replace("<", "\\u003c")  # Nothing in it can then end the script element.


def _task(
    name: str, runs: Sequence[RunResults], comparisons: Sequence[Comparison], texts: dict[str, int]
) -> dict[str, Any]:
    results = [run.tasks.get(name) for run in runs]
    keys = most_informative_first(results)
    higher = {(s.metric, s.filter): s.higher_is_better for r in results if r for s in r.scores}
    breakdown = next((result.breakdown for result in results if result and result.breakdown), None)
    compared = [found.get(name) or Compared(name=name) for found in ({}, *comparisons)]
    return {
        "name": name,
        "metrics": [{"label": label(*key), "right": int(higher[key] is not False)} for key in keys],
        "limits": [result and reply_limit(result) for result in results],
        "runs": [
            [*_rows(result, keys, breakdown, one, texts)] if result else []
            for result, one in zip(results, compared, strict=True)
        ],
    }


def _rows(
    result: TaskResult,
    keys: Sequence[ScoreKey],
    breakdown: Breakdown | None,
    compared: Compared,
    texts: dict[str, int],
) -> Iterator[list[Any]]:
    """In the order that `Answer` in report.js unpacks."""
    labels = {part.value: part.label for part in breakdown.slices} if breakdown else {}
    columns, density = breakdown.columns if breakdown else (), _letters_per_token(result.samples)
    paired = {sample.example.doc_id for _, sample in compared.pairs}
    gains = {
        (flip.after.example.doc_id, key): gain
        for key, change in compared.changes.items()
        for gain, flips in ((-1, change.worse), (1, change.better))
        for flip in flips
    }
    for sample in result.samples:
        example = sample.example
        yield [
            example.doc_id,
            [texts[paragraph] for paragraph in example.prompt.split("\n\n")],
            texts[_question(sample)],
            _cut(sample, density),
            texts[target_of(sample)],
            texts[reply_of(sample)],
            texts[labels.get(slice_of(example.doc, columns), "")],
            _flags(sample, is_paired=example.doc_id in paired),
            [_score(sample, key, gains.get((example.doc_id, key), 0), texts) for key in keys],
            [[texts[title], texts[text]] for title, text in _extras(sample)],
            _choices(sample, texts),
        ]


def _flags(sample: Sample, is_paired: bool) -> int:
    responses = [response for repeats in sample.responses for response in repeats]
    replies = [response for response in responses if isinstance(response, Reply)]
    raised = {
        "truncated": any(response.truncated for response in responses),
        "unfinished": any(reply.finish != "stop" for reply in replies),
        "empty": any(reply.is_empty for reply in replies),
        "paired": is_paired,
        "stopped": any(reply.cut_at for reply in replies),
        "failed": bool(sample.failure),
    }
    return sum(bit for name, bit in _FLAGS.items() if raised[name])


def _score(sample: Sample, key: ScoreKey, gain: int, texts: dict[str, int]) -> list[Any]:
    """In the order that `Answer.score` unpacks."""
    item = item_of(sample, *key)
    value = round(float(item), 6) if isinstance(item, int | float) and math.isfinite(item) else None
    missed = any(scored.unextracted for scored in sample.scored if scored.filter == key[1])
    choices = sample.example.choices
    picked = pick(key[0], choices.texts, likelihoods_of(sample)) if choices else None
    return [value, gain, texts[graded_of(sample, *key)], int(missed), int(item is None), picked]


def _question(sample: Sample) -> str:
    """The document's own part of the prompt, without the examples before it."""
    doc = {str(column).lower(): value for column, value in sample.example.doc.items()}
    own = (doc[column].strip() for column in _QUESTION_COLUMNS if isinstance(doc.get(column), str))
    prompt = sample.example.prompt
    # A chat is saved as JSON, in which the question is escaped.
    found = next(
        (text for text in own if text and (text in prompt or _compact(text)[1:-1] in prompt)), None
    )
    return found[:_LONGEST_QUESTION] if found else prompt.rpartition("\n\n")[2][-_LONGEST_QUESTION:]


def _letters_per_token(samples: Sequence[Sample]) -> float:
    whole = [
        s for s in samples if s.responses[0][0].prompt_tokens and not s.responses[0][0].truncated
    ]
    tokens = sum(sample.responses[0][0].prompt_tokens for sample in whole)
    return sum(len(sample.example.prompt) for sample in whole) / tokens if tokens else 4


def _cut(sample: Sample, letters_per_token: float) -> tuple[int, int] | None:
    """How many tokens of a cut prompt the model read, and about how many letters it did not."""
    first = sample.responses[0][0]
    if not (first.truncated and first.prompt_tokens):
        return None
    return first.prompt_tokens, max(
        len(sample.example.prompt) - round(first.prompt_tokens * letters_per_token), 1
    )


def _choices(sample: Sample, texts: dict[str, int]) -> list[tuple[int, str, bool]]:
    right = sample.example.choices.right if sample.example.choices else ()
    scored = enumerate(zip(choices_shown(sample), likelihoods_of(sample), strict=False))
    return [(texts[choice], f"{value:.3f}", index in right) for index, (choice, value) in scored]


def _extras(sample: Sample) -> list[tuple[str, str]]:
    first, *others = sample.responses[0]
    notes = [
        (f"Note from {label(name, s.filter)}", n)
        for s in sample.scored
        for name, n in s.notes.items()
    ]
    notes += [("No response", sample.failure)] if sample.failure else []
    if not isinstance(first, Reply):
        return notes
    if first.cut_at and first.returned:
        notes.append((f"Whole reply, before the cut at {first.cut_at!r}", first.returned.text))
    draws = [(f"Draw {n}", r.text) for n, r in enumerate(others, 2) if isinstance(r, Reply)]
    return [*notes, *([("Reasoning", first.reasoning)] if first.reasoning else []), *draws]
