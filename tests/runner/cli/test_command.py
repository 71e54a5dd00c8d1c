"""The `harness` command."""

import json
import re

import pytest

from harness_config.config import SETTINGS
from harness_models import BACKENDS, Decoding, Generate, Reply
from harness_runner.cli import main as cli
from harness_runner.display import progress
from harness_runner.display.blocks import Lines, rendered
from tests.runner.workspace import ABSENT, CHOICE, SUMS


def test_a_command_line_of_lm_evals(work):
    code, out, _ = work.command(
        "--model scripted --model_args weights=1 dtype=float32 -a a=1,b=2 --tasks sums,odd big "
        "--include_path tasks --batch auto:4 --device cuda:0 -f 1 -L 3.0 --seed 0,None,8,52 "
        "--gen_kwargs temperature=0 'until=[\"\\n\"]' --cache_requests --apply_chat_template "
        "--fewshot_as_multiturn false -o out -s --trust_remote_code --max-batch-size=8"
    )
    config = work.results("out")["config"]
    assert (code, out.count("3 of 12")) == (0, 3)
    assert config["model_args"] == {"weights": 1, "dtype": "float32", "a": 1, "b": 2}
    assert config["gen_kwargs"] == {"temperature": 0, "until": ["\n"]}
    assert (config["cache_requests"], config["max_batch_size"]) == ("true", 8)


def test_every_setting_is_a_flag(capsys):
    with pytest.raises(SystemExit):
        cli.main(["run", "--help"])
    words = capsys.readouterr().out.replace(",", " ").split()
    assert {f"--{name}" for name in SETTINGS} <= {*words}


def test_help_imports_nothing_heavy(work):
    show = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    out, _ = work.start("--help", before=show).communicate()
    assert "validate" in out
    assert not {"harness_tasks", "harness_models", "numpy", "pytest", "strictyaml"} & {*out.split()}


@pytest.mark.parametrize(
    ("line", "listed", "unlisted"),
    [
        ("ls tasks", {"sums", "choices", "arithmetic", "babi"}, set()),
        ("--tasks list", {"sums", "choices", "arithmetic", "babi"}, set()),
        ("ls groups", {"choices"}, {"sums", "arithmetic"}),
        ("ls subtasks", {"sums"}, {"choices", "arithmetic"}),
        ("--tasks list_tags", {"arithmetic"}, {"sums", "choices"}),
    ],
)
def test_listing(work, line, listed, unlisted):
    code, out, _ = work.command(f"{line} --include_path tasks")
    assert code == 0
    assert listed <= {*out.split()}
    assert not unlisted & {*out.split()}


def test_validate_reports_every_fault_and_loads_no_model(work):
    work.task("absent", ABSENT, dataset_path="nobody/nothing")
    code, out, _ = work.command("validate -C run.yaml -t sums,absent")
    assert (code, out) == (0, "2 tasks valid, 1 checked without their data\n")
    work.task("one", SUMS, doc_to_text="{{aa}}")
    work.task("two", SUMS, metric_list=[{"metric": "exact_mach"}])
    code, out, errors = work.command("validate -C run.yaml -t one,two,sums")
    assert (code, "2 not valid" in out) == (2, True)
    assert "did you mean 'a'" in errors
    assert "did you mean 'exact_match'" in errors
    assert not work.take("loads")


@pytest.mark.parametrize("command", ["validate", "run"])
def test_an_unreachable_target_is_reported(work, command):
    work.task("sums", SUMS, doc_to_target="{{a}}.25", generation_kwargs={"until": ["."]})
    code, _, errors = work.command(f"{command} -C run.yaml")
    assert (code, errors.count("warning: sums: no reply can match the target '0.25'")) == (0, 1)


def test_settings_without_effect_are_reported(work):
    work.task("zero", SUMS, num_fewshot=0)
    assert "num_fewshot 2 does not apply" in work.command("-C run.yaml -t zero -f 2")[2]
    errors = work.command("-C run.yaml -t odd --gen_kwargs top_k=1 --metadata a=1")[2]
    assert "gen_kwargs has no effect" in errors
    assert "metadata is only recorded" in errors


def test_prompts_go_to_a_file_without_a_model(work):
    assert work.command("prompts -C run.yaml -t sums -f 2 -L 3 --split test --file p.jsonl")[0] == 0
    assert not work.take("loads")
    lines = [json.loads(line) for line in (work.path / "p.jsonl").read_text().splitlines()]
    samples = work.evaluate(num_fewshot=2, limit=3).tasks["sums"].samples
    assert [line["queries"][0][0] for line in lines] == [s.example.queries[0][0] for s in samples]
    assert "Is 0 odd?\n--- continuations ---\n' no'" in work.command("prompts -C run.yaml -L 1")[1]


def test_settings_that_print(work):
    _, out, errors = work.command("-C run.yaml -t sums")
    assert ("Q: 0+100" in out, "# default" in out, errors) == (False, False, "")
    _, out, errors = work.command("-C run.yaml -t sums -w --show_config -v info")
    assert "Q: 0+100" in out
    assert 'model: "scripted"  # run.yaml' in out
    assert errors == "info: sums: 12 requests to run, 0 stored\n"


@pytest.mark.parametrize("line", ["-C nowhere.yaml", "-C run.yaml -L many", "run", "-t nothing"])
def test_a_fault_is_one_message(work, line):
    code, out, errors = work.command(line)
    assert (code, out) == (2, "")
    assert errors.startswith("harness: error: ")
    assert "Traceback" not in errors


def test_a_failed_task_leaves_the_others_table(work, monkeypatch):
    monkeypatch.setenv("FAULT", "refuse:Is 3 odd")
    code, out, errors = work.command("-C run.yaml")
    assert code == 2
    assert "| sums " in out
    assert "choices (partial group)" in out
    assert "document 3" in errors


def test_a_terminal_without_unicode_still_gets_its_table(work, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    out, _ = work.start("-C run.yaml -t odd -w --system_instruction Café.").communicate()
    assert "Caf\\xe9." in out
    assert "| odd " in out


def test_progress_in_a_log_goes_on_across_short_tasks(work, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LOG_LINES", 0.05)
    monkeypatch.setenv("PAUSE", "0.005")
    for number in range(12):
        work.task(f"short{number}", CHOICE, doc_to_text=f"{number}: {{{{a}}}}")
    lines = work.command("-C run.yaml -t short* --limit 2")[2].splitlines()
    assert all(
        re.fullmatch(r"\[\d\d:\d\d\] \d+ of 12 tasks done.*short\d+", line) for line in lines
    )
    assert len({line.split()[1] for line in lines}) > 2


def test_the_time_left_follows_tokens():
    line = progress.ProgressLine(lambda: None)
    short, long = (Generate("x" * size, Decoding(max_tokens=1)) for size in (400, 39_600))
    line.plan("short", [short])
    line.plan("long", [long])
    line.answered("short", short, Reply("y", reply_tokens=1))
    assert ", 1%, about" in line.text("long")


def test_groups_fold_and_notes_merge(work):
    for name in "abcde":
        work.task(name, SUMS)
    group = "group: five\ntask: [a, b, c, d, e]\naggregate_metric_list: [{metric: exact_match}]"
    work.write("tasks/five.yaml", group)
    line = """-C run.yaml -t five -a 'reply={"text":"1","finish":"length"}'"""
    out = work.command(line)[1]
    assert [row.split()[1] for row in out.splitlines()[2:] if row.startswith("|")] == ["five"]
    assert "5 tasks (a, ...): 60 of 60 replies were cut off unfinished" in out
    assert "(max_gen_toks 256) may hold the score down" in out
    assert "| e " in work.command(f"{line} --show_subtasks")[1]


def test_the_verdict_comes_last_in_colour_and_in_the_job_summary(work, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    work.task("<b>[x](y)", SUMS)
    work.write("gate.yaml", "model: scripted\nexpect: {'<b>[x](y)': {exact_match: {min: 0.9}}}")
    code, out, _ = work.command("-C gate.yaml -t tasks")
    assert (code, out.splitlines()[-1]) == (1, out.splitlines()[0])
    assert "\x1b" not in out
    assert "31mRegression" in rendered([Lines(["Regression: x"], "regression")], "colour")
    written = (work.path / "summary.md").read_text()
    assert "| \\<b\\>\\[x\\](y)" in written
    assert "    Regression: <b>" in written
    work.command("-C gate.yaml -t tasks --job_summary false")
    assert (work.path / "summary.md").read_text() == written


def test_ls_takes_a_pattern_and_says_what_each_task_is(work):
    rows = work.command("ls gsm sums --include_path tasks")[1].splitlines()[2:]
    assert [row.split()[:4] for row in rows] == [
        ["gsm8k", "generation", "5", "1,319"],
        ["sums", "generation", "0", "12"],
    ]
    assert "Grade-school" in rows[0]
    assert "include_path" in work.command("-t nothing")[2]


def test_help_has_groups_examples_and_every_backend(work, capsys):
    with pytest.raises(SystemExit):
        work.command("run --help")
    text = capsys.readouterr().out
    assert all(part in text for part in ("Gates and the report:", "examples:", "-M BACKEND"))
    assert all(name in re.sub(r"-\n +", "-", text) for name in BACKENDS if "-completions" in name)


@pytest.mark.parametrize("tasks", ["tasks", "tasks/*.yaml", "one,two,three,sums", "all", "bad"])
def test_validate_names_every_broken_file(work, tasks):
    work.write("tasks/one.yaml", "task: one\ntag: bad\ndoc_to_text: [")
    work.task("two", SUMS, tag="bad", num_fewshots=1)
    work.task("three", SUMS, tag="bad", doc_to_text="{{aa}}")
    work.write("tasks/all.yaml", "group: all\ntask: [one, two, three]")
    code, _, errors = work.command(f"validate -C run.yaml -t {tasks}")
    assert code == 2
    assert [errors.count(f"{name}.yaml:") for name in ("one", "two", "three")] == [1, 1, 1]
