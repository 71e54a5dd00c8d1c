"""A backend, a metric, a filter and a sink. The same file also works as a conftest.py."""

import os
from pathlib import Path

from harness_config import ConfigError
from harness_models import Generate, ModelIdentity, Reply
from harness_tasks import Filter, Metric


class Parrot:
    """A baseline that replies with the first line of the prompt."""

    def __init__(self, config):
        if config.model_args:
            raise ConfigError("parrot takes no arguments", key="model_args")

    def identity(self):
        return ModelIdentity("parrot", fingerprint={"backend": "parrot", "version": 1})

    def apply_chat_template(self, messages):
        return "\n".join(message["content"] for message in messages)

    def check(self, requests):
        if not all(isinstance(request, Generate) for request in requests):
            raise ConfigError("parrot can only generate", key="model")

    def respond(self, requests):
        for index, request in enumerate(requests):
            yield index, Reply(request.prompt.partition("\n")[0])

    def close(self):
        pass


def last_words(draws, doc, count: int = 1):
    return [" ".join(draw.rstrip(".").split()[-count:]) for draw in draws]


def contains(outcome):
    return float(any(target.strip() in outcome.prediction for target in outcome.targets))


def harness_backends():
    return {"parrot": Parrot}


def harness_filters():
    return {"last_words": Filter(last_words)}


def harness_metrics():
    return {"contains": Metric(contains)}


def harness_sinks(config):
    if not (log := os.environ.get("SCORE_LOG")):
        return []

    def append_scores(run):
        with Path(log).open("a", encoding="utf-8") as file:
            for task in run.tasks.values():
                for score in task.scores:
                    print(run.model.name, task.name, score.metric, score.value, file=file)

    return [append_scores]
