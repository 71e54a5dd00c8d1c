"""Where providers depart from OpenAI's API. A scripted server gives their documented answers."""

import itertools

import pytest

from harness_config import Chat
from harness_models import Decoding, Failure, Generate

CHAT = "local-chat-completions"
BOTH = pytest.mark.parametrize("name", ["local-completions", CHAT])


def ask(*turns, seed=None, **settings):
    roles = itertools.cycle(["user", "assistant"])
    messages = [{"role": next(roles), "content": turn} for turn in turns or ["?"]]
    return Generate(Chat.of(messages), Decoding(**settings), seed)


@pytest.mark.parametrize(
    "ending",
    ["content_filter: PROHIBITED_CONTENT", "insufficient_system_resource", "SAFETY", "new"],
)
def test_an_unknown_ending_is_not_scored(server, outcomes, ending):
    server.script = lambda body: server.says("4", ending)
    (failure,) = outcomes(server.backend(CHAT), [ask()])
    assert f"finish_reason {ending}" in failure.reason


@pytest.mark.parametrize(
    ("ending", "finish"),
    [("eos", "stop"), ("eos_token", "stop"), ("model_length", "length"), ("MAX_TOKENS", "length")],
)
def test_other_names_for_the_good_endings(server, outcomes, ending, finish):
    server.script = lambda body: server.says("4", ending)
    assert outcomes(server.backend(), [ask()])[0].finish == finish


@BOTH
@pytest.mark.parametrize(
    "refusal",
    [
        {"code": "invalid-argument", "error": "Argument not supported on this model: stop"},
        {"error": {"message": "stop_sequences: each stop sequence must contain non-whitespace"}},
        {"error": {"message": "Request contains an invalid argument."}},
    ],
    ids=["xAI", "Claude", "unnamed"],
)
def test_refused_stop_strings_are_applied_here(server, outcomes, name, refusal):
    server.script = lambda body: (400, refusal, {}) if "stop" in body else server.says("42\nAnd")
    replies = outcomes(server.backend(name, num_concurrent=2), [ask(until=("\n",))] * 6)
    assert [reply.text for reply in replies] == ["42"] * 6


REFUSALS = {
    "top_p": (422, {"error": "Input validation error: `top_p` must be > 0.0 and < 1.0"}, {}),
    "seed": (400, b'[{"error": {"message": "Unknown name \\"seed\\": Cannot find field."}}]', {}),
}


@pytest.mark.parametrize("refused", [["top_p"], ["seed"], ["top_p", "seed"]], ids="+".join)
def test_sampling_goes_on_without_what_the_server_refuses(server, outcomes, caplog, refused):
    server.script = lambda b: next((REFUSALS[n] for n in refused if n in b), server.says("fine"))
    draws = [ask(seed=seed, temperature=0.7) for seed in range(3)]
    replies = outcomes(server.backend(CHAT, num_concurrent=1), draws)
    assert [reply.text for reply in replies] == ["fine"] * 3
    assert len(server.bodies) == 3 + len(refused)
    assert REFUSALS.keys() - server.bodies[-1].keys() == set(refused)
    assert caplog.text.count("draws will not repeat") == refused.count("seed")


def test_a_top_p_that_bounds_is_never_left_out(server, outcomes):
    server.script = lambda body: REFUSALS["top_p"] if "top_p" in body else server.says("fine")
    (failure,) = outcomes(server.backend(CHAT), [ask(seed=1, temperature=1, top_p=0.5)])
    assert "422: Input validation error" in failure.reason


def test_a_limit_that_hidden_reasoning_used_up_is_an_unfinished_reply(server, outcomes):
    words = "Could not finish the message because max_tokens or model output limit was reached."
    for answer in (server.refuses(400, words), {"choices": [{"finish_reason": "length"}]}):
        server.script = lambda body, answer=answer: answer
        (reply,) = outcomes(server.backend("openai-chat-completions", api_key="k"), [ask()])
        assert (reply.text, reply.finish) == ("", "thinking")


THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "Maybe\n7."}]}
TEXTS = [{"type": "text", "text": "4"}, {"type": "text", "text": "2\nAnd"}]


@pytest.mark.parametrize(
    ("parts", "ending", "expected"),
    [
        ([THOUGHT, *TEXTS], "stop", ("42", "Maybe\n7.", "stop")),
        ([{"type": "thinking", "thinking": "Hm."}, *TEXTS], "stop", ("42", "Hm.", "stop")),
        (TEXTS, "stop", ("42", None, "stop")),
        ([THOUGHT], "length", ("", "Maybe\n7.", "thinking")),
    ],
)
def test_content_in_parts(server, outcomes, parts, ending, expected):
    server.script = lambda body: server.says(parts, ending)
    (reply,) = outcomes(server.backend(CHAT), [ask(until=("\n",))])
    assert (reply.text, reply.reasoning, reply.finish) == expected


def test_a_part_without_text_is_not_taken_for_an_empty_reply(server, outcomes):
    server.script = lambda body: server.says([{"type": "image_url", "image_url": {}}])
    assert isinstance(outcomes(server.backend(CHAT), [ask()])[0], Failure)


@pytest.mark.parametrize(
    ("name", "refused"),
    [(CHAT, "max_tokens"), ("openai-chat-completions", "max_completion_tokens")],
)
def test_a_refused_name_for_the_limit_gives_way_to_the_other(server, outcomes, name, refused):
    refusal = server.refuses(400, "max_tokens and max_completion_tokens: only one is known")
    server.script = lambda body: refusal if refused in body else server.says("fine")
    replies = outcomes(server.backend(name, api_key="k", num_concurrent=1), [ask()] * 2)
    assert [reply.text for reply in replies] == ["fine"] * 2
    assert len(server.bodies) == 3


def test_a_completions_server_is_never_sent_the_chat_name_for_the_limit(server, outcomes):
    refusal = server.refuses(400, "'max_tokens' or 'max_completion_tokens' is too large")
    server.script = lambda body: refusal if "max_tokens" in body else server.says("no limit")
    assert "is too large" in outcomes(server.backend(), [ask()])[0].reason


def ollama(server, *, window=300, halves=False, named=True):
    """Each word is a token. It writes 20 of them, unless `max_tokens` is less."""

    def script(body):
        sizes = [len(message["content"].split()) for message in body["messages"]]
        while len(sizes) > 1 and sum(sizes) > window:
            del sizes[0]
        kept = window // 2 + 2 if halves else window
        count = min(20, body.get("max_tokens", 20))
        answer = server.says("a" * count, "length" if count < 20 else "stop")
        read = sum(sizes) if sum(sizes) <= window else kept
        answer["usage"] = {"prompt_tokens": read, "completion_tokens": count}
        return answer | ({"system_fingerprint": "fp_ollama"} if named else {})

    server.script = script
    server.pages["/api/ps"] = {"models": [{"context_length": window}]}


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("halves", [True, False])
def test_a_prompt_that_ollama_cut_is_flagged(server, outcomes, halves, named):
    ollama(server, halves=halves, named=named)
    chats = {(10,): False, (152,): False, (299,): False, (310,): True, (5000,): True}
    chats |= {(100, 5, 100): False, (200, 5, 150): True}
    requests = [ask(*("word " * size for size in sizes)) for sizes in chats]
    assert [r.truncated for r in outcomes(server.backend(CHAT), requests)] == [*chats.values()]


def test_a_short_prompt_costs_ollama_one_call(server, outcomes):
    ollama(server)
    outcomes(server.backend(CHAT), [ask("word " * 100)])
    assert len(server.bodies) == 1


def test_truncation_error_refuses_what_ollama_cut(server, outcomes):
    ollama(server)
    (failure,) = outcomes(server.backend(CHAT, {"truncation": "error"}), [ask("word " * 400)])
    assert "cut the prompt to 300 tokens" in failure.reason


@pytest.mark.parametrize(("owner", "calls"), [("library", 2), ("someone", 3)])
def test_the_limit_holds_on_ollama(server, outcomes, owner, calls):
    ollama(server)
    server.models = [{"id": "m", "owned_by": owner}]
    backend = server.backend("openai-chat-completions", api_key="k", num_concurrent=1)
    replies = outcomes(backend, [ask(max_tokens=5)] * 2)
    assert [(reply.text, reply.finish) for reply in replies] == [("aaaaa", "length")] * 2
    assert len(server.bodies) == calls
