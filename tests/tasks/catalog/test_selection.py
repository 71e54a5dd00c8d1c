import math

import pytest

from harness_config import TaskError
from harness_tasks import BUILTIN_SUITES, Catalog, Score, score_group, task_files


@pytest.fixture
def suite(bench):
    bench.file("_base.yaml", task=None)
    bench.write(
        "family.yaml",
        """
        include: _base.yaml
        num_fewshot: 1
        family:
          - {task: red, tag: warm}
          - {task: orange, tag: warm, num_fewshot: 2}
          - {task: blue}
        """,
    )
    bench.write(
        "_colours.yaml",
        """
        group: colours
        task:
          - warm
          - group: cold
            task: [{task: blue, task_alias: Blue, num_fewshot: 3}]
        aggregate_metric_list: {metric: exact_match}
        metadata: {version: 2}
        """,
    )
    return bench


def names(selection):
    return [spec.name for spec in selection.tasks]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["red", "blue", "red"], ["red", "blue"]),
        (["warm"], ["orange", "red"]),
        (["*ange"], ["orange"]),
        (["colours", "red"], ["orange", "red", "blue"]),
        (["family.yaml"], ["red", "orange", "blue"]),
        (["fam*.yaml"], ["red", "orange", "blue"]),
    ],
)
def test_patterns(suite, monkeypatch, patterns, expected):
    monkeypatch.chdir(suite.folder)
    (suite.folder / "red").mkdir()  # A name wins over a folder.
    assert names(Catalog([suite.folder]).select(patterns)) == expected


def test_a_folder_selects_its_files(bench):
    bench.file("a/one.yaml", task="one")
    bench.file("a/b/two.yml", task="two")
    bench.file("a/.hidden/three.yaml", task="three")
    (bench.folder / "a/b/up").symlink_to(bench.folder / "a")
    assert len(task_files(bench.folder)) == 2
    assert names(Catalog().select([str(bench.folder)])) == ["two", "one"]


def test_unknown_names_are_reported_together(suite):
    with pytest.raises(TaskError, match=r"(?s)'redd'; did you mean 'red'.*'blu'; did you mean"):
        Catalog([suite.folder]).select(["redd", "orange", "blu"])


def test_entries(suite):
    kinds = {entry.name: entry.kind for entry in Catalog([suite.folder]).entries()}
    assert {
        "red": "task",
        "colours": "group",
        "warm": "tag",
        "babi": "task",
    }.items() <= kinds.items()


def test_a_later_folder_wins(bench):
    first, second = (bench.file(f"{name}/t.yaml", task="babi") for name in "ab")
    assert Catalog().select(["babi"]).tasks[0].path.is_relative_to(BUILTIN_SUITES)
    assert Catalog([first.parent, second.parent]).select(["babi"]).tasks[0].path == second


@pytest.mark.parametrize(
    "text", ["task: babi\ntag: warm\nx: [\n", "family:\n- {task: babi, tag: warm}\n- {task: ]\n"]
)
def test_a_broken_file_stops_only_what_it_defines(suite, text):
    suite.write("broken.yaml", text)
    catalog = Catalog([suite.folder])
    assert names(catalog.select(["red"])) == ["red"]
    for name in ("babi", "warm"):
        with pytest.raises(TaskError, match=r"broken\.yaml:\d: not valid YAML"):
            catalog.select([name])


def test_a_file_without_a_name_is_a_template_only_if_something_includes_it(bench):
    path = bench.file("base.yaml", task=None)
    with pytest.raises(TaskError, match="no `task` key"):
        Catalog().select_file(path)
    bench.write("t.yaml", "include: base.yaml\ntask: t")
    assert Catalog().select_file(path).tasks == ()


def test_a_group_file_finds_its_neighbours_and_applies_overrides(suite):
    selection = Catalog().select_file(suite.folder / "_colours.yaml")
    assert [(s.alias, s.num_fewshot) for s in selection.tasks] == [
        (None, 2),
        (None, 1),
        ("Blue", 3),
    ]
    outer, inner = selection.groups
    assert outer.members == ("orange", "red", "colours::cold")
    assert (outer.tasks, inner.tasks, outer.version) == (("orange", "red", "blue"), ("blue",), "2")
    assert outer.averages[0].filter_list == ("none",)


def test_a_group_may_define_a_task_inline(suite):
    path = suite.write("g.yaml", "group: g\ntask: [{task: new, include: _base.yaml}]")
    assert names(Catalog().select_file(path)) == ["g::new"]


def test_one_name_cannot_have_two_meanings_in_a_run(suite):
    with pytest.raises(TaskError, match="num_fewshot: the task 'blue' is selected twice"):
        Catalog([suite.folder]).select(["colours", "blue"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("task: [red, bleu]", r"g.yaml:2: task\[1\]: no task, group or tag 'bleu'; did you mean"),
        ("task: [red]\naggregate_metric_list: [{metric: exact}]", "mean 'exact_match'"),
        (
            "task: [red]\naggregate_metric_list: [{metric: exact_match, filter_list: nome}]",
            "no member has the filter 'nome'",
        ),
        ("task: [red]\nnum_fewshots: 1", "g.yaml:3: num_fewshots: unknown key"),
    ],
)
def test_a_faulty_group_is_refused(suite, keys, message):
    with pytest.raises(TaskError, match=message):
        Catalog().select_file(suite.write("g.yaml", f"group: g\n{keys}"))


def test_a_group_may_average_what_only_some_members_have(suite):
    suite.file("other.yaml", task="other", metric_list=[{"metric": "bleu"}])
    averages = "[{metric: exact_match}, {metric: acc}]"
    path = suite.write("g.yaml", f"group: g\ntask: [red, other]\naggregate_metric_list: {averages}")
    (group,) = Catalog().select_file(path).groups
    pairs = {"red": "exact_match", "other": "bleu"}
    scored = score_group(
        group, {t: [Score(m, "none", 0.5, 0.1, 6, True)] for t, m in pairs.items()}
    )
    assert group.is_partial and "other" in scored.missing
    assert [(score.metric, score.scored) for score in scored.scores] == [("exact_match", 6)]


def group_score(suite, weighted, **parts):
    average = f"{{metric: exact_match, weight_by_size: {weighted}}}"
    path = suite.write("g.yaml", f"group: g\ntask: [warm]\naggregate_metric_list: [{average}]")
    scores = {name: [Score("exact_match", "none", *part, True)] for name, part in parts.items()}
    return score_group(Catalog().select_file(path).groups[0], scores)


def test_a_weighted_group_pools_its_members(suite):
    (score,) = group_score(suite, True, red=(0.5, 0.3, 10), orange=(1.0, 0.1, 30)).scores
    assert (score.value, score.scored) == (0.875, 40)
    assert score.stderr == pytest.approx(math.sqrt((9 * 0.9 + 29 * 0.3) / 38 / 40))


def test_an_unweighted_group_has_the_error_of_that_average(suite):
    (score,) = group_score(suite, False, red=(0.5, 0.3, 10), orange=(1.0, 0.4, 30)).scores
    assert (score.value, score.stderr) == (0.75, pytest.approx(0.25))


@pytest.mark.parametrize("other", [{}, {"orange": (None, None, 0)}])
def test_a_group_without_a_member_s_score_is_partial(suite, other):
    result = group_score(suite, True, red=(0.5, None, 1), **other)
    assert result.missing == ("orange",)
    assert (result.scores[0].value, result.scores[0].stderr) == (0.5, None)
