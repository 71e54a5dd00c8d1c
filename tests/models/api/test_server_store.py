"""Responses stored from a server, which may change its model and keep its name."""

import random
import re

import pytest

from harness_config import ConfigError
from harness_runner import IncompleteRunError
from tests.runner.workspace import SUMS, installed, work  # noqa: F401

DOCUMENTS = 60
KEEPING = pytest.mark.parametrize("keeping", [{"output_path": "out"}, {"use_cache": "db"}], ids=str)


def right(a, b):
    return str(a + b)


def wrong_on_one_in(n):
    return lambda a, b: str(a + b) if a % n else "0"


class Deployment:
    """A server with a model that can be replaced, and a run's settings for it."""

    def __init__(self, server, workspace):
        self.server, self.work, self.model, self.refused = server, workspace, right, None
        server.script = self._answer
        workspace.documents(DOCUMENTS)
        workspace.task("more", SUMS, doc_to_text="More: {{a}}+{{b}}\nA:")
        arguments = f"  model: m\n  base_url: {server.url}\n  tokenizer_backend: none\n"
        head = "model: local-completions\ninclude_path: tasks\ntasks: sums\nmodel_args:\n"
        workspace.write("run.yaml", head + arguments + "  num_concurrent: 1\n")

    def _answer(self, body):
        if self.refused and self.refused in body["prompt"]:
            return self.server.refuses(400)
        return self.server.says(self.model(*map(int, re.findall(r"\d+", body["prompt"]))))

    def run(self, **settings):
        """The score of `sums`, and how many of its replies came from the store."""
        self.server.calls.clear()
        run = self.work.evaluate(**settings)
        return run.score("sums", "exact_match").value, run.tasks["sums"].counts.cached

    def fail_once(self, refused="Q: 7+", **settings):
        self.refused = refused
        with pytest.raises(IncompleteRunError):
            self.run(**settings)
        self.refused = None


@pytest.fixture
def deployed(server, work):  # noqa: F811
    return Deployment(server, work)


@KEEPING
def test_a_replaced_model_is_never_scored_with_the_old_replies(deployed, keeping, caplog):
    deployed.fail_once(**keeping)
    deployed.model = wrong_on_one_in(1)
    assert deployed.run(**keeping) == (0, 0)
    assert "sums: the server does not repeat its stored responses" in caplog.text
    assert len(deployed.server.bodies) < 1.5 * DOCUMENTS


@KEEPING
def test_an_unchanged_server_resumes(deployed, keeping):
    deployed.fail_once(**keeping)
    assert deployed.run(**keeping) == (1, DOCUMENTS - 1)
    assert len(deployed.server.bodies) <= DOCUMENTS / 3


def test_a_noisy_server_resumes(deployed):
    luck = random.Random(0)
    deployed.model = lambda a, b: str(a + b + (luck.random() < 0.05))
    deployed.work.documents(150)
    deployed.fail_once(output_path="out")
    assert deployed.run(output_path="out")[1] == 149


def test_a_model_that_comes_back_finds_its_replies(deployed):
    for cached in (0, DOCUMENTS):
        for deployed.model, score in ((right, 1), (wrong_on_one_in(4), 0.75)):
            assert deployed.run(use_cache="db") == (score, cached)


def test_a_task_that_finished_in_a_failed_run_gets_the_new_models_score(deployed):
    settings = {"output_path": "out", "tasks": "sums,more", "limit": 20}
    deployed.model = wrong_on_one_in(2)
    deployed.fail_once("More: 7+", **settings)
    deployed.model = right
    assert deployed.run(**settings) == (1, 0)


@pytest.mark.parametrize(
    ("option", "broken"),
    [("--eval-output-path=out", DOCUMENTS), ("--eval-use-cache=db", 2)],
    ids=["one wrong reply", "cached"],
)
def test_after_exit_first_the_repaired_model_is_scored(
    deployed, pytester, monkeypatch, option, broken
):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    gate = '--eval-expect={"sums": {"exact_match": {"min": 1}}}'
    words = ("-pharness_runner.pytest_plugin", "--eval-config=run.yaml", "--eval-tasks=sums,more")
    deployed.model = wrong_on_one_in(broken)
    pytester.runpytest(*words, gate, option, "-x").assert_outcomes(failed=1)
    deployed.model = right
    pytester.runpytest(*words, gate, option, "-x").assert_outcomes(passed=2)


def test_a_server_that_answers_nothing_confirms_nothing(deployed):
    deployed.run(use_cache="db", limit=5)
    deployed.refused = "Q"
    with pytest.raises(IncompleteRunError, match="cannot be checked against the server"):
        deployed.run(use_cache="db", limit=5)
    deployed.refused = None
    assert deployed.run(use_cache="db", limit=5) == (1, 5)


def test_replies_that_never_repeat_stop_the_run_with_both_ways_on(deployed):
    luck = random.Random(0)
    deployed.model = lambda a, b: str(luck.getrandbits(30))
    settings = {"use_cache": "db", "gen_kwargs": "temperature=1"}
    deployed.run(**settings)
    with pytest.raises(ConfigError, match=r"stored_responses: .* 60 .*`reuse`.*`refresh`"):
        deployed.run(**settings)
    assert deployed.run(**settings, stored_responses="reuse") == (0, DOCUMENTS)
    assert not deployed.server.bodies
    deployed.model = right
    assert deployed.run(**settings, stored_responses="refresh") == (1, 0)
    assert len(deployed.server.bodies) == DOCUMENTS
    assert deployed.run(**settings, stored_responses="reuse") == (1, DOCUMENTS)


def test_reuse_does_not_pick_another_models_replies(deployed):
    for deployed.model in (right, wrong_on_one_in(1), right):
        deployed.run(use_cache="db")
    assert deployed.run(use_cache="db", stored_responses="reuse") == (1, DOCUMENTS)


def test_a_server_that_now_refuses_half_the_prompts_has_changed(deployed):
    deployed.run(use_cache="db")
    answer = deployed.server.script
    is_filtered = re.compile(r"Q: \d*[13579]\+").match
    deployed.server.script = lambda body: (
        deployed.server.refuses(400) if is_filtered(body["prompt"]) else answer(body)
    )
    with pytest.raises(IncompleteRunError, match="of 60 requests got no answer"):
        deployed.run(use_cache="db")
