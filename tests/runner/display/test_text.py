"""Names, labels and prompts are shown as they were given, and stay text."""

from pathlib import Path

import pytest
import yaml

from harness_runner import make_table
from tests.runner.quiz import QUIZ

DUMMY = "run --model dummy --include_path tasks"


def test_compare_keeps_the_order_given(run, harness):
    names = ["full", "r8", "r5"]
    for name in names:
        run(save=name, label=name)
    for options, column in (("", 1), ("--format csv", 0)):
        rows = harness(f"compare full r8 r5 {options}")[1].replace(",", "|").splitlines()
        cells = [row.split("|")[column].strip() for row in rows if "|" in row]
        assert [cell for cell in cells if cell in names] == names


def test_escape_codes_in_a_label_stay_text(harness):
    settings = {"sweep": [{"label": "\x9b1m"}, {"label": "\x1b[2J"}]}
    settings["expect"] = {"quiz": {"exact_match": {"min": 0.9}}}
    Path("eval.yaml").write_text(yaml.safe_dump(settings))
    code, output = harness(f"{DUMMY} --tasks quiz --config eval.yaml -o out")
    output += harness("compare out")[1]
    assert (code, "\x1b" in output, "\x9b" in output) == (1, False, False)
    assert r"\x1b[2J: Regression: quiz" in output


def test_escape_codes_in_a_prompt_stay_text(harness, extend):
    extend(r'description: "\x9b2J\e[0m\n"')
    output = harness(f"{DUMMY} --tasks quiz --write_out")[1]
    assert "\\x9b2J\\x1b[0m\nQ0:" in output


@pytest.mark.parametrize(("name", "shown"), [("_x_", r"\_x\_"), ("arc_easy", "arc_easy")])
def test_a_name_is_no_markdown(run, harness, monkeypatch, name, shown):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    Path("tasks/named.yaml").write_text(QUIZ.format(name=name))
    harness(f"{DUMMY} --tasks {name} -s -o a")
    assert f"| {shown} " in Path("summary.md").read_text()
    assert f"| {shown} " in harness("compare a a --format markdown")[1]


def test_an_alias_is_shown_beside_its_name(run, extend):
    extend("task_alias: Pub quiz")
    extend("group_alias: Finals", "exam")
    table = make_table(run(tasks="exam"))
    assert "| Pub quiz: quiz " in table
    assert "| Finals: exam (group) " in table
