"""Stop strings and reasoning on a server. No model small enough to test with reasons."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_config import Chat
from harness_models import Decoding, Generate, Reply, read_reply

CHAT = Chat.of([{"role": "user", "content": "?"}])
BOTH = pytest.mark.parametrize("name", ["local-completions", "local-chat-completions"])


def writing(server, text, *, sets_reasoning_apart=False):
    """As vLLM does: four stop strings at most, which apply to the reasoning too."""

    def script(body):
        stops = body.get("stop", [])
        if len(stops) > 4:
            return server.refuses(400, "at most 4")
        kept = text[: min((text.index(stop) for stop in stops if stop in text), default=None)]
        if sets_reasoning_apart:
            reasoning, _, answer = kept.removeprefix("<think>").partition("</think>")
            return server.says(answer or None, reasoning=reasoning)
        return server.says(kept)

    server.script = script


def request(*until):
    return Generate(CHAT, Decoding(until=until))


@BOTH
@pytest.mark.parametrize("text", ["<think>a\n\nb</think>42", "<think>a\n\nb</think>\n\n42\n\nQ"])
def test_a_stop_string_does_not_cut_the_reasoning(server, outcomes, name, text):
    writing(server, text)
    replies = outcomes(server.backend(name, num_concurrent=1), [request("\n\n")] * 3)
    assert {(reply.text, reply.reasoning) for reply in replies} == {("42", "a\n\nb")}
    assert len(server.bodies) <= 4


def test_a_chat_model_that_reasons_only_sometimes(server, outcomes):
    backend = server.backend("local-chat-completions", num_concurrent=1)
    writing(server, "7\n\nQ")
    assert [reply.text for reply in outcomes(backend, [request("\n\n")] * 2)] == ["7", "7"]
    writing(server, "<think>a\n\nb</think>42", sets_reasoning_apart=True)
    (reply,) = outcomes(backend, [request("\n\n")])
    assert (reply.text, reply.reasoning) == ("42", "a\n\nb")


@pytest.mark.parametrize("end", ["</think>", "[/THINK]"])
def test_reasoning_that_the_server_s_template_opened(server, outcomes, end):
    writing(server, f"a\n\nb{end}42")
    replies = outcomes(server.backend("local-chat-completions"), [request("\n\n")] * 20)
    assert {(reply.text, reply.reasoning) for reply in replies} == {("42", "a\n\nb")}


def numbered(count):
    chats = (Chat.of([{"role": "user", "content": str(number)}]) for number in range(count))
    return [Generate(chat, Decoding(until=("\n",), max_tokens=50)) for chat in chats]


def question(body):
    return body["messages"][-1]["content"]


@pytest.mark.parametrize("num_concurrent", [1, 8])
def test_a_reply_without_reasoning_does_not_change_the_others(server, outcomes, num_concurrent):
    def script(body):
        text = "42" if question(body) == "0" else "Let me see.\nYes.</think>42"
        return server.says(text.partition("\n")[0] if "stop" in body else text)

    server.script = script
    backend = server.backend("local-chat-completions", num_concurrent=num_concurrent)
    assert {reply.text for reply in outcomes(backend, numbered(20))} == {"42"}


@pytest.mark.parametrize("reasons_on_easy_questions", [True, False])
@pytest.mark.parametrize("cut", [range(0, 20, 2), range(10), range(10, 20)], ids=str)
def test_cut_off_reasoning_that_the_template_opened_is_unfinished(
    server, outcomes, cut, reasons_on_easy_questions
):
    def script(body):
        if question(body) in map(str, cut):
            return server.says("42\nor not", "length")
        reasons = question(body).isdigit() or reasons_on_easy_questions
        return server.says("So.</think>42" if reasons else "71")

    server.script = script
    replies = outcomes(server.backend("local-chat-completions"), numbered(20))
    expected = [("", "thinking") if number in cut else ("42", "stop") for number in range(20)]
    assert [(reply.text, reply.finish) for reply in replies] == expected


@pytest.mark.parametrize("end", ["</think>", "</seed:think>"])
def test_a_limit_that_cuts_off_all_the_reasoning(server, outcomes, end):
    short, whole = server.says("42, or", "length"), server.says(f"42, or not.{end}7")
    server.script = lambda body: short if body["max_tokens"] <= 50 else whole
    replies = outcomes(server.backend("local-chat-completions"), numbered(5))
    assert {reply.finish for reply in replies} == {"thinking"}
    assert len(server.bodies) == 6


def test_a_model_that_does_not_reason_keeps_its_cut_off_replies(server, outcomes):
    server.script = lambda body: server.says("42, and", "length")
    backend = server.backend("local-chat-completions")
    replies = outcomes(backend, numbered(12)) + outcomes(backend, numbered(12))
    assert {(reply.text, reply.finish) for reply in replies} == {("42, and", "length")}
    assert len(server.bodies) == 24 + 9


@BOTH
@pytest.mark.parametrize("model_args", [{}, {"think_end_token": "<|message|>"}], ids=str)
def test_gpt_oss_s_channels_in_a_server_s_text(server, outcomes, name, model_args):
    reasoning = "<|channel|>analysis<|message|>a\nb<|end|>"
    writing(server, f"{reasoning}<|start|>assistant<|channel|>final<|message|>42\nQ")
    (reply,) = outcomes(server.backend(name, **model_args), [request("\n")])
    assert (reply.text, reply.reasoning) == ("42", "a\nb")


def test_reasoning_that_a_gen_prefix_opened(server, outcomes):
    server.script = lambda body: server.says("maybe 42", "length")
    chat = Chat.of([*CHAT.messages, {"role": "assistant", "content": "<think>\n"}])
    (reply,) = outcomes(server.backend("local-chat-completions"), [Generate(chat, Decoding())])
    assert reply.finish == "thinking"


def test_a_stop_before_the_think_tag_counts_whatever_came_earlier(server, outcomes):
    backend, texts = server.backend(), []
    for text in ("\n<think>a</think>42", "<think>a</think>42", "\n<think>a</think>42"):
        writing(server, text)
        texts.append(outcomes(backend, [request("\n")])[0].text)
    assert texts == ["", "42", ""]


def test_reasoning_that_the_length_limit_cuts_off_is_unfinished(server, outcomes):
    hidden = server.says("", "length")
    hidden["usage"]["completion_tokens_details"] = {"reasoning_tokens": 3}
    for answer, model_args in [
        (server.says("<think>maybe 42", "length"), {}),
        (server.says(None, "length", reasoning_content="maybe 42"), {}),
        (server.says("maybe 42", "length"), {"think_end_token": "</think>"}),
        (hidden, {}),
    ]:
        server.script = lambda body, answer=answer: answer
        (reply,) = outcomes(server.backend("local-chat-completions", **model_args), [request()])
        assert (reply.text, reply.finish) == ("", "thinking")


def test_a_model_that_takes_no_stop_strings(server, outcomes):
    refusal = server.refuses(400, param="stop", code="unsupported_parameter")
    server.script = lambda body: refusal if "stop" in body else server.says("42. And")
    replies = outcomes(server.backend(num_concurrent=1), [request(".")] * 3)
    assert [reply.text for reply in replies] == ["42"] * 3
    assert len(server.bodies) == 4


def test_eos_string_is_one_more_stop(server, outcomes):
    writing(server, "42<end>more")
    assert outcomes(server.backend(eos_string="<end>"), [request(*"vwxyz")])[0].text == "42"


PIECES = st.lists(st.sampled_from(["a", "b", " ", "\n", ".", ",", ";", "!"]), max_size=8).map(
    "".join
)


@settings(max_examples=25)
@given(reasoning=st.none() | PIECES, answer=PIECES, until=st.permutations("b\n.,;!"))
def test_a_server_s_reply_is_the_one_a_local_model_gives(
    server, outcomes, reasoning, answer, until
):
    text = answer if reasoning is None else f"<think>{reasoning}</think>{answer}"
    writing(server, text)
    (reply,) = outcomes(server.backend(), [request(*until)])
    expected = read_reply(Reply(text), until)
    assert (reply.text, reply.reasoning) == (expected.text, expected.reasoning)
