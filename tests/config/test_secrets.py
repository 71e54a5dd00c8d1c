"""Which settings are secrets."""

import pytest

from harness_config import EvaluatorConfig

SECRET = "s3cr3t-value"
NAMES = """
openai_key judge_token aws_secret_access_key aws_access_key_id aws_session_token OPENAI_API_KEY
OpenAIKey judgeToken x-api-key api_key_2 judge_key2 api_key_judge token_judge client_secret
db_password passphrase credentials basic_auth cookie github_pat id_token private_key slack_webhook
""".split()  # noqa: SIM905


@pytest.mark.parametrize(
    "given",
    [
        *({name: SECRET} for name in NAMES),
        {"judge_keys": [SECRET]},
        {"judge_args": f"model=a,api_key={SECRET}"},
        {"header": f"X-Auth: {SECRET}"},
        {"query": {"sig": SECRET}},
        {"judge": "sk-proj-" + "a1" * 12},
        {"primary_key": "a1" * 20},
    ],
    ids=lambda given: next(iter(given)),
)
def test_a_secret_is_left_out_and_masked(given):
    config = EvaluatorConfig(metadata={"nested": given}, model_args=given)
    public = config.to_public_dict()
    assert (public["metadata"], public["model_args"]) == ({"nested": {}}, {})
    [value] = given.values()
    assert config.scrub(SECRET if SECRET in str(value) else value) == "***"


def test_harmless_settings_are_kept():
    given = {
        **{"query": "capitals", "search_query": "where a=1", "header": "Questions"},
        **{"eos_token": "</s>", "think_end_token": "assistantfinal", "pause_token": "<pause>"},
        **{"max_tokens": 10**8, "max_num_batched_tokens": 131072, "prefix_token_id": 50256},
        **{"answer_key": "solution", "answerKey": "B", "key_points": "summary", "monkey": "bonobo"},
        **{"api_key_env": "JUDGE_KEY", "token_file": "my/token.txt", "tokenizer": "org/gpt2"},
        "topic_query": ["rivers", "lakes"],
        **{"stop_token_ids": [1, 2], "add_bos_token": True, "ignore_tokens": ["article"]},
    }
    config = EvaluatorConfig(metadata=given, model_args=given)
    assert config.to_public_dict()["metadata"] == config.to_public_dict()["model_args"] == given
    assert config.scrub("capitals solution") == "capitals solution"


@pytest.mark.parametrize(
    "url",
    [f"me:{SECRET}@a:1/v1", f"{SECRET}@a", f"http://me:a@b#{SECRET}@a", f"http://me:/{SECRET}@a"],
)
def test_a_malformed_url_keeps_no_login(url):
    config = EvaluatorConfig(model_args={"base_url": url})
    assert SECRET not in config.to_yaml() + config.scrub(url)


def test_a_label_loses_only_its_secrets():
    assert EvaluatorConfig(label=f"at http://me:{SECRET}@a/v1").label == "at http://a/v1"
    for kept in ("http://a:1/@b/c", "http://[::1]:1/b@c", "hf://a/b@main", "a:8b@q4", "key=a"):
        assert EvaluatorConfig(label=kept).label == kept
