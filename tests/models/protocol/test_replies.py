"""Stop strings, think tags and generation settings."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_config import ConfigError, EvaluatorConfig
from harness_models import Decoding, Generate, Reply, read_reply
from harness_models.protocol.backend import ModelSettings
from harness_models.protocol.replies import ReplyReader
from harness_models.tokens.jobs import JobMaker
from harness_models.tokens.tokenizer import TokenArguments, Tokenizer

SETTINGS = ModelSettings.of(EvaluatorConfig())


@pytest.fixture
def replay(make_tokenizer):
    """Feeds a job the text token by token, as a model would."""

    def replay(text, prompt="a", until=("\n\n",), special=(), **arguments):
        library = make_tokenizer()
        library.add_tokens(list(special), special_tokens=True)
        library.add_tokens(sorted(set(text) - library.get_vocab().keys()))
        tokens = library.encode(text)
        tokenizer = Tokenizer(library, TokenArguments(**arguments), SETTINGS)
        request = Generate(prompt, Decoding(until=tuple(until), max_tokens=len(tokens)))
        [job] = JobMaker(tokenizer, 1000).for_generation([request])
        ends = (end for end in range(1, len(tokens)) if job.has_stopped(tokens[:end]))
        return read_reply(job.reply(tokens[: next(ends, None)]), until)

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
        ("\n<think>a</think>42\nb", {"until": ["\n"], "special": ["<think>"]}, ("42", "stop", "a")),
        ("\n42", {"until": ["\n"], "special": ["<think>"]}, ("", "stop", None)),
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


HARMONY = ["<|channel|>", "<|message|>", "<|start|>", "<|end|>", "<|constrain|>"]
ANALYSIS = "<|channel|>analysis<|message|>a 7\n\nb"
NEXT = "<|end|><|start|>assistant<|channel|>"


@pytest.mark.parametrize(
    "think_end_token",
    [None, "<|message|>", 65, "<|channel|>", "<|end|>", "assistantfinal", "final<|message|>"],
)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{ANALYSIS}{NEXT}final<|message|>42</s>", ("42", "stop", "a 7\n\nb")),
        (f"{ANALYSIS}{NEXT}final<|message|>42\n\nQ: a", ("42", "stop", "a 7\n\nb")),
        (f"{ANALYSIS}{NEXT}final<|message|>42<|end|>a", ("42", "stop", "a 7\n\nb")),
        (f"{ANALYSIS}{NEXT}final <|constrain|>json<|message|>4", ("4", "length", "a 7\n\nb")),
        (
            f"{ANALYSIS}{NEXT}commentary<|message|>c{NEXT}final<|message|>42</s>",
            ("42", "stop", "a 7\n\nb\nc"),
        ),
        ("<|channel|>final<|message|>42</s>", ("42", "stop", None)),
        (ANALYSIS, ("", "thinking", ANALYSIS)),
    ],
)
def test_gpt_oss_is_graded_on_its_final_channel(replay, think_end_token, text, expected):
    reply = replay(
        text, until=("\n\n", "<|end|>"), special=HARMONY, think_end_token=think_end_token
    )
    assert (reply.text, reply.finish, reply.reasoning) == expected


def test_gpt_oss_after_a_prompt_that_opened_a_channel(replay):
    text = f"a\n\nb{NEXT}final<|message|>42</s>"
    assert replay(text, "<|channel|>analysis<|message|>", special=HARMONY).text == "42"
    assert replay(" 42</s>", "<|channel|>final<|message|>It is", special=HARMONY).text == " 42"


def test_gpt_oss_on_a_server_that_drops_special_tokens():
    reply = read_reply(Reply("analysisWe add.\n7?assistantfinal42"), ["\n"])
    assert (reply.text, reply.reasoning) == ("42", "We add.\n7?")


def test_any_token_that_opens_both_parts(replay):
    for ending in ("</s>", ""):
        reply = replay(f"plan<m>a 7\n\nb say<m>42\n\nc{ending}", think_end_token="<m>")
        assert reply.text == "42"
    assert replay("plan<m>maybe 42", think_end_token="<m>").finish == "thinking"
    assert replay("hm</m>42\n\nhm</m>7", think_end_token="</m>").text == "42"


@pytest.mark.parametrize("is_special", [True, False])
@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("[THINK]", "[/THINK]"),
        ("<seed:think>", "</seed:think>"),
        ("<|channel>thought", "<channel|>"),
    ],
)
def test_other_families_tags(replay, start, end, is_special):
    special = [start.removesuffix("thought"), end] if is_special else []
    for reply in (
        replay(f"{start}a\n\nb{end}42\n\nc", special=special),
        replay(f"{start}a\n\nb{end}42\n\nc", special=special, think_end_token=end),
        replay(f"a\n\nb{end}42\n\nc", prompt=f"a:{start}\n", special=special),
    ):
        assert (reply.text, reply.reasoning) == ("42", "a\n\nb")
    assert replay(f"{start}maybe 42", special=special).finish == "thinking"


def test_a_closing_tag_alone_ends_reasoning(replay):
    reply = replay("maybe 7</think>\n\n42\n\nc")
    assert (reply.text, reply.reasoning) == ("42", "maybe 7")
    assert replay("use <think>a</think></s>").text == "use <think>a</think>"


PIECES = ["a", " b", " c", "\n", ".", "<think>", "</think>", "[/THINK]", "<m>", "<|channel|>"]
PIECES += ["<answer>", "</answer>"]


@settings(max_examples=500)
@given(
    pieces=st.lists(st.sampled_from([*PIECES, "<|channel|>final<|message|>"]), max_size=8),
    think_end=st.sampled_from([None, "</think>", "<m>"]),
)
def test_what_follows_a_complete_reply_does_not_change_it(pieces, think_end):
    reader = ReplyReader.of(Generate("a", Decoding(until=(".", " c"))), think_end)
    starts = ("".join(pieces[:end]) for end in range(len(pieces)))
    if stopped := next(filter(reader.is_complete, starts), None):
        short = read_reply(reader.reply(stopped, cut_off=False), reader.until)
        long = read_reply(reader.reply("".join(pieces), cut_off=True), reader.until)
        assert (short.text, short.finish, short.reasoning) == (
            long.text,
            long.finish,
            long.reasoning,
        )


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
        ([{"until": "a", "num_beams": 2}, {"until": None, "num_beams": None}], Decoding()),
        ([{"temperature": 0.7, "top_k": 5}, {"top_k": None}], Decoding(temperature=0.7)),
        ([{"max_gen_toks": 9}, {"max_tokens": 3}, {"max_gen_toks": None}], Decoding(max_tokens=9)),
        ([{"until": "a"}, {"stop": ["b", "c"]}], Decoding(until=("b", "c"))),
        ([{"until": "a", "stop": "b"}], Decoding(until=("a", "b"))),
        ([{"n": 1, "stream": False, "skip_special_tokens": False}], Decoding()),
        ([{"n": 4}], Decoding(extra={"n": 4})),
    ],
)
def test_generation_settings(layers, expected):
    assert Decoding.from_kwargs(*layers) == expected


@pytest.mark.parametrize(
    "wrong",
    [
        *({"temperature": "hot"}, {"top_p": 2}, {"max_gen_toks": 0}, {"until": [1]}),
        *({"stop": [1]}, {"seed": "x"}, {"chat_template_kwargs": "x"}),
    ],
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        Decoding.from_kwargs(wrong)


@pytest.mark.parametrize(
    ("typed", "stop"),
    [
        (r"\n", "\n"),
        (r".\r\n\r\n", ".\r\n\r\n"),
        (r"\n\nQuestion:", "\n\nQuestion:"),
        (r"\ndef", "\ndef"),
        (r"\t", "\t"),
        ("\nQ:", "\nQ:"),
        (r"\\n", r"\n"),
        (r"\end{proof}\n", "\\end{proof}\n"),
        (r'"\boxed"', r"\boxed"),
        *(
            (latex, latex)
            for latex in (r"\nabla", r"\neq", r"\newline", r"\text", r"\right", "\\\\")
        ),
    ],
)
def test_a_stop_string_as_typed(typed, stop):
    config = EvaluatorConfig(gen_kwargs=f"until={typed}")
    assert Decoding.from_kwargs(config.gen_kwargs).until == (stop,)
