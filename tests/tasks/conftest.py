import json
import textwrap

import pytest
import yaml

from harness_config import EvaluatorConfig
from harness_tasks import BUILTINS, Catalog, Scorer, load_task, validate

DOCS = [{"q": f"q{i}", "a": f"a{i}"} for i in range(6)]
KEYS = {"task": "quiz", "dataset_path": "docs.jsonl", "doc_to_text": "{{q}}?", "doc_to_target": "a"}


class Bench:
    """A folder with one task in it. Keys whose values start with ! are YAML tags."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def file(self, name="quiz.yaml", **keys):
        text = yaml.safe_dump(KEYS | keys, sort_keys=False, width=1000)
        lines = (
            line.replace("'", "") if "!function" in line else line for line in text.split("\n")
        )
        return self.write(name, "\n".join(lines))

    def spec(self, docs=DOCS, **keys):
        self.write("docs.jsonl", "".join(json.dumps(doc) + "\n" for doc in docs))
        return Catalog().select_file(self.file(**keys)).tasks[0]

    def task(self, docs=DOCS, config=None, **keys):
        return load_task(self.spec(docs, **keys), EvaluatorConfig(**config or {}), BUILTINS)

    def validate(self, docs=DOCS, config=None, **keys):
        return validate(self.spec(docs, **keys), EvaluatorConfig(**config or {}), BUILTINS)

    def prompts(self, docs=DOCS, config=None, chat=None, **keys):
        return {e.doc_id: e.queries[0][0] for e in self.task(docs, config, **keys).examples(chat)}

    def run(self, docs, answers, starts_new_turn=False, registry=BUILTINS, **keys):
        """Returns the scores by metric, the samples and the breakdown."""
        spec = self.spec(docs, **keys)
        examples = load_task(spec, EvaluatorConfig(), registry).examples()
        scorer = Scorer(spec, registry, bootstrap_iters=200, starts_new_turn=starts_new_turn)
        samples = scorer.score(examples, answers)
        scores, breakdown = scorer.summarize(examples, samples)
        return {score.metric: score for score in scores}, samples, breakdown

    def replies(self, targets, replies, **keys):
        docs = [{"q": "q", "a": target} for target in targets]
        answers = [[reply if isinstance(reply, list) else [reply]] for reply in replies]
        return self.run(docs, answers, **keys)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
