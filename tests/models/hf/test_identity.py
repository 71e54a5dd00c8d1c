"""When a local model's stored responses may be used again, and where it may be checked."""

import os
import shutil

import pytest
import torch

from harness_config import ConfigError, EvaluatorConfig, ModelError
from harness_models import BACKENDS, Decoding, Generate, ScoreText
from harness_models.replicas.backend import Replicated
from harness_runner import evaluate
from harness_runner.storage.migration.fingerprints import old_fingerprint
from harness_runner.storage.migration.responses import found_in_format_1


@pytest.fixture
def fingerprint(folder, hf, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda **arguments: hf(folder, dtype="float32", **arguments).identity().fingerprint


@pytest.fixture
def in_format_1(folder, hf, fingerprint):
    return lambda **given: old_fingerprint(hf(folder, dtype="float32", **given).identity())


def change_a_weight(folder):
    weights = folder / "model.safetensors"
    before = weights.stat()
    with weights.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"\1\2\3\4")
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_weights_replaced_with_the_same_size_and_time_are_another_model(folder, fingerprint):
    first = fingerprint()
    shutil.copy(folder / "model.safetensors", folder.parent / "kept")
    change_a_weight(folder)
    assert fingerprint() != first
    (folder.parent / "kept").replace(folder / "model.safetensors")
    (folder / "config.json").chmod(0o400)
    assert fingerprint() == first


def test_a_replacement_shows_without_any_note_of_the_earlier_weights(folder, fingerprint, tmp_path):
    os.utime(folder / "model.safetensors", (1, 1))
    first = fingerprint()
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    assert fingerprint() == first
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    change_a_weight(folder)
    assert fingerprint() != first


def test_logs_and_results_beside_the_weights_are_no_part_of_the_model(folder, fingerprint):
    first = fingerprint()
    for name in ("log.txt", "trainer_state.json", "results_2027.json"):
        (folder / name).write_text("{}")
    assert fingerprint() == first
    (folder / "merges.txt").write_text("")
    assert fingerprint() != first


def test_weights_are_read_once(fingerprint, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 2**63)  # The files were written long ago.
    first = fingerprint()
    monkeypatch.delattr("hashlib.file_digest")
    assert fingerprint() == first


def test_an_untouched_folder_has_the_fingerprint_that_0_2_0_gave(folder, in_format_1):
    stats = {file.name: [file.stat().st_size, file.stat().st_mtime_ns] for file in folder.iterdir()}
    unset = ["revision", "max_length", "max_gen_toks", "add_bos_token", "prefix_token_id", "peft"]
    assert in_format_1()["arguments"] == {
        **dict.fromkeys([*unset, "enable_thinking", "think_end_token"]),
        **dict.fromkeys(["pretrained", "tokenizer"], [str(folder.resolve()), stats]),  # noqa: RUF024
        **{"chat_template_args": {}, "trust_remote_code": False, "subfolder": "", "engine": True},
        **{"dtype": "float32", "backend": "default", "use_fast_tokenizer": True},
        "truncation": "left",
    }


def test_tokenizers_whose_responses_0_2_0_got_wrong_have_another_fingerprint(
    folder, in_format_1, make_tokenizer
):
    def added_entries(*special, arguments=None, **how):
        library = make_tokenizer(**how)
        library.add_tokens(list(special), special_tokens=True)
        library.save_pretrained(folder)
        return in_format_1(**arguments or {})["arguments"].keys() - usual

    usual = in_format_1()["arguments"].keys()
    assert added_entries(adds_eos=True)
    assert added_entries("<|channel|>")
    assert added_entries("[THINK]", "[/THINK]")
    assert not added_entries("<think>", "</think>", "<|end|>", adds_bos=True)
    assert not added_entries(adds_eos=True, arguments={"backend": "seq2seq"})


@pytest.mark.parametrize(
    ("architecture", "settings", "keeps_replies"),
    [
        ("rwkv", {}, False),
        ("minimax", {}, False),
        ("minimax", {"layer_types": ["full_attention", "linear_attention"]}, True),
        ("llama", {}, True),
    ],
)
def test_old_replies_that_depended_on_their_batch_are_not_looked_up(
    architecture, settings, keeps_replies, folder, hf, make_model
):
    make_model(architecture, **settings).save_pretrained(folder)
    requests, looked_up = [ScoreText("a"), Generate("a", Decoding(max_tokens=2))], []

    def select(by_key):
        looked_up.extend(by_key.values())
        return []

    found_in_format_1(select, hf(folder, dtype="float32").identity(), requests, "job")
    assert looked_up == (requests if keeps_replies else requests[:1])


def test_a_setting_that_looks_secret_still_tells_models_apart(fingerprint):
    one, other = (
        fingerprint(chat_template_args={"key": word}) for word in ("SECRET-1", "SECRET-2")
    )
    assert one != other
    assert "SECRET" not in str(one)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "."])
def test_a_dangling_link_is_named(folder, fingerprint, name):
    (folder / name).rename(folder.parent / "moved")
    (folder / name).symlink_to("../blobs/gone")
    with pytest.raises(ModelError, match=r"a link to \.\./blobs/gone, which does not") as caught:
        fingerprint()
    assert caught.value.file == folder / name


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_cluster_s_head_needs_no_gpu(folder, monkeypatch):
    """Ray is not needed before the first request, so it need not be installed."""
    monkeypatch.setattr("harness_models.replicas.backend.require_extra", lambda *_, **__: None)
    config = EvaluatorConfig(model_args={"pretrained": folder}, device="cuda", replicas=2)
    head = Replicated(BACKENDS["hf"], config.updated({"ray_address": "auto"}))
    head.check([ScoreText("a")])
    assert head.identity().fingerprint["arguments"]["dtype"] == "float32"
    with pytest.raises(ConfigError, match="torch sees 0 such devices"):
        Replicated(BACKENDS["hf"], config).check([ScoreText("a")])


def test_the_saved_config_names_the_revision_and_dtype_of_the_model_and_its_tokenizer(tmp_path):
    name = "distilbert/distilgpt2"
    settings = {"tasks": "babi_fresh", "limit": 1, "gen_kwargs": "max_gen_toks=1"}
    settings |= {"output_path": tmp_path, "use_cache": tmp_path / "cache.sqlite", "device": "cpu"}
    first = evaluate("hf", model_args={"pretrained": name, "tokenizer": name}, **settings)
    saved, commit = EvaluatorConfig.from_config(first.files[1]), first.model.revision
    pinned = {"revision": commit, "tokenizer_revision": commit, "dtype": "float32"}
    assert len(commit) == 40
    assert saved.model_args == {"pretrained": name, "tokenizer": name, **pinned}
    assert evaluate(saved).tasks["babi_fresh"].counts.cached == 1
