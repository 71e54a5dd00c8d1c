"""Reads a task's replies by its stop strings, whether they are fresh or saved."""

import json
from collections.abc import Sequence

from harness_models import PLAIN_TAGS, Decoding, Reply, Response, read_reply
from harness_runner.results.outcome import THE_JUDGE, Sample, TaskResult
from harness_tasks import Example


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

    def of_sample(self, sample: Sample) -> Sample:
        example = sample.example
        return Sample(
            example, tuple(tuple(self.of(example, r) for r in d) for d in sample.responses)
        )

    def _literal(self, example: Example) -> Sequence[str]:
        seen = str(example.target) + (example.prompt if self._has_code else "")
        return [tag for tag in PLAIN_TAGS if tag in self._named or tag in seen]
