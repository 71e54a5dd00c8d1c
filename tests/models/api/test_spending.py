"""What a server bills, what the cap allows, and replies that are long."""

import json
import threading
from pathlib import Path

import pytest

from harness_config import Chat, ConfigError, HarnessError
from harness_models import Decoding, Generate
from harness_runner import evaluate, make_table

A_CALL_COSTS_1 = "input=100000,output=100000"


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tasks").mkdir()

    def run(model="local-chat-completions", *, tasks=1, documents=20, keys="", **settings):
        for n in range(tasks):
            rows = "".join(f"Q{n}.{row}?,fine\n" for row in range(documents))
            Path(f"tasks/{n}.csv").write_text(f"q,a\n{rows}")
            head = f"task: t{n}\ndataset_path: {n}.csv\ndoc_to_text: q\ndoc_to_target: a\n"
            Path(f"tasks/{n}.yaml").write_text(head + keys)
        if str(model).endswith("completions"):
            settings["model_args"] = {"model": "m", "base_url": server.url}
        return evaluate(model, tasks="tasks", **settings)

    return run


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 990}},
        {"completion_tokens": 10, "total_tokens": 1007},
        {"completion_tokens": 600, "reasoning_tokens": 400, "total_tokens": 1007},
        {"completion_tokens": 1000, "completion_tokens_details": {"reasoning_tokens": 990}},
    ],
    ids=["xAI", "Gemini", "little reasoning", "OpenAI"],
)
def test_reasoning_is_billed_once_wherever_it_is_counted(run, server, usage):
    server.script = lambda body: server.says("fine") | {"usage": {"prompt_tokens": 7, **usage}}
    with pytest.raises(HarnessError, match="stopped after spending 5, of 5"):
        run(prices="input=0,output=1000", max_cost=5, output_path="out")
    assert len(server.bodies) == 5


def test_trials_failures_and_checks_are_billed(run, server):
    def script(body):
        is_filtered = "Q0.3?" in str(body)
        return server.says("fine, and", "content_filter" if is_filtered else "length")

    server.script = script
    for _ in range(2):
        server.calls.clear()
        cost = run(prices=A_CALL_COSTS_1, max_failed=1, use_cache="db").costs["model"]
        assert cost.requests == round(cost.money) == len(server.bodies) > 20


def test_a_cap_needs_the_prices_of_every_model_that_is_not_local(run, server):
    judge = {"judge_model": "dummy", "judge_prices": A_CALL_COSTS_1}
    with pytest.raises(ConfigError, match="prices: max_cost needs those of m"):
        run(**judge, max_cost=5, output_path="out")
    assert not server.bodies
    assert run("dummy", **judge, max_cost=5, output_path="out").passed


def test_a_function_costs_what_it_counts_or_nothing(run):
    def counting(prompt):
        return {"text": "fine", "usage": {"prompt_tokens": 7, "completion_tokens": 3}}

    assert run(counting, prices=A_CALL_COSTS_1).costs["model"].money == pytest.approx(20)
    silent = run(lambda prompt: "fine", prices=A_CALL_COSTS_1)
    assert silent.costs["model"].money is None
    assert "tokens" not in make_table(silent)
    capped = {"prices": A_CALL_COSTS_1, "max_cost": 5, "output_path": "out"}
    with pytest.raises(HarnessError, match="stopped after spending 5, of 5"):
        run(counting, **capped)
    with pytest.raises(ConfigError, match=r"max_cost: .* must return .*usage"):
        run(lambda prompt: "fine", **capped)


@pytest.mark.parametrize("keeping", [{"output_path": "out"}, {"use_cache": "db"}], ids=str)
def test_a_capped_run_that_is_resumed_ends_and_wastes_little(run, server, keeping):
    settings = {"tasks": 10, "documents": 20, "prices": A_CALL_COSTS_1, "max_cost": 80, **keeping}
    for _ in range(2):
        with pytest.raises(HarnessError, match="max_cost"):
            run(**settings)
    assert run(**settings).passed
    assert len(server.bodies) < 1.3 * 200


def test_a_cap_too_small_for_the_check_says_so(run, server):
    run(use_cache="db")
    with pytest.raises(HarnessError, match=r"would all go on checking .* stored_responses"):
        run(use_cache="db", prices=A_CALL_COSTS_1, max_cost=15)
    assert len(server.bodies) == 20


@pytest.mark.parametrize(
    "refusal",
    [
        "max_tokens is too large: 32768. This model supports at most 16384 completion tokens.",
        "<400> Range of max_tokens should be [1, 16384]",
        "max_tokens: 32768 > 16,384, which is the most output tokens for model-3-20241022",
        "maxOutputTokens is 32768 but the range is from 1 (inclusive) to 16385 (exclusive)",
    ],
)
def test_the_output_cap_that_a_refusal_names_is_used(run, server, refusal):
    def script(body):
        return server.says("fine") if body["max_tokens"] <= 16384 else server.refuses(400, refusal)

    server.script = script
    results = run(keys="generation_kwargs: {max_gen_toks: 32768}", batch_size=1)
    assert "refused max_gen_toks 32768, so the limit was 16384" in make_table(results)
    assert len(server.bodies) <= 23


def test_a_prompt_s_length_is_not_taken_for_an_output_cap(run, server):
    refusal = "max_tokens is too large: the context is 4096 tokens, and the prompt has 900"
    server.script = lambda body: server.refuses(400, refusal)
    with pytest.raises(HarnessError, match="context is 4096"):
        run(keys="generation_kwargs: {max_gen_toks: 4096}", documents=1)
    assert {body["max_tokens"] for body in server.bodies} == {4096}


def streaming(server, deltas, *, then=("stop",), pause=0.0):
    """As OpenAI streams. Unasked, it is silent for as long, and then sends all at once."""

    def events():
        for delta in deltas:
            threading.Event().wait(pause)
            yield {"choices": [{"index": 0, "delta": delta}], "usage": None}
        for finish in then:
            yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
            yield {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": len(deltas)}}

    def script(body):
        if not body.get("stream"):
            threading.Event().wait(pause * len(deltas))
            return server.says("unstreamed")
        lines = (f"data: {json.dumps(event)}\n\n".encode() for event in events())
        return 200, lines, {"Content-Type": "text/event-stream"}

    server.script = script


@pytest.fixture
def ask(server, outcomes):
    def ask(**model_args):
        request = Generate(Chat.of([{"role": "user", "content": "?"}]), Decoding(max_tokens=5000))
        return outcomes(server.backend("local-chat-completions", **model_args), [request])[0]

    return ask


def test_a_reply_that_takes_longer_than_the_timeout_arrives(server, ask):
    deltas = [{"role": "assistant"}, *[{"reasoning_content": "hm"}] * 12, *[{"content": "a"}] * 12]
    streaming(server, deltas, pause=0.05)
    reply = ask(timeout=1, max_retries=0)
    assert (reply.text, reply.reasoning, reply.reply_tokens) == ("a" * 12, "hm" * 12, 25)


def test_a_stream_that_stops_growing_times_out_and_is_billed(server, ask):
    streaming(server, [{"content": "a"}] * 3 + [{}] * 500, pause=0.02)
    failure = ask(timeout=0.5, max_retries=0)
    assert "timeout of 0.5 s" in failure.reason
    assert (failure.bill.calls, failure.bill.reply_tokens) == (1, 3)


def test_a_stream_that_breaks_off_is_no_reply(server, ask, clock):
    streaming(server, [{"content": "a"}], then=())
    assert "broke off" in ask(max_retries=1).reason
    assert len(server.bodies) == 2


def test_a_server_that_will_not_stream_is_asked_plainly(server, ask):
    refusal = server.refuses(400, "You must be verified to stream this model", param="stream")
    server.script = lambda body: refusal if "stream" in str(body) else server.says("fine")
    assert ask().text == "fine"


@pytest.mark.parametrize(
    "ending",
    ['event: error\ndata: {"message": "oom"}', 'data: {"object": "error", "message": "oom"}'],
)
def test_a_stream_that_ends_in_an_error_is_no_reply(server, ask, ending):
    events = ['data: {"choices": [{"delta": {"content": "Pa"}}]}', ending, "data: [DONE]"]
    body = "".join(f"{event}\n\n" for event in events).encode()
    server.script = lambda _: (200, body, {"Content-Type": "text/event-stream"})
    assert "oom" in ask(max_retries=0).reason


def test_a_stream_s_first_finish_reason_stands(server, ask):
    streaming(server, [{"content": "a"}], then=("length", "stop"))
    assert ask().finish == "length"


def test_a_function_that_turns_dear_is_stopped_within_its_calls_in_flight(run):
    def model(prompt):
        calls.append(prompt)
        usage = {"prompt_tokens": 1, "completion_tokens": 0}
        return {"text": "fine", "usage": usage | {"reasoning_tokens": 10**6 * (len(calls) > 20)}}

    calls, settings = [], {"prices": "input=1,output=1", "max_cost": 3.5, "output_path": "out"}
    with pytest.raises(HarnessError, match=r"spending 4, of 3\.5\. model has no `revision`"):
        run(model, documents=100, batch_size=1, **settings)
