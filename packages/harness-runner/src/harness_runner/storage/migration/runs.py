"""Works out the facts that the files of lm-eval and of earlier releases do not hold."""

import math
import re
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from harness_runner.results.outcome import Sample, TaskResult, valued
from harness_runner.results.runs import RunResults
from harness_tasks import (
    BUILTINS,
    KINDS,
    Choices,
    GroupScore,
    Query,
    Score,
    clustered_stderr,
    pick,
    with_extra_scores,
)

_BPB = "target_bpb"


def inferred_choices(queries: Sequence[Query], record: Mapping[str, Any]) -> Choices:
    contexts, continuations = ([str(query[side]) for query in queries] for side in (0, -1))
    if contexts[0] and not contexts[-1]:  # acc_mutual_info asks each choice again, alone.
        del contexts[len(queries) // 2 :], continuations[len(queries) // 2 :]
    if len(set(continuations)) == 1 < len(set(contexts)):
        texts = tuple(context.rpartition("\n")[2] for context in contexts)
        return Choices(texts, _right_by_score(texts, record), are_contexts=True)
    texts, target = tuple(text.removeprefix(" ") for text in continuations), record["target"]
    readings: list[tuple[int, ...]] = [(texts.index(target),)] if target in texts else []
    if re.fullmatch(r"\[?\d{1,9}(, \d{1,9})*\]?", target):
        indices = tuple(map(int, re.findall(r"\d+", target)))
        readings = [indices, *readings] if max(indices) < len(texts) else readings
    if len(readings) > 1 and "acc" in record:  # A number may be an index or a choice.
        readings.sort(key=lambda right: (_picked(texts, record) in right) != record["acc"])
    return Choices(texts, readings[0] if readings else ())


def _picked(texts: Sequence[str], record: Mapping[str, Any]) -> int:
    return pick("acc", texts, [float(repeats[0][0]) for repeats in record["resps"]])


def _right_by_score(texts: Sequence[str], record: Mapping[str, Any]) -> tuple[int, ...]:
    """Where the choices are contexts, the target is their continuation and names none of them."""
    picked = _picked(texts, record)
    if record.get("acc") == 1:
        return (picked,)
    return (1 - picked,) if record.get("acc") == 0 and len(texts) == 2 else ()


def with_inferred_weighting(run: RunResults) -> RunResults:
    """A group's weight_by_size, wherever only one value of it gives the group's score."""

    def completed(group: GroupScore) -> GroupScore:
        if group.weight_by_size or group.missing:
            return group
        members, found = [valued(run.tasks[name].scores) for name in group.tasks], {}
        for key, score in valued(group.scores).items():
            if parts := [scores[key] for scores in members if key in scores]:
                fitting = [way for way in (True, False) if _gives(score, parts, way)]
                if len(fitting) == 1:
                    found[",".join(key)] = fitting[0]
        return attrs.evolve(group, weight_by_size=found)

    return attrs.evolve(run, groups={name: completed(g) for name, g in run.groups.items()})


def _gives(score: Score, parts: Sequence[Score], by_size: bool) -> bool:
    weights = [part.scored if by_size else 1 for part in parts]
    average = statistics.fmean([part.value or 0 for part in parts], weights)
    return math.isclose(average, score.value or 0)


def with_ungated_target_bpb(run: RunResults) -> RunResults:
    """0.3.0 saved the score target_bpb without saying that no gate tests it unasked."""

    def marked(scores: Sequence[Score]) -> tuple[Score, ...]:
        return tuple(
            attrs.evolve(s, gated_by_default=False) if s.metric == _BPB else s for s in scores
        )

    tasks = {name: attrs.evolve(t, scores=marked(t.scores)) for name, t in run.tasks.items()}
    groups = {name: attrs.evolve(g, scores=marked(g.scores)) for name, g in run.groups.items()}
    return attrs.evolve(run, tasks=tasks, groups=groups)


def with_target_bpb(run: RunResults) -> RunResults:
    """lm-eval and 0.2.0 did not report target_bpb, and their samples hold all that it needs."""
    tasks = {name: _task_with_target_bpb(task) for name, task in run.tasks.items()}
    scores = {name: task.scores for name, task in tasks.items()}
    expansions = {name: task.expansion for name, task in tasks.items()}
    groups = {name: with_extra_scores(g, scores, expansions) for name, g in run.groups.items()}
    return attrs.evolve(run, tasks=tasks, groups=groups)


def _task_with_target_bpb(task: TaskResult) -> TaskResult:
    if not (task.samples and task.samples[0].scored) or any(s.metric == _BPB for s in task.scores):
        return task
    kind, samples, values = KINDS[task.task_config["output_type"]], [], []
    if task.scorer_version or _BPB not in kind.extra_metrics:
        return task
    for sample in task.samples:
        outcome = kind.outcome(
            sample.example, [draws[0] for draws in sample.answers], lambda *_: ()
        )
        values.append(BUILTINS.metrics[_BPB].score(outcome))
        first, *others = sample.scored
        first = attrs.evolve(first, metrics={**first.metrics, _BPB: values[-1]})
        samples.append(Sample(sample.example, sample.responses, (first, *others)))
    if None in values:
        return task
    examples = [sample.example for sample in samples]
    units = [e.doc_id if e.cluster is None else e.cluster for e in examples]
    stderr = clustered_stderr(BUILTINS.aggregations["mean"], values, units)
    score = Score(
        _BPB,
        first.filter,
        statistics.fmean(values),
        stderr if stderr is not None and math.isfinite(stderr) else None,
        len(values),
        higher_is_better=False,
        clusters=len(set(units)) if len(set(units)) < len(units) else None,
        gated_by_default=False,
    )
    return attrs.evolve(task, scores=(*task.scores, score), samples=tuple(samples))
