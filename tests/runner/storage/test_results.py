"""The files that a run writes."""

import json
import shutil
from pathlib import Path

import attrs
import pytest

from harness_runner import make_table
from harness_runner.evaluation.recorder import Finished, Recorder
from harness_runner.storage.files import write_atomically
from harness_runner.storage.loading import load_run
from harness_runner.storage.samples_file import from_lines
from tests.runner.workspace import SUMS

STORED = Path(__file__).with_name("format_1")


def test_lm_evals_layout_and_keys(work):
    run = work.evaluate(output_path="out", log_samples=True, samples={"sums": [9, 4]})
    names = sorted(file.name.rpartition("_")[0] for file in Path("out/org__scripted").iterdir())
    assert names == ["config", "results", "samples_big", "samples_odd", "samples_sums"]
    saved = work.results("out")
    assert saved["results"]["odd"]["acc,none"] == run.score("odd", "acc").value
    assert saved["group_subtasks"] == {"choices": ["odd", "big"]}
    assert saved["n-samples"]["sums"] == {"original": 12, "effective": 2}
    assert (saved["format_version"], saved["status"]) == (2, "complete")
    assert saved["config"]["model_sha"] == "abc123"
    assert "harness-tasks" in saved["harness"]["library_versions"]
    task = saved["harness"]["tasks"][0]
    assert len(task["data_hash"]) == len(task["prompts_hash"]) == 64
    assert task["seconds"].keys() == {"prepare", "model", "score"}
    assert task["counts"].keys() >= {"truncated", "unfinished", "empty"}
    logged = work.samples("out", "sums")
    assert [(line["doc_id"], line["doc"]["a"]) for line in logged] == [(4, 4), (9, 9)]
    assert logged[0]["arguments"]["gen_args_0"]["arg_0"] == "Q: 4+116\nA:"


def test_an_output_path_that_names_a_file(work):
    work.evaluate(output_path="out/mine.json")
    assert json.loads(work.latest("out", "mine_*.json").read_text())["status"] == "complete"


def test_results_are_saved_after_each_task(work, monkeypatch):
    from harness_runner.evaluation.evaluator import Evaluator

    seen, run = [], Evaluator.run

    def watched(*arguments):
        saved = work.results("out") if [*work.path.rglob("results_*")] else {}
        seen.append((saved.get("status"), [*saved.get("configs", ())]))
        return run(*arguments)

    monkeypatch.setattr(Evaluator, "run", watched)
    work.evaluate(output_path="out")
    assert seen == [(None, []), ("running", ["odd"]), ("running", ["odd", "big"])]


def test_saving_costs_in_proportion_to_the_tasks(work):
    run = work.evaluate(tasks="sums")
    recorder, sizes = Recorder(work.config(output_path="out")), set()
    for number in range(200):
        recorder.add(Finished(attrs.evolve(run.tasks["sums"], name=f"task{number}"), run.model))
        sizes.add(work.latest("out", "results_*").stat().st_size)
    assert len(work.results("out")["results"]) > 200 * 2 / 3
    assert sum(sizes) < 3 * recorder.save(recorder.results()).files[0].stat().st_size


def test_predict_only_saves_replies_without_scores(work):
    run = work.evaluate(tasks="sums", predict_only=True, output_path="out")
    assert "12 responses, not scored" in make_table(run)
    assert all(line["resps"] and not line["metrics"] for line in work.samples("out", "sums"))


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    def pieces():
        yield "half"
        raise KeyboardInterrupt

    write_atomically(tmp_path / "file", ["whole"])
    with pytest.raises(KeyboardInterrupt):
        write_atomically(tmp_path / "file", pieces())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["whole"]


def test_a_name_cannot_lead_out_of_output_path(work):
    work.task("escape", SUMS, task="../../up")
    code, _, errors = work.command("-C run.yaml -t tasks/escape.yaml -o a/b/out -s")
    files = [file for file in (work.path / "a").rglob("*") if file.is_file()]
    assert all(file.parent == work.path / "a/b/out/org__scripted" for file in files)
    assert files if code == 0 else "escape.yaml" in errors


def test_a_key_that_is_also_a_word_or_number_garbles_nothing(work):
    run = work.evaluate(output_path="out", model_args="api_key=results,token=333333")
    assert work.results("out")["results"]["odd"]["acc,none"] == run.score("odd", "acc").value


def test_a_stored_run_of_format_1_still_opens(work):
    shutil.copytree(STORED, "stored")
    stored, fresh = load_run("stored"), work.evaluate(limit=3)

    def rounded(owner):
        return [attrs.evolve(s, stderr=s.stderr and round(s.stderr, 12)) for s in owner.scores]

    assert rounded(stored.groups["choices"]) == rounded(fresh.groups["choices"])
    for name, task in fresh.tasks.items():
        assert rounded(stored.tasks[name]) == rounded(task)
        responses = [sample.responses for sample in from_lines(work.samples("stored", name))]
        assert responses == [sample.responses for sample in task.samples]


def test_a_stored_cache_and_config_of_format_1_still_serve(work):
    shutil.copytree(STORED, "stored")
    assert work.command(f"-C {work.latest('stored', 'config_*')} -o again")[0] == 0
    again = work.results("again")["results"]
    for name, scores in work.results("stored")["results"].items():
        assert scores.items() <= again[name].items()
    assert not work.take("loads")
