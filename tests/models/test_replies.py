"""Stop strings, think tags and generation settings."""

import pytest

from harness_config import ConfigError, EvaluatorConfig
from harness_models import Decoding, Generate
from harness_models.jobs import JobMaker
from harness_models.tokenizer import TokenArguments, Tokenizer


@pytest.fixture
def replay(make_tokenizer):
    """Feeds a job the text token by token, as a model would."""

    def replay(text, prompt="a", until=("\n\n",), special=(), **arguments):
        library = make_tokenizer()
        library.add_tokens(list(special), special_tokens=True)
        tokens = library.encode(text)
        tokenizer = Tokenizer(library, TokenArguments(**arguments), EvaluatorConfig())
        request = Generate(prompt, Decoding(until=until, max_tokens=len(tokens)))
        [job] = JobMaker(tokenizer, 1000).for_generation([request])
        ends = (end for end in range(1, len(tokens)) if job.has_stopped(tokens[:end]))
        return job.reply(tokens[: next(ends, None)])

    return replay


@pytest.mark.parametrize(
    ("text", "how", "expected"),
    [
        ("ab\n\ncd", {}, ("ab", "stop", None)),
        ("ab.cd,", {"until": (",", ".")}, ("ab", "stop", None)),
        ("abcd", {}, ("abcd", "length", None)),
        ("ab</s>cd", {}, ("ab", "stop", None)),
        ("a<s>b", {}, ("ab", "length", None)),
        ("ab<e>cd", {"until": ("<e>",), "special": ["<e>"]}, ("ab", "stop", None)),
        ("<think>a\n\nb</think>42\n\nc", {}, ("42", "stop", "a\n\nb")),
        ("<think>a</think>\n\n42</s>", {"special": ["<think>", "</think>"]}, ("42", "stop", "a")),
        ("a\n\nb</think>42</s>", {"prompt": "a:<think>\n"}, ("42", "stop", "a\n\nb")),
        ("<think>maybe 42", {}, ("", "thinking", "<think>maybe 42")),
        ("a\n\nb<e>42</s>", {"think_end_token": "<e>"}, ("42", "stop", "a\n\nb")),
        ("a\n\nb<e>42</s>", {"think_end_token": 64, "special": ["<e>"]}, ("42", "stop", "a\n\nb")),
        ("42\n\nb</s>", {"think_end_token": "<e>"}, ("42", "stop", None)),
        ("a\n\nb</think>42</s>", {"think_end_token": "</think>"}, ("42", "stop", "a\n\nb")),
        ("42", {"think_end_token": "</think>"}, ("42", "length", None)),
    ],
)
def test_what_is_graded(replay, text, how, expected):
    reply = replay(text, **how)
    assert (reply.text, reply.finish, reply.reasoning) == expected


def test_generation_ends_at_the_stop(replay):
    assert replay("ab\n\ncdefgh").reply_tokens == 4


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([{"until": "\n"}], Decoding(until=("\n",))),
        ([{"do_sample": False, "temperature": 0.7, "top_p": 0.5}], Decoding()),
        ([{"do_sample": False}, {"temperature": 0.7}], Decoding(temperature=0.7)),
        ([{"do_sample": True, "top_k": 5}], Decoding(temperature=1.0, top_k=5)),
        ([{"max_gen_toks": 9}, {"max_new_tokens": 3}], Decoding(max_tokens=3)),
        ([{"num_beams": 2}], Decoding(extra={"num_beams": 2})),
    ],
)
def test_generation_settings(layers, expected):
    assert Decoding.from_kwargs(*layers) == expected


@pytest.mark.parametrize(
    "wrong", [{"temperature": "hot"}, {"top_p": 2}, {"max_gen_toks": 0}, {"until": [1]}]
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        Decoding.from_kwargs(wrong)
