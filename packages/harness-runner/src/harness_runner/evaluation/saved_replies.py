"""Reads saved replies by today's stop strings, unless the model was not let go that far."""

from collections.abc import Sequence

import attrs

from harness_config import STOP_KEYS, EvaluatorConfig, Ruler
from harness_models import Decoding, Reply
from harness_runner.evaluation.asking.generation import generation_layers
from harness_runner.results.outcome import TaskResult
from harness_runner.results.reading import Reading
from harness_tasks import TaskSpec


def read_again(
    saved: TaskResult, spec: TaskSpec, config: EvaluatorConfig, run: EvaluatorConfig
) -> TaskResult:
    """`run` is the saved run's config. Stops that it gave the task still win over the file's."""
    before = Reading(saved).until
    entries = (entry.get("gen_kwargs", {}) for entry in run.tasks if not isinstance(entry, str))
    named = (Decoding.from_kwargs(own).until for own in entries if own.keys() & set(STOP_KEYS))
    if before in named:
        return _read(saved, before)
    layers = generation_layers(spec, spec.configured(config), saved.starts_new_turn, Ruler)
    until = Decoding.from_kwargs(*layers).until
    task, dropped = _read(saved, until), [stop for stop in before if stop not in until]
    replies = [reply for s in task.samples for reply in s.responses[0] if isinstance(reply, Reply)]
    cut_short = sum(not r.is_whole and r.finish == "stop" and not r.cut_at for r in replies)
    if not (dropped and cut_short):
        return task
    problem = f"{cut_short} replies may have been ended at {dropped[0]!r}, and no more is saved"
    if until or not saved.starts_new_turn or "until" in (spec.generation_kwargs or {}):
        raise spec.error(f"{problem}, so {spec.name} must run again", "generation_kwargs", "until")
    # Earlier releases and lm-eval cut a chat's turn at a stop that nobody named.
    note = f"{problem}. A new run grades whole replies."
    return attrs.evolve(_read(saved, before), notes=tuple(dict.fromkeys([*saved.notes, note])))


def _read(task: TaskResult, until: Sequence[str]) -> TaskResult:
    generation = task.task_config.get("generation_kwargs") or {}
    kept = {key: value for key, value in generation.items() if key not in STOP_KEYS}
    settings = {**task.task_config, "generation_kwargs": {**kept, "until": [*until]}}
    task = attrs.evolve(task, task_config=settings)
    return attrs.evolve(task, samples=tuple(map(Reading(task).of_sample, task.samples)))
