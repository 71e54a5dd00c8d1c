"""The response store as cache and as resume point."""

import sqlite3
import threading
from contextlib import closing

import pytest

from harness_config import OutputError
from harness_models import Decoding, Generate, Likelihood, ModelIdentity, Reply
from harness_models import ScoreContinuation as Pair
from harness_runner import IncompleteRunError
from harness_runner.storage import responses as store
from harness_runner.storage.responses import ResponseStore
from tests.runner.workspace import SUMS

MODEL = ModelIdentity("m", {})
SAMPLING = {"gen_kwargs": "temperature=0.7", "tasks": "sums", "use_cache": "cache.db"}


def scores(run):
    return {name: task.scores for name, task in run.tasks.items()}


def test_a_wholly_cached_run_loads_no_weights(work):
    first = work.evaluate(use_cache="cache.db")
    assert work.take("loads")
    second = work.evaluate(use_cache="cache.db")
    assert not work.take("loads")
    assert scores(second) == scores(first)
    assert second.tasks["odd"].counts.cached == 24


@pytest.mark.parametrize(
    "change",
    [
        {"model_args": "weights=other"},
        {"num_fewshot": 1},
        {"system_instruction": "Add."},
        {"apply_chat_template": True},
        {"gen_kwargs": "temperature=0.8"},
        {"gen_kwargs": "temperature=0.7,max_gen_toks=9"},
        {"gen_kwargs": "temperature=0.7,repetition_penalty=2"},
        {"seed": 7},
    ],
    ids=str,
)
def test_any_change_is_a_miss_and_both_are_kept(work, change):
    work.evaluate(**SAMPLING)
    assert work.evaluate(**SAMPLING | change).tasks["sums"].counts.cached == 0
    for settings in (SAMPLING, SAMPLING | change):
        assert work.evaluate(**settings).tasks["sums"].counts.cached == 12


def test_a_changed_template_is_a_miss(work):
    work.evaluate(**SAMPLING)
    work.task("sums", SUMS, doc_to_text="Q: {{a}}+{{b}}\nAnswer:")
    assert work.evaluate(**SAMPLING).tasks["sums"].counts.cached == 0


@pytest.mark.parametrize("prefix", ["caches/", "caches/deep/gpt2", "tasks"])
def test_use_cache_takes_lm_evals_prefixes(work, prefix):
    work.evaluate(use_cache=prefix, tasks="sums")
    assert work.evaluate(use_cache=prefix, tasks="sums").tasks["sums"].counts.cached == 12


@pytest.mark.parametrize("keeping", [{"output_path": "out"}, {"use_cache": "cache.db"}], ids=str)
def test_one_refusal_fails_its_task_and_the_rest_is_kept(work, monkeypatch, keeping):
    with monkeypatch.context() as patch, pytest.raises(IncompleteRunError) as caught:
        patch.setenv("FAULT", "refuse:Q: 7+")
        work.evaluate(**keeping)
    assert "sums: 1 of 12 requests got no answer\n  document 7: refused" in str(caught.value)
    assert [t.status for t in caught.value.results.tasks.values()].count("complete") == 2
    work.take("asked")
    assert work.evaluate(**keeping).passed
    assert len(work.take("asked")) == 1
    assert not [*work.path.rglob(".resume*")]


def test_another_run_into_the_folder_leaves_an_unfinished_one_resumable(work, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(IncompleteRunError):
        patch.setenv("FAULT", "refuse:Q: 7+")
        work.evaluate(output_path="out", tasks="sums")
    work.evaluate(output_path="out", tasks="sums", limit=2)
    assert work.evaluate(output_path="out", tasks="sums").tasks["sums"].counts.cached == 11


def test_a_finished_run_is_no_cache(work):
    work.evaluate(output_path="out")
    assert work.evaluate(output_path="out").tasks["sums"].counts.cached == 0


@pytest.mark.parametrize(("gated", "asked"), [("odd", 24), ("choices", 48)])
def test_a_failed_run_keeps_no_replies_that_broke_a_gate(work, monkeypatch, gated, asked):
    settings = {"output_path": "out", "expect": {gated: {"acc": {"min": 1}}}}
    with monkeypatch.context() as patch, pytest.raises(IncompleteRunError):
        patch.setenv("FAULT", "refuse:Q: 7+")
        work.evaluate(**settings)
    work.take("asked")
    work.evaluate(**settings)
    assert len(work.take("asked")) == asked + 1


def test_where_a_context_ends_is_part_of_the_key(tmp_path):
    with closing(ResponseStore(tmp_path / "db", MODEL)) as writer:
        writer.add(Pair("Ans", "wer \ud800"), Likelihood(float("-inf"), True))
    with closing(ResponseStore(tmp_path / "db", MODEL)) as reader:
        found = reader.find([Pair("Ans", "wer \ud800"), Pair("Answ", "er \ud800")])
    assert found == {"": {Pair("Ans", "wer \ud800"): Likelihood(float("-inf"), True)}}


def test_a_response_is_saved_while_the_next_is_awaited(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SECONDS_BETWEEN_WRITES", 0.01)
    request = Generate("a", Decoding())
    with closing(ResponseStore(tmp_path / "db", MODEL)) as writer:
        writer.add(request, Reply("b"))
        with closing(ResponseStore(tmp_path / "db", MODEL)) as reader:
            looks = (threading.Event().wait(0.02) or reader.find([request]) for _ in range(500))
            assert next(filter(None, looks)) == {"": {request: Reply("b")}}


def test_a_store_that_another_run_removed_is_made_again(tmp_path):
    with closing(ResponseStore(tmp_path / "db", MODEL)) as writer:
        writer.create()
        (tmp_path / "db").unlink()
        writer.add(Pair("a", "b"), Likelihood(-1.0, False))
    assert ResponseStore(tmp_path / "db", MODEL).find([Pair("a", "b")])


def sql(script):
    with closing(sqlite3.connect("cache.db")) as database:
        database.executescript(script)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.write_text("notes\n" * 100), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:5000]), "is damaged"),
        (lambda _: sql("UPDATE responses SET response = '[1'"), "is damaged"),
        (lambda _: sql("PRAGMA application_id = 0"), "another program's database"),
        (lambda _: sql("PRAGMA user_version = 99"), "needs a newer harness"),
    ],
)
def test_an_unusable_cache_is_refused_and_left_alone(work, damage, message):
    work.evaluate(use_cache="cache.db")
    damage(file := work.path / "cache.db")
    before, _ = file.read_bytes(), work.take("loads")
    with pytest.raises(OutputError, match=f"cache.db: .*{message}"):
        work.evaluate(use_cache="cache.db")
    assert file.read_bytes() == before
    assert not work.take("loads")


def test_a_locked_cache_is_refused_before_the_model_loads(work, monkeypatch):
    monkeypatch.setattr(store, "LOCK_WAIT_SECONDS", 0.05)
    work.evaluate(use_cache="cache.db", limit=1)
    work.take("loads")
    with closing(sqlite3.connect("cache.db")) as holder:
        holder.execute("BEGIN IMMEDIATE")
        with pytest.raises(OutputError, match=r"cache\.db: .* database is locked"):
            work.evaluate(use_cache="cache.db")
    assert not work.take("loads")


def test_cache_requests(work):
    def prompts(mode, **settings):
        run = work.evaluate(tasks="sums", cache_requests=mode, **settings)
        return [sample.example.queries[0][0] for sample in run.tasks["sums"].samples]

    built = prompts("true")
    [file] = (work.path / ".cache").rglob("*.json")
    file.write_text(file.read_text().replace("A:", "Kept:"))
    assert prompts("true")[0].endswith("Kept:")
    assert prompts("true", num_fewshot=1) == prompts("false", num_fewshot=1)
    assert prompts("refresh") == prompts("true") == built
    file.write_text("{")
    assert prompts("true") == built
    work.documents(3)
    assert prompts("true") == built[:3]
    assert prompts("delete") == built[:3]
    assert not [*(work.path / ".cache").rglob("*.json")]
