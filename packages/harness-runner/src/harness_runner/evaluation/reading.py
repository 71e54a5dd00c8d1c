"""Reads a task's replies by its stop strings, whether they are fresh or saved."""

import json
from collections.abc import Sequence

import attrs

from harness_config import STOP_KEYS, EvaluatorConfig, Ruler
from harness_models import PLAIN_TAGS, Decoding, Reply, Response, read_reply
from harness_runner.evaluation.asking.generation import generation_layers
from harness_runner.results.outcome import THE_JUDGE, Sample, TaskResult
from harness_tasks import Example, TaskSpec


class Reading:
    """A task that asks for a tag such as `<answer>` in order to read it itself still gets it."""

    def __init__(self, task: TaskResult) -> None:
        settings = task.task_config
        self.until = Decoding.from_kwargs(settings.get("generation_kwargs") or {}).until
        scoring = json.dumps([settings.get("filter_list"), settings.get("metric_list")])
        self._named = [t for t in PLAIN_TAGS if t[:-1] in scoring or t[1:] in scoring]
        self._has_code = bool(task.scoring_hashes.keys() - {THE_JUDGE})

    def of(self, example: Example, response: Response) -> Response:
        if not isinstance(response, Reply) or response.failure:
            return response
        may_be_tagged = response.awaited_tag or "<" in (response.returned or response).text
        return read_reply(response, self.until, self._literal(example) if may_be_tagged else ())

    def _literal(self, example: Example) -> Sequence[str]:
        seen = str(example.target) + (example.prompt if self._has_code else "")
        return [tag for tag in PLAIN_TAGS if tag in self._named or tag in seen]


def read_again(saved: TaskResult, spec: TaskSpec, config: EvaluatorConfig) -> TaskResult:
    """The saved replies by today's stop strings, unless the model was not let go that far."""
    layers = generation_layers(spec, spec.configured(config), saved.starts_new_turn, Ruler)
    until = Decoding.from_kwargs(*layers).until
    dropped = [stop for stop in Reading(saved).until if stop not in until]
    task = _read(saved, until)
    replies = [reply for s in task.samples for reply in s.responses[0] if isinstance(reply, Reply)]
    cut_short = sum(not r.is_whole and r.finish == "stop" and not r.cut_at for r in replies)
    if not (dropped and cut_short):
        return task
    problem = (
        f"{cut_short} replies may have been ended at {dropped[0]!r}, and nothing after it is saved"
    )
    if until or not saved.starts_new_turn or "until" in (spec.generation_kwargs or {}):
        raise spec.error(f"{problem}, so {spec.name} must run again", "generation_kwargs", "until")
    # Earlier releases and lm-eval cut a chat's turn at a stop that nobody named.
    note = f"{problem}. A new run grades whole replies."
    return attrs.evolve(_read(saved, dropped), notes=tuple(dict.fromkeys([*saved.notes, note])))


def _read(task: TaskResult, until: Sequence[str]) -> TaskResult:
    generation = task.task_config.get("generation_kwargs") or {}
    kept = {key: value for key, value in generation.items() if key not in STOP_KEYS}
    settings = {**task.task_config, "generation_kwargs": {**kept, "until": [*until]}}
    task = attrs.evolve(task, task_config=settings)
    reading = Reading(task)
    samples = (
        Sample(
            s.example, tuple(tuple(reading.of(s.example, r) for r in own) for own in s.responses)
        )
        for s in task.samples
    )
    return attrs.evolve(task, samples=tuple(samples))
