import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_config import ConfigError, EvaluatorConfig
from harness_runner import evaluate, load_run, load_runs, sweep
from harness_runner.display.report.curves import curves_of
from harness_runner.evaluation.sweeps import runs_of
from harness_runner.results.steps import step_in, training_of
from harness_runner.storage.files import RunFiles
from tests.runner.workspace import SUMS

STEPS = ["step0", "step4", "step12"]
SWEEP = "-C run.yaml --sweep weights=ckpt/step* -o out -s"


@pytest.fixture(autouse=True)
def checkpoints(work):
    for step in STEPS:
        work.write(f"ckpt/{step}/weights", step)
    work.write("ckpt/step4.log", "")


def saved(work, folder="out"):
    return sorted(
        str(file.relative_to(work.path)) for file in work.path.glob(f"{folder}/*/*.json*")
    )


def test_each_run_equals_a_separate_one(work):
    code, out, _ = work.command(SWEEP)
    assert code == 0
    assert [line.split()[1] for line in out.splitlines()[2:5]] == STEPS
    for step in STEPS:
        work.command(f"-C run.yaml -a weights=ckpt/{step} -o alone/{step} -s")
        assert work.outcome(f"out/{step}") == work.outcome(f"alone/{step}")


def test_run_again_it_evaluates_saves_and_tracks_only_what_is_new(work):
    tracked = []

    class Tracker:
        def harness_sinks(self, config):
            return [lambda run: tracked.append(run.config.step)]

    config = work.config(sweep="weights=ckpt/step*", output_path="out", log_samples=True)
    sweep(config, plugins=[Tracker()])
    before, _ = saved(work), work.take("loads")
    work.write("ckpt/step8/weights", "")
    runs = sweep(config, plugins=[Tracker()])
    assert ([run.step for run in runs], tracked) == ([0, 4, 8, 12], [0, 4, 12, 8])
    assert [file for file in saved(work) if "step8" not in file] == before
    assert len(work.take("loads")) == 3


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_under_pytest_each_is_an_item(work, pytester, workers):
    words = [
        "--eval-config=run.yaml",
        "--eval-sweep=weights=ckpt/step*",
        "--eval-log-samples",
        "-v",
        *workers,
    ]
    result = pytester.runpytest_subprocess(
        *words, "--eval-output-path=items", "--eval-report=r.html"
    )
    result.assert_outcomes(passed=9)
    result.stdout.fnmatch_lines(["*sums[[]step12[]]*", "| step4 *"])
    work.command(SWEEP)
    assert all(work.outcome(f"items/{step}") == work.outcome(f"out/{step}") for step in STEPS)
    assert "<polyline" in (work.path / "r.html").read_text()
    pytester.runpytest_subprocess(*words, "--eval-output-path=one", "-k", "step12").assert_outcomes(
        passed=3
    )
    assert [path.name for path in (work.path / "one").iterdir()] == ["step12"]


def test_gates_hold_for_each_and_the_last_failed_run_again(work, pytester):
    work.documents(40)
    values = {
        run.label: run.score("sums", "exact_match").value
        for run in sweep(work.config(sweep="weights=ckpt/step*"))
    }
    best = max(values.values())
    failing = sum(value < best for value in values.values())
    words = ["--eval-config=run.yaml", "--eval-tasks=sums", "--eval-sweep=weights=ckpt/step*"]
    words.append(f"--eval-expect={json.dumps({'sums': {'exact_match': {'min': best}}})}")
    assert failing
    pytester.runpytest(*words).assert_outcomes(failed=failing, passed=3 - failing)
    pytester.runpytest(*words, "--lf").assert_outcomes(failed=failing)


def test_a_broken_checkpoint_does_not_stop_the_rest(work, pytester):
    models = (
        "[{label: a}, {label: broken, "
        "model: hf, model_args: {pretrained: ./ckpt/step0}}, {label: c}]"
    )
    work.write("models.yaml", f"model: scripted\ninclude_path: tasks\ntasks: sums\nsweep: {models}")
    code, out, errors = work.command("-C models.yaml")
    assert (code, "| a " in out, "| c " in out, "harness: error: broken: " in errors) == (
        2,
        True,
        True,
        True,
    )
    pytester.runpytest("--eval-config=models.yaml").assert_outcomes(passed=2, failed=1)


def test_data_and_prompts_are_made_once_unless_metadata_is_swept(work):
    work.write(
        "tasks/make.py",
        "def rows(size=2):\n    print('made')\n"
        "    return {'test': [{'a': n, 'b': 1} for n in range(size)]}",
    )
    work.write(
        "tasks/made.yaml",
        "task: made\ninclude: sums.yaml\ncustom_dataset: !function make.rows\ndataset_kwargs: null",
    )
    assert work.command("-C run.yaml -t made --sweep weights=1,2,3")[1].count("made\n") == 1
    runs = sweep(work.config(tasks="made", sweep="metadata.size=3,5"))
    assert [(run.step, run.tasks["made"].documents) for run in runs] == [(3, 3), (5, 5)]


def test_two_revisions_in_one_folder_are_no_reruns(work):
    for revision in ("step12", "step4", "step4"):
        work.command(f"-C run.yaml -a revision={revision} -o plain")
    assert [run.label for run in load_runs("plain")] == [
        "org/scripted@step4",
        "org/scripted@step12",
    ]


def test_compare_takes_the_folder(work):
    work.task("=1+1", SUMS)
    work.command(f"{SWEEP} -t =1+1,choices")
    text = work.command("compare out")[1]
    assert [line.split()[1] for line in text.splitlines()[2:]] == STEPS
    assert work.command("compare out/step0 out/step4 out/step12")[1] == text
    rows = [*csv.DictReader(io.StringIO(work.command("compare out --format csv")[1]))]
    assert (rows[0]["task"], rows[-1]["step"]) == ("'=1+1", "12")
    assert [
        run["step"] for run in json.loads(work.command("compare out --format json")[1])["runs"]
    ] == [0, 4, 12]


def test_frames_and_short_forms(work):
    fresh = sweep(work.config(sweep="weights=ckpt/step*", output_path="out", log_samples=True))
    loaded = load_runs("out")
    assert fresh.scores_frame().equals(loaded.scores_frame())
    assert fresh.samples_frame().equals(loaded.samples_frame())
    assert len(fresh.samples_frame().query("task == 'sums'")) == 36
    assert repr(fresh) == "<3 runs: step0, step4, step12>"
    assert len(repr(fresh[0])) < 120
    assert "<table" in fresh[0]._repr_html_()


def test_trackers_get_one_run_with_steps(work):
    configs = runs_of(
        work.config(sweep="revision=step1,step20", wandb_args="project=p", output_path="o")
    )
    assert ([c.step for c in configs], len({c.wandb_args["id"] for c in configs})) == ([1, 20], 1)


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ("weights=nothing*", "nothing matches"),
        ("weights", "expected one key"),
        ("x=a,A", "both be called"),
        ([{"model": "hf"}], "needs the key 'label'"),
    ],
)
def test_mistakes(work, value, problem):
    with pytest.raises(ConfigError, match=problem):
        sweep(work.config(), sweep=value)


@pytest.mark.parametrize(
    ("swept", "labels"),
    [
        ("base_url=http://me:SECRET@a:1,http://me:SECRET@b:1", ["a:1", "b:1"]),
        ("base_url=http://me:SECRET@a/v1,http://b/v1?key=SECRET", ["http://a/v1", "http://b/v1"]),
        ("base_url=http://me:SECRET@a,http://you:SECRET@a", ["http://a-1", "http://a-2"]),
        ("api_key=SECRET-1,SECRET-2", ["api_key-1", "api_key-2"]),
        (f"x=sk-SECRET{'a' * 20},sk-SECRET{'b' * 20}", ["x-1", "x-2"]),
        ("base_url=me:SECRET@a:1/v1,b/v1?key=SECRET", ["base_url-1", "base_url-2"]),
        ("base_url=http://me:1#SECRET@a:1,http://me:x/?SECRET@b:1", ["a:1", "b:1"]),
        ('header={"A":"SECRET1","B":"SECRET2"},{"A":"SECRET3"}', ["header-1", "header-2"]),
        ('x={"n":1,"api_key":"SECRET"},{"n":2}', ['{"n":1}', '{"n":2}']),
        ('[{"label":"http://me:SECRET@a/x?k=SECRET"}]', ["http://a/x"]),
        ('[{"label":"me:SECRET@a/x"},{"label":"api_key=SECRET"}]', ["a/x", "api_key=***"]),
    ],
)
def test_a_swept_secret_is_in_no_label(work, swept, labels):
    options = f"--sweep '{swept}' -o out --report r.html --show_config"
    code, out, errors = work.command(f"-C run.yaml -t sums {options}")
    assert (code, sorted(run.label for run in load_runs("out"))) == (0, labels)
    files = [file for file in work.path.rglob("*") if file.is_file()]
    assert "SECRET" not in f"{out}{errors}{files}{[file.read_bytes() for file in files]}"


def test_two_trainings_in_one_folder_are_two_curves(work):
    for path in ("a/step1", "a/step2", "a/step3", "b/step1", "b/step2"):
        work.write(f"runs/{path}/weights", path)
    for pattern, folder in [("a/step*", "out"), ("b/step*", "out"), ("*/step*", "together")]:
        work.command(f"-C run.yaml -t sums --sweep weights=runs/{pattern} -o {folder}")
    for folder in ("out", "together"):
        runs = load_runs(folder)
        assert [run.step for run in runs] == [1, 2, 3, 1, 2]
        assert [len(curve.points) for curve in curves_of(runs)] == [3, 2]
    assert "step2 (runs/b)" in work.command("compare out")[1]
    tracked = runs_of(work.config(sweep="weights=runs/*/step*", wandb_args="project=p"))
    assert len({config.wandb_args["id"] for config in tracked}) == 2


@pytest.mark.parametrize(
    "paths",
    [
        ("out/checkpoint-500", "./out/checkpoint-1000/", "out/final"),
        ("out/epoch_1-step_500/hf", "out/epoch_2-step_1000/hf"),
        ("out/500", "out/1000"),
    ],
)
def test_these_are_one_training(paths):
    assert len({training_of(EvaluatorConfig(model_args={"pretrained": p})) for p in paths}) == 1


@pytest.mark.parametrize(
    ("label", "step"),
    [
        ("step_500-epoch_2", 500),
        ("epoch=2-step=500", 500),
        ("epoch2", 2),
        ("step-50K-105b", 50_000),
        ("step-1.5k", 1500),
        ("step1M", 10**6),
        ("step12,000", 12_000),
        ("step100-tokens2M", 100),
        ("step5.merged", 5),
    ],
)
def test_a_label_s_step(label, step):
    assert step_in(label) == step


def test_steps_with_units_run_in_order(work):
    steps = ["step900", "step1k", "step1.25k", "step1.5k", "step500k", "step2M"]
    for step in steps:
        work.write(f"units/{step}/weights", step)
    assert [run.label for run in runs_of(work.config(sweep="weights=units/*"))] == steps


def test_a_corrected_step_replaces_the_old_one(work):
    for step in (5, 50):
        sweep(work.config(sweep=[{"label": "a", "step": step}], output_path="out"))
    assert [run.step for run in load_runs("out")] == [50]


def test_a_cached_run_with_another_label_is_saved(work):
    for label in ("a", "b", "b"):
        work.evaluate(label=label, output_path="out", use_cache="cache.sqlite")
    assert ([run.label for run in load_runs("out")], len(saved(work))) == (["a", "b"], 2)


@pytest.mark.parametrize("label", [None, "mine"])
def test_a_model_in_memory_at_three_steps_gives_a_curve(work, label):
    for step in (10, 20, 20, 100):
        evaluate(
            work.config(), lambda _: "1", tasks="sums", step=step, label=label, output_path="o"
        )
    assert [run.step for run in load_runs("o")] == [10, 20, 100]
    assert curves_of(load_runs("o"))[0].title.endswith("by step")
    code, out, _ = work.command("compare o")
    assert (code, len({line.split("|")[1] for line in out.splitlines()[2:5]})) == (0, 3)


def test_only_a_sink_that_failed_is_called_again(work):
    calls = []

    def tracker(run):
        calls.append("tracker")

    def upload(run):
        calls.append(sorted(file.suffix for file in run.files))
        if len(calls) < 3:
            raise OSError("no network")

    class Plugin:
        def harness_sinks(self, config):
            return [tracker, upload]

    config = work.config(tasks="sums", sweep="weights=1", output_path="out", log_samples=True)
    assert [len(sweep(config, plugins=[Plugin()])[0].notices) for _ in range(3)] == [1, 0, 0]
    assert calls == ["tracker", *[[".json", ".jsonl", ".yaml"]] * 2]


def test_results_are_in_a_visible_folder_and_a_hidden_one_is_still_used(work):
    config = work.config(tasks="sums", sweep=[{"label": "./q5"}], output_path="out")
    sweep(config)
    (work.path / "out/q5").rename(work.path / "out/.__q5")
    assert load_run("out").label == "./q5"
    work.take("asked")
    [again] = sweep(config)
    assert (work.take("asked"), again.files[0].parent.name) == ([], "q5")
    assert load_run("out").files[0] == again.files[0]


@given(st.text("./_q", min_size=1))
def test_no_model_s_folder_is_hidden(name):
    assert not RunFiles.of(Path("out"), name).folder.name.startswith(".")
