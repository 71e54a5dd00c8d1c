import json
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_config import ConfigError, Seeds, TaskError
from harness_tasks.prompts.picking import pick_documents

CHOICE = {"output_type": "multiple_choice", "doc_to_choice": ["A", "B"], "doc_to_target": 0}
ONE_SHOT = {"num_fewshot": 1, "fewshot_config": {"samples": [{"q": "x", "a": "y"}]}}


def chat(messages):
    text = "".join(f"<{message['role']}>{message['content']}" for message in messages)
    return text if messages[-1]["role"] == "assistant" else text + "<assistant>"


def queries(bench, docs, chat=None, **keys):
    return bench.task(docs, **keys).examples(chat)[0].queries


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, "Be brief.\n\nQuiz.\nx? y\n\nq0?"),
        (
            {"apply_chat_template": True},
            "<system>Be brief.\n\nQuiz.\n<user>x?<assistant>y<user>q0?<assistant>",
        ),
        (
            {"apply_chat_template": True, "fewshot_as_multiturn": False},
            "<system>Be brief.\n\nQuiz.\n<user>x? y\n\nq0?<assistant>",
        ),
    ],
)
def test_layouts(bench, config, expected):
    prompts = bench.prompts(
        config={"system_instruction": "Be brief.", **config},
        chat=chat if config else None,
        description="Quiz.\n",
        **ONE_SHOT,
    )
    assert prompts[0] == expected


def test_gen_prefix_in_a_chat_keeps_the_space_before_the_choice(bench):
    asked = queries(bench, [{"q": "q"}], chat, gen_prefix="The answer is", **CHOICE)
    assert "".join(asked[0]) == "<user>q?<assistant>The answer is A"
    assert queries(bench, [{"q": "q"}], chat, **CHOICE)[0] == ("<user>q?<assistant>", "A")


def test_choices_as_contexts(bench):
    docs = [{"right": 1, "starts": ["He", "She"], "end": "won."}]
    keys = CHOICE | {"doc_to_text": "right", "doc_to_choice": "starts", "doc_to_target": "end"}
    assert queries(bench, docs, **keys) == (("He", " won."), ("She", " won."))
    assert bench.run(docs, [[[(-2.0, False)], [(-1.0, False)]]], **keys)[0]["acc"].value == 1


def test_likelihood_queries(bench):
    docs = [{"q": "q", "a": " end"}]
    assert queries(bench, docs, output_type="loglikelihood") == (("q?", " end"),)
    assert queries(bench, docs, output_type="loglikelihood_rolling") == ((" end",),)


def test_document_text_stays_text(bench):
    text = "{{ 7*7 }} {% raw %}"
    assert bench.prompts([{"q": text, "a": text}])[0] == f"{text}?"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{pasage}}", "document 0: no column 'pasage'; did you mean 'passage'"),
        ("pasage", "no column 'pasage'; did you mean 'passage'"),
        ("{{passage.__class__.__mro__}}", "unsafe"),
        ("{{passage * 10**9}}", "would make over"),
        ("{{9**(9**9)}}", "too large a number"),
        ("{{passage}} {{hint}}", "null or missing"),
    ],
)
def test_a_faulty_template(bench, template, message):
    with pytest.raises(TaskError, match=message):
        bench.prompts([{"passage": "p", "a": "a", "hint": None}], doc_to_text=template)


def test_a_target_is_a_list_only_if_the_first_one_is(bench):
    def targets(*texts):
        task = bench.task([{"q": "q", "a": text} for text in texts], doc_to_target="{{a}}")
        return [example.target for example in task.examples()]

    assert targets("['x', 'y']", "z") == [["x", "y"], "z"]
    assert targets("z", "[1, 2]") == ["z", "[1, 2]"]


@pytest.mark.parametrize(("split", "spare"), [("test_split", 0), ("validation_split", 1)])
def test_draws_are_lm_eval_s(bench, split, spare):
    bench.write("train.csv", "q,a\n" + "".join(f"t{i},x\n" for i in range(30)))
    files = {"data_files": {"train": "train.csv", "test": "train.csv"}}
    keys = {"dataset_path": "csv", "training_split": "train", "num_fewshot": 2, split: "test"}
    bench.write("test.csv", "q,a\nu,x\nv,x\nw,x\n")
    files["data_files"]["test"] = "test.csv"
    generator = random.Random(1234)
    for doc_id, prompt in bench.prompts(dataset_kwargs=files, **keys).items():
        drawn = generator.sample(range(30), 2 + spare)[:2]
        assert prompt == "".join(f"t{i}? x\n\n" for i in drawn) + "uvw"[doc_id] + "?"


@pytest.mark.parametrize("fewshot", [{}, {"split": "test"}, {"sampler": "first_n"}])
def test_no_prompt_holds_its_own_question(bench, fewshot):
    docs = [{"q": f"q{i}", "a": "a"} for i in range(3)]
    for seed in range(5):
        prompts = bench.prompts(docs, {"seed": seed}, num_fewshot=2, fewshot_config=fewshot)
        assert all(prompt.count(f"q{i}") == 1 for prompt in prompts.values() for i in range(3))
    with pytest.raises(TaskError, match="too few for 3 shots"):
        bench.prompts(docs, num_fewshot=3, fewshot_config=fewshot)


def test_a_prompt_does_not_depend_on_how_its_document_was_picked(bench):
    whole = bench.prompts(num_fewshot=2)

    @given(st.sets(st.integers(0, 5), min_size=1), st.sampled_from(["samples", "subset", "limit"]))
    def pick(ids, key):
        config = {key: {"quiz": list(ids)} if key == "samples" else len(ids)}
        examples = bench.task(config=config, num_fewshot=2).examples()
        assert len(examples) == len(ids)
        for example in examples:
            assert example.queries == ((whole[example.doc_id],),)
            assert example.doc["q"] == f"q{example.doc_id}"

    pick()


def test_picking(bench):
    assert list(bench.prompts(config={"limit": 0.4})) == [0, 1, 2]
    assert len(bench.task(config={"limit": 1}).examples(every=True)) == 6
    with pytest.raises(ConfigError, match="0 to 5, and no 6"):
        bench.prompts(config={"samples": {"quiz": [6]}})


def test_a_subset_gives_each_part_its_weight(bench):
    docs = [{"q": "q", "a": kind} for kind in "x" * 950 + "y" * 50]

    def subset(seed):
        return bench.task(docs, {"subset": 100, "seed": seed}, breakdown="a").examples()

    assert Counter(example.target for example in subset(0)) == {"x": 95, "y": 5}
    assert subset(0) == subset(0) != subset(1)


@pytest.mark.parametrize("kinds", ["xxxxxxyyyz", "xxyyzzvvww"])
@pytest.mark.parametrize("count", [1, 3, 7])
def test_every_document_has_the_same_chance_in_a_subset(bench, kinds, count):
    docs = [{"q": "q", "a": kind} for kind in kinds]
    spec, picked = bench.spec(docs, breakdown="a"), Counter()
    for seed in range(1000):
        ids = pick_documents(
            spec, SimpleNamespace(samples=None, subset=count, seed=Seeds(seed)), docs
        )
        assert len(set(ids)) == count
        picked.update(ids)
    assert [picked[i] / 1000 for i in range(10)] == pytest.approx([count / 10] * 10, abs=0.05)


def test_clusters_come_from_a_column_or_a_function(bench):
    docs = [{"q": "q", "a": kind} for kind in "xyxz"]
    bench.write(
        "own.py", "def one(doc): return doc['a']\ndef every(docs): return [d['a'] for d in docs]"
    )
    for key in ("a", "!function own.one", "!function own.every"):
        assert [example.cluster for example in bench.task(docs, cluster=key).examples()] == [
            0,
            1,
            0,
            3,
        ]
    with pytest.raises(TaskError, match="cluster: no column 'aa'; did you mean 'a'"):
        bench.validate(docs, cluster="aa")


def test_fewshot_settings(bench):
    assert bench.task(config={"num_fewshot": 2}, num_fewshot=0).num_fewshot == 0
    own = {"sampler": "first_n", "fewshot_indices": [4], "doc_to_text": "{{q}}!"}
    assert bench.prompts(config={"num_fewshot": 1, "limit": 1}, fewshot_config=own) == {
        0: "q4! a4\n\nq0?"
    }


SAID = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Who's there?")]
MESSAGES = [{"role": role, "content": text} for role, text in SAID]
ANSWERED = [*MESSAGES, {"role": "assistant", "content": "Me"}]


@pytest.mark.parametrize(
    ("field", "cell"),
    [
        ("{{messages}}", MESSAGES),
        ("messages", MESSAGES),
        ("messages", json.dumps(MESSAGES)),
        ("{{messages[:-1]}}", ANSWERED),
    ],
)
def test_a_list_of_messages_is_the_chat(bench, field, cell):
    docs = [{"messages": cell, "a": "Me"}]
    expected = "<system>Be brief.<user>Hi<assistant>Hello<user>Who's there?<assistant>"
    assert bench.prompts(
        docs, {"fewshot_as_multiturn": False, "apply_chat_template": True}, chat, doc_to_text=field
    ) == {0: expected}
    assert bench.validate(docs, doc_to_text=field).with_data


def test_a_conversation_follows_the_description_and_the_examples(bench):
    docs = [{"messages": MESSAGES[:2], "a": "Me"}] * 2
    shots = {"num_fewshot": 1, "fewshot_config": {"samples": [{"messages": MESSAGES, "a": "I"}]}}
    assert bench.prompts(docs, chat=chat, doc_to_text="messages", description="A game. ", **shots)[
        0
    ] == (
        "<system>A game. Be brief.<user>Hi<assistant>Hello<user>Who's there?<assistant>I"
        "<user>Hi<assistant>"
    )


@pytest.mark.parametrize(
    ("field", "cell", "template", "problem"),
    [
        ("{{messages}}", MESSAGES, None, "needs apply_chat_template"),
        ("{{messages}}", ANSWERED, chat, "must end with the user's"),
        ("{{messages}}", [{"role": "human", "content": "Hi"}], chat, "a message needs a role"),
        ("Go on: {{messages}}", MESSAGES, chat, "printed as Python data"),
    ],
)
def test_messages_that_make_no_chat_are_refused(bench, field, cell, template, problem):
    with pytest.raises(TaskError, match=f"doc_to_text.*{problem}"):
        bench.prompts([{"messages": cell, "a": "Me"}], chat=template, doc_to_text=field)
