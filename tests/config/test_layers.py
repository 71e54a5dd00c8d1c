"""Command line over YAML over defaults, and the rules between keys."""

import json
from pathlib import Path

import pytest

from harness_config import Affects, ConfigError, EvaluatorConfig, Seeds, settings_affecting


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "run.yaml").write_text(text, "utf-8")
        return EvaluatorConfig.load(tmp_path / "run.yaml", flags)

    return load


def test_zero_and_false_on_the_command_line_win(load):
    config = load("num_fewshot: 5\nwrite_out: true\nseed: 7", num_fewshot="0", write_out="false")
    assert (config.num_fewshot, config.write_out, config.seed.torch) == (0, False, 7)


def test_none_on_the_command_line_unsets(load):
    assert load("limit: 5", limit="None").limit is None


def test_mappings_merge_by_key(load):
    config = load("model_args: {pretrained: gpt2, dtype: float16}", model_args=["dtype=float32"])
    assert config.model_args == {"pretrained": "gpt2", "dtype": "float32"}


def test_one_choice_of_documents_replaces_another(load):
    config = load("subset: 80", limit="3")
    assert (config.subset, config.limit) == (None, 3)


@pytest.mark.parametrize(
    "spelling",
    [
        "\n  revision: 0123456\n  trust_remote_code: false\n  eps: 1e-5",
        "revision=0123456,trust_remote_code=False,eps=1e-5",
        '{"revision": "0123456", "trust_remote_code": false, "eps": 1e-5}',
        """'{"revision": "0123456", "trust_remote_code": false, "eps": 1e-5}'""",
    ],
)
def test_model_args_keep_their_types(load, spelling):
    arguments = load(f"model_args: {spelling}").model_args
    assert arguments == {"revision": "0123456", "trust_remote_code": False, "eps": 1e-5}
    assert arguments["trust_remote_code"] is False


@pytest.mark.parametrize(
    ("key", "given", "value"),
    [
        ("gen_kwargs", r'until=["\n\n","a,b"],top_p=.9', {"until": ["\n\n", "a,b"], "top_p": 0.9}),
        ("gen_kwargs", r"until=['\n', 'Q:']", {"until": ["\n", "Q:"]}),
        ("gen_kwargs", r'until="\n"', {"until": "\n"}),
        ("gen_kwargs", "until=)", {"until": ")"}),
        ("metadata", "sizes=(1,2),on={'a': True}", {"sizes": [1, 2], "on": {"a": True}}),
        ("model_args", ["a=1", "b=x=y", ""], {"a": 1, "b": "x=y"}),
        ("model_args", "revision=1.10,pretrained=7", {"revision": "1.10", "pretrained": "7"}),
        ("tasks", ["a,b", " c ,"], ("a", "b", "c")),
        ("include_path", "one:two", (Path("one"), Path("two"))),
        ("seed", "0,None,8,52", Seeds(0, None, 8, 52)),
        ("seed", "42", Seeds(42, 42, 42, 42)),
        ("seed", [1, 2, 3], Seeds(1, 2, 3, 1234)),
        ("limit", "0.25", 0.25),
        ("limit", 10.0, 10),
        ("batch_size", "auto:4", "auto"),
        ("apply_chat_template", "tool_use", "tool_use"),
        ("cache_requests", {"cache_requests": True, "rewrite_requests_cache": True}, "refresh"),
        ("cache_requests", {}, "false"),
        ("samples", '{"a": [3, 1, 3]}', {"a": (1, 3)}),
        ("verbosity", "info", "INFO"),
    ],
)
def test_spellings(key, given, value):
    assert getattr(EvaluatorConfig(**{key: given}), key) == value


def test_samples_from_a_file(tmp_path):
    (tmp_path / "ids.json").write_text(json.dumps({"a": [2, 0]}), "utf-8-sig")
    assert EvaluatorConfig(samples=str(tmp_path / "ids.json")).samples == {"a": (0, 2)}


def test_a_config_file_of_lm_evals(load):
    config = load(
        "model: hf\nmodel_args:\n  pretrained: gpt2\ntasks:\n  - babi\n  - 1.10\ndevice: cuda:0\n"
        "batch_size: 8\nseed: [0,1234,1234,1234]\ngen_kwargs: {}\nlimit: null\nwandb_args: {}\n"
        "cache_requests:\n  cache_requests: true\nverbosity:\nlog_samples: False\n"
    )
    assert config == EvaluatorConfig(
        model_args="pretrained=gpt2",
        tasks="babi,1.10",
        device="cuda:0",
        batch_size=8,
        cache_requests=True,
        log_samples=False,
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"log_samples": True}, "log_samples: needs output_path"),
        ({"predict_only": True}, "predict_only: needs output_path"),
        ({"limit": 2, "samples": {"a": [0]}}, "samples: cannot be combined with limit"),
        ({"fewshot_as_multiturn": True}, "fewshot_as_multiturn: needs apply_chat_template"),
        ({"wandb_config_args": "a=1"}, "wandb_config_args: needs wandb_args"),
        ({"limit": 1.5}, "limit: expected a count"),
        ({"num_fewshot": True}, "num_fewshot: expected a whole number"),
        ({"batch_size": 0}, "batch_size: expected a number"),
        ({"seed": "1,2"}, "seed: expected one seed or four"),
        ({"on_missing_data": "skpi"}, "did you mean 'skip'"),
        ({"samples": "missing.json"}, "samples: cannot read missing.json"),
        ({"model_args": "a=[1,"}, "a is neither JSON nor a Python literal"),
        ({"model_args": "a=[len('x')]"}, "a is neither JSON nor a Python literal"),
        ({"model_args": "a=" + "[" * 100_000}, "model_args: "),
        ({"metadata": "a=" + "[" * 20 + "]" * 20}, "metadata: nested over 16 deep"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ConfigError, match=message):
        EvaluatorConfig(**settings)


def test_implied_settings():
    assert EvaluatorConfig(predict_only=True, output_path="out").log_samples
    assert EvaluatorConfig(apply_chat_template=True).multiturn
    assert not EvaluatorConfig(apply_chat_template=True, fewshot_as_multiturn=False).multiturn


@pytest.mark.parametrize(
    ("size", "most", "bound"), [("auto", None, None), ("auto", 4, 4), (8, 4, 4), (2, 4, 2)]
)
def test_max_batch_size_always_applies(size, most, bound):
    assert EvaluatorConfig(batch_size=size, max_batch_size=most).batch_limit == bound


def test_describe_names_each_layer(load):
    config = load("limit: 3\nmodel_args: a=1", model_args=["b=2"], device="cpu")
    lines = config.updated({"num_fewshot": 2}).describe().splitlines()
    layers = {line.partition(":")[0]: line.rpartition("# ")[2] for line in lines}
    assert layers["limit"].endswith("run.yaml")
    assert layers["model_args"] == f"command line over {layers['limit']}"
    assert [layers[key] for key in ("device", "model", "num_fewshot")] == [
        "command line",
        "default",
        "Python",
    ]


def test_secrets_are_never_shown():
    config = EvaluatorConfig(
        model_args={
            "api_key": "first-secret",
            "header": {"X-Auth": "Bearer second-secret"},
            "base_url": "http://me:third-secret@localhost/v1?sig=fourth-secret",
            "eos_token": "</s>",
        },
        hf_hub_log_args="token=fifth-secret",
    )
    leak = "first-secret second-secret third-secret fourth-secret fifth-secret"
    for text in (repr(config), config.to_yaml(), config.describe(), config.scrub(leak)):
        assert "-secret" not in text
    public = {"base_url": "http://localhost/v1", "eos_token": "</s>"}
    assert config.to_public_dict()["model_args"] == public
    assert config.to_yaml().count("# Secrets left out.") == 2


def test_a_sentence_that_starts_with_an_address_is_no_secret():
    text = "https://example.org has the rules. Ready? Go."
    assert EvaluatorConfig(system_instruction=text).to_public_dict()["system_instruction"] == text


def test_no_setting_that_lets_code_run_is_marked_as_part_of_the_responses():
    """`rescore` takes these from a saved run, which may be a stranger's."""
    taken = settings_affecting(Affects.MODEL, Affects.PROMPTS, Affects.RESPONSES)
    assert {"model_args", "subset", "gen_kwargs"} <= {*taken}
    assert not {"include_path", "trust_remote_code", "confirm_run_unsafe_code"} & {*taken}
