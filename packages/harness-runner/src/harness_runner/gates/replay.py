"""Whether today's scorer agrees with the one behind a baseline from another release or lm-eval."""

import math
from collections.abc import Iterator, Sequence

import attrs

from harness_config import Seeds, TaskError
from harness_runner.comparison.documents import SamplePair
from harness_runner.comparison.scorers import (
    definition_differences,
    is_scored_by_lm_eval,
    saved_sources,
    unequal_values,
)
from harness_runner.results.grading import scored_again
from harness_runner.results.outcome import Sample, TaskResult, valued
from harness_runner.results.words import label
from harness_tasks import (
    BUILTIN_SUITES,
    Function,
    Registry,
    Scorer,
    TaskSpec,
    has_source,
    scoring_functions,
)


def code_differences(before: TaskResult, after: TaskResult, spec: TaskSpec) -> Iterator[str]:
    """What files without digests do tell. A replay may miss a scorer that now accepts more."""
    functions = scoring_functions(spec)
    if is_scored_by_lm_eval(before):
        # A built-in suite gives lm-eval's scores by other code.
        if not spec.path.resolve().is_relative_to(BUILTIN_SUITES):
            yield from definition_differences(before, after)
            yield from _edited_since_lm_eval(before, functions)
    # harness 0.2.0 saved one digest of the data and the task's Python files together.
    elif before.scorer_version is None and functions and before.data_hash != after.data_hash:
        yield "the task's Python or data files have changed"


def _edited_since_lm_eval(before: TaskResult, functions: Sequence[Function]) -> Iterator[str]:
    sources = saved_sources(before)
    for function in functions:
        if (source := sources.get(function.name)) and not has_source(function.target, source):
            yield f"the code of {function.reference} has changed"


def replay_differences(
    before: TaskResult,
    pairs: Sequence[SamplePair],
    spec: TaskSpec,
    registry: Registry,
    seeds: Seeds,
) -> Iterator[str]:
    """Score the baseline's replies again, and name each saved value that does not come back.

    The task has just been scored by the same code, so an `unsafe_code` one has its consent.
    """
    samples = tuple(Sample(new.example, old.responses) for old, new in pairs)
    scorer = Scorer(spec, registry, bootstrap_iters=0, starts_new_turn=before.starts_new_turn)
    try:
        again = scored_again(scorer, attrs.evolve(before, samples=samples), seeds)
    except TaskError as error:
        yield f"its replies cannot be scored today: {error}"
        return
    saved = [old for old, _ in pairs]
    yield from unequal_values(before, again, list(zip(saved, again.samples, strict=True)))
    now = valued(again.scores)
    for key, score in valued(before.scores).items():
        if not score.gated_by_default or len(pairs) < before.documents:
            continue
        old, new = score.value or 0, now.get(key, score).value or 0
        if not math.isclose(old, new, rel_tol=1e-6, abs_tol=1e-9):
            yield f"its replies scored {old:.4f} on {label(*key)}, and score {new:.4f} today"
