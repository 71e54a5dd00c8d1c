import re

import attrs
import pytest

from harness_config import EvaluatorConfig
from harness_tasks import BUILTINS, Catalog, Scorer, TaskSpec, load_task, validate


@pytest.fixture
def page(repo):
    return (repo / "docs" / "tasks.md").read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_first_example_gives_a_score(bench, page):
    bench.write("questions.csv", blocks(page, "csv")[0])
    (spec,) = Catalog().select_file(bench.write("capitals.yaml", blocks(page, "yaml")[0])).tasks
    assert validate(spec, EvaluatorConfig(), BUILTINS).warnings == ()
    examples = load_task(spec, EvaluatorConfig(), BUILTINS).examples()
    scorer = Scorer(spec, BUILTINS, bootstrap_iters=0, starts_new_turn=False)
    scores, breakdown = scorer.summarize(examples, scorer.score(examples, [[[" paris."]]] * 4))
    assert scores[0].value == 0.25
    assert [part.label for part in breakdown.slices] == ["Africa", "Asia", "Europe"]


def test_the_family_and_group_examples_load(bench, page):
    *_, family, group = blocks(page, "yaml")
    bench.file("_exam.yaml", task=None, output_type="multiple_choice", doc_to_choice="choices")
    bench.write("family.yaml", family)
    (exam,) = Catalog().select_file(bench.write("exam.yaml", group)).groups
    assert exam.tasks == ("exam_anatomy", "exam_law")


def test_every_key_metric_and_filter_is_documented(page):
    keys = [field.name for field in attrs.fields(TaskSpec) if field.eq]
    names = [*keys, *BUILTINS.metrics, *BUILTINS.aggregations, *BUILTINS.filters]
    assert [name for name in names if f"`{name}`" not in page] == []
