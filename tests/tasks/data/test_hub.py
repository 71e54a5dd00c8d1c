"""Downloads, against a stand-in for the Hub. All rows are made up."""

import io
import json
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
from importlib.metadata import version

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from harness_config import EvaluatorConfig, MissingDataError, TaskError
from harness_tasks import BUILTINS, Catalog, load_task
from harness_tasks.data.hub import Hub
from tests.tasks.data import hub_stand_in
from tests.tasks.data.hub_stand_in import TOKEN

SET = {"dataset_path": "org/set", "dataset_name": "main", "test_split": "test"}
FORMATS = pytest.mark.parametrize("suffix", ["parquet", "jsonl"])


def parquet(rows):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def card(**metadata):
    return f"---\n{yaml.safe_dump(metadata)}---\n# Notes\n"


def config_of(name, splits):
    files = [{"split": split, "path": f"{name}/{split}-*"} for split in splits]
    return {"config_name": name, "data_files": files}


def dataset(suffix="parquet", answer="old", **metadata):
    """Two configs, whose one split has two files."""
    write, names = parquet if suffix == "parquet" else jsonl, ("other", "main")
    files = {
        f"{name}/test-{shard}.{suffix}": write([{"q": f"{name}{shard}", "a": answer}])
        for name in names
        for shard in range(2)
    }
    return files | {"README.md": card(configs=[config_of(n, ["test"]) for n in names], **metadata)}


def docs(bench, **keys):
    return [(example.doc["q"], example.doc["a"]) for example in bench.task(**SET | keys).examples()]


def expected(answer="old"):
    return [("main0", answer), ("main1", answer)]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The libraries read their environment once, so in this process their settings are patched."""
    import datasets
    from huggingface_hub import HfFileSystem, constants

    with hub_stand_in.Hub() as hub:
        files = hub.address + "/{repo_id}/resolve/{revision}/{filename}"
        for module, settings in {
            constants: {
                "ENDPOINT": hub.address,
                "HUGGINGFACE_CO_URL_TEMPLATE": files,
                "HF_HUB_CACHE": str(tmp_path / "home/hub"),
                "HF_TOKEN_PATH": str(tmp_path / "home/token"),
                "HF_HUB_OFFLINE": False,
                "HF_HUB_DISABLE_TELEMETRY": True,
            },
            datasets.config: {
                "HF_ENDPOINT": hub.address,
                "HF_DATASETS_CACHE": tmp_path / "home/datasets",
                "DOWNLOADED_DATASETS_PATH": tmp_path / "home/datasets/downloads",
                "HF_HUB_OFFLINE": False,
                "HF_UPDATE_DOWNLOAD_COUNTS": False,
                "USE_PARQUET_EXPORT": False,
            },
        }.items():
            for name, value in settings.items():
                monkeypatch.setattr(module, name, value)
        for name in ("HF_DATASETS_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "home/datasets"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(logging.getLogger("datasets"), "propagate", True)
        hub.waits, hub.other_hosts, look_up = [], [], socket.getaddrinfo

        def only_loopback(host, *arguments, **keywords):
            if host != "127.0.0.1":
                hub.other_hosts.append(host)
                raise OSError(host)
            return look_up(host, *arguments, **keywords)

        monkeypatch.setattr("socket.getaddrinfo", only_loopback)
        monkeypatch.setattr("time.sleep", hub.waits.append)
        HfFileSystem.clear_instance_cache()
        yield hub
        hub.shutdown()
    assert not hub.other_hosts


@pytest.fixture
def go_offline(server, monkeypatch):
    def switch():
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)

    return switch


@pytest.fixture
def babi(server):
    def rows(place):
        story = f"Ann went to the {place}.\n"
        return jsonl([{"passage": story, "question": "Where is Ann?", "answer": place, "task": 1}])

    places = {"train": "barn", "valid": "mill", "test": "pond"}
    files = {f"babi_{split}.jsonl": rows(place) for split, place in places.items()}
    server.publish("Muennighoff/babi", files | {"README.md": "# Stories\n"})


@pytest.fixture
def mmlu(server):
    specs = Catalog().select(["mmlu"]).tasks
    splits = {
        name: ["test", "validation", "dev"] for name in ["all", *(s.dataset_name for s in specs)]
    }
    splits["auxiliary_train"] = ["train"]
    features = [
        {"name": "question", "dtype": "string"},
        {"name": "subject", "dtype": "string"},
        {"name": "choices", "sequence": "string"},
        {"name": "answer", "dtype": {"class_label": {"names": dict(enumerate("ABCD"))}}},
    ]
    files = {
        f"{name}/{split}-00000-of-00001.parquet": parquet(
            [{"question": f"{name} {split}", "subject": name, "choices": [*"wxyz"], "answer": 2}]
        )
        for name in splits
        for split in splits[name]
    }
    files["README.md"] = card(
        configs=[config_of(name, splits[name]) for name in splits],
        dataset_info=[{"config_name": name, "features": features} for name in splits],
    )
    server.publish("cais/mmlu", files | {"dataset_infos.json": "{}"})
    return specs


def questions(specs):
    config, hub = EvaluatorConfig(num_fewshot=1), Hub()
    return [load_task(spec, config, BUILTINS, hub=hub).examples()[0].queries for spec in specs]


def test_babi_is_downloaded_then_cached_then_offline(server, babi, go_offline):
    def targets():
        task = load_task(Catalog().select(["babi"]).tasks[0], EvaluatorConfig(), BUILTINS)
        return [task.examples(split=split)[0].target for split in ("train", "valid", None)]

    assert targets() == [" barn", " mill", " pond"]
    server.requests.clear()
    assert targets() == [" barn", " mill", " pond"]
    assert len(server.requests) <= 2
    go_offline()
    assert targets() == [" barn", " mill", " pond"]


def test_cached_mmlu_takes_a_handful_of_requests(server, mmlu, go_offline):
    questions(mmlu[:1])
    subject = mmlu[0].dataset_name
    assert {name.split("/")[0] for name in server.downloads() if "/" in name} == {subject}
    first = questions(mmlu)
    assert all(f"{subject} {split}" in str(first[0]) for split in ("dev", "test"))
    server.requests.clear()
    assert questions(mmlu) == first
    assert len(server.requests) <= 2
    go_offline()
    assert questions(mmlu) == first


@FORMATS
def test_a_cached_dataset_is_validated_in_silence_and_not_fetched_again(
    bench, server, caplog, suffix
):
    server.publish("org/set", dataset(suffix))
    assert not bench.validate(**SET).with_data
    assert not server.requests
    assert docs(bench) == expected()
    server.requests.clear()
    caplog.clear()
    assert bench.validate(**SET).with_data
    assert not server.requests
    assert docs(bench) == expected()
    assert not caplog.messages
    assert len(server.requests) <= 2


@FORMATS
def test_a_new_commit_is_fetched_and_a_pinned_one_is_kept(bench, server, go_offline, suffix):
    commit = server.publish("org/set", dataset(suffix))
    assert docs(bench, dataset_kwargs={"revision": commit}) == expected()
    server.publish("org/set", dataset(suffix), branch="v1")
    assert docs(bench, dataset_kwargs={"revision": "v1"}) == expected()
    server.publish("org/set", dataset(suffix, "new"))
    assert docs(bench) == expected("new")
    with pytest.raises(TaskError, match="no revision 'v2'"):
        docs(bench, dataset_kwargs={"revision": "v2"})
    go_offline()
    assert docs(bench) == expected("new")
    for revision in (commit, "v1"):
        assert docs(bench, dataset_kwargs={"revision": revision}) == expected()
    with pytest.raises(MissingDataError, match="HF_HUB_OFFLINE is set"):
        docs(bench, dataset_kwargs={"revision": "v2"})


@FORMATS
def test_a_config_stays_cached_when_another_moves_on(bench, server, go_offline, suffix):
    server.publish("org/set", dataset(suffix))
    docs(bench)
    server.publish("org/set", dataset(suffix, "new"))
    docs(bench, dataset_name="other")
    go_offline()
    assert docs(bench) == expected()


@pytest.mark.parametrize(
    "keys",
    [
        {"dataset_kwargs": {"cache_dir": "elsewhere"}},
        {"dataset_kwargs": {"data_files": {"test": ["main/test-0.jsonl", "main/test-1.jsonl"]}}},
        {
            "dataset_path": "json",
            "dataset_kwargs": {
                "data_files": {"test": [f"hf://datasets/org/set/main/test-{n}.jsonl" for n in "01"]}
            },
        },
    ],
    ids=["cache_dir", "data_files", "addresses"],
)
def test_what_was_downloaded_is_found_offline(bench, server, go_offline, monkeypatch, keys):
    monkeypatch.chdir(bench.folder)
    server.publish("org/set", dataset("jsonl"))
    assert docs(bench, **keys) == expected()
    go_offline()
    assert docs(bench, **keys) == expected()
    assert bench.validate(**SET | keys).with_data


def test_a_copy_that_datasets_made_serves_alone(bench, server, go_offline):
    import datasets

    server.publish("org/CamelSet", dataset())
    datasets.load_dataset("org/CamelSet", "main")
    keys = {"dataset_path": "org/CamelSet"}
    assert bench.validate(**SET | keys).with_data
    shutil.rmtree(bench.folder / "home/hub")
    go_offline()
    assert docs(bench, **keys) == expected()
    for other in ({"dataset_name": "other"}, {"dataset_kwargs": {"revision": "v1"}}):
        with pytest.raises(MissingDataError, match="dataset_root"):
            docs(bench, **keys | other)


def test_a_download_that_was_cut_short_is_never_scored(bench, server, monkeypatch):
    server.publish("org/set", dataset())
    server.fault = lambda path: path.endswith("test-1.parquet") and 500
    with pytest.raises(MissingDataError, match="HTTP 500"):
        docs(bench)
    assert "main/test-0.parquet" in server.downloads()
    assert not bench.validate(**SET).with_data
    server.fault = lambda path: None
    assert docs(bench) == expected()


@FORMATS
@pytest.mark.parametrize("limited", ["/", "/api/", "(?<!README.md)$", "test-1"])
def test_a_rate_limit_is_waited_out_and_then_an_error(bench, server, limited, suffix):
    server.publish("org/set", dataset(suffix))
    server.fault = lambda path: re.search(limited, path) and 429
    config, hub, specs = EvaluatorConfig(), Hub(), [bench.spec(**SET) for _ in range(3)]
    for spec in specs:
        with pytest.raises(TaskError, match="HTTP 429") as caught:
            load_task(spec, config, BUILTINS, hub=hub)
        assert not isinstance(caught.value, MissingDataError)
    # Before version 2, the library does not ask again for a list of files.
    gives_up = version("huggingface_hub").startswith("1.") and limited not in ("/", "test-1")
    assert len(server.waits) in ([0] if gives_up else range(1, 11))
    server.waits.clear()
    refusals = 0 if gives_up else 3
    server.fault = lambda path: re.search(limited, path) and len(server.waits) < refusals and 429
    assert docs(bench) == expected()


@pytest.mark.parametrize("status", [429, 503])
def test_a_cached_copy_serves_at_once_with_one_warning(bench, server, caplog, status):
    server.publish("org/set", dataset())
    docs(bench)
    server.fault = lambda path: status
    caplog.clear()
    config, hub = EvaluatorConfig(), Hub()
    for _ in range(2):
        assert load_task(bench.spec(**SET), config, BUILTINS, hub=hub).total_documents == 2
    (warning,) = caplog.messages
    assert warning.startswith("org/set is read from the cache") and f"HTTP {status}" in warning
    assert not server.waits


def test_a_bad_token_is_an_error_and_an_absent_dataset_is_missing(bench, server, monkeypatch):
    server.publish("org/set", dataset())
    with pytest.raises(MissingDataError, match="no such dataset, or it needs a login"):
        docs(bench, dataset_path="org/absent")
    with pytest.raises(MissingDataError, match="no such dataset"):
        docs(bench, dataset_path="org/absent", dataset_kwargs={"token": TOKEN})
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    with pytest.raises(TaskError, match=r"refused the token \(HTTP 401\)") as caught:
        docs(bench)
    assert not isinstance(caught.value, MissingDataError)
    assert "hf_expired" not in str(caught.value)


def test_a_firewall_s_refusal_is_out_of_reach(bench, server):
    server.fault = lambda path: 403
    with pytest.raises(MissingDataError, match=r"out of reach \(HTTP 403\)"):
        docs(bench)


@FORMATS
def test_a_gated_dataset_needs_a_token(bench, server, suffix):
    server.publish("org/set", dataset(suffix))
    server.gated.add("org/set")
    with pytest.raises(TaskError, match=r"gated on the Hub \(HTTP 401\).*HF_TOKEN") as caught:
        docs(bench)
    assert not isinstance(caught.value, MissingDataError)
    assert docs(bench, dataset_kwargs={"token": TOKEN}) == expected()


def test_a_script_is_replaced_by_the_hub_s_conversion(bench, server, go_offline):
    server.publish("org/set", {"set.py": "raise SystemExit", "README.md": card(license="mit")})
    with pytest.raises(TaskError, match=r"refs/convert/parquet.*dataset_root"):
        docs(bench)
    files = {f"main/test/000{n}.parquet": parquet([{"q": f"main{n}", "a": "old"}]) for n in (0, 1)}
    files["large/partial-test/0000.parquet"] = parquet([{"q": "q", "a": "a"}])
    server.publish("org/set", files, branch="refs/convert/parquet")
    assert docs(bench) == expected()
    with pytest.raises(TaskError, match="no split 'test'"):
        docs(bench, dataset_name="large")
    go_offline()
    assert docs(bench) == expected()


def test_a_script_in_a_local_folder_has_a_remedy(bench, server):
    bench.write("set/set.py", "raise SystemExit")
    bench.write("set/test.jsonl", jsonl([{"q": "q", "a": "a"}]))
    with pytest.raises(TaskError, match="keep only its data files"):
        bench.task(dataset_path="set", test_split="test")


@pytest.mark.parametrize(
    ("dtype", "stored", "read"),
    [({"class_label": {"names": {0: "no", 1: "yes"}}}, "yes", 1), ("string", 7, "7")],
)
def test_columns_have_the_card_s_types(bench, server, dtype, stored, read):
    features = [{"name": "q", "dtype": "string"}, {"name": "a", "dtype": dtype}]
    info = [{"config_name": "main", "features": features}]
    server.publish("org/set", dataset(answer=stored, dataset_info=info))
    assert docs(bench) == expected(read)


def test_a_misspelt_config_is_not_skipped(bench, server):
    server.publish("org/set", dataset())
    with pytest.raises(TaskError, match=r"'mian' not found.*'main'") as caught:
        docs(bench, dataset_name="mian")
    assert not isinstance(caught.value, MissingDataError)


@pytest.mark.parametrize("kind", ["text", "arrow", "folder"])
def test_a_local_load_is_reported_to_nobody(bench, server, monkeypatch, kind):
    import datasets

    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", True)
    monkeypatch.setattr("datasets.config.S3_DATASETS_BUCKET_PREFIX", server.address)
    file = bench.write("set/test.txt", "line")
    if kind == "arrow":
        datasets.Dataset.from_dict({"text": ["line"]}).save_to_disk(bench.folder / "saved")
        (file,) = bench.folder.glob("saved/*.arrow")
    keys = {"dataset_path": kind, "dataset_kwargs": {"data_files": {"test": str(file)}}}
    keys = {"dataset_path": "set"} if kind == "folder" else keys
    keys |= {"test_split": "test", "doc_to_text": "text", "doc_to_target": "text"}
    assert bench.prompts(**keys) == {0: "line"}
    assert not server.requests


def test_a_local_card_cannot_make_validation_download(bench, server):
    server.publish("org/set", dataset("jsonl"))
    files = [{"split": "test", "path": "hf://datasets/org/set/main/test-0.jsonl"}]
    bench.write("set/README.md", card(configs=[{"config_name": "main", "data_files": files}]))
    bench.write("set/notes.txt", "")
    with pytest.raises(TaskError, match="not on this disk"):
        bench.validate(**SET | {"dataset_path": "set"})
    assert not server.requests


VALIDATE = """
import sys
from harness_runner.cli.main import main
main(["validate", "--tasks", "babi"])
print(sys.modules.keys() & {"datasets", "huggingface_hub.file_download"})
"""


def test_the_command_follows_hf_endpoint(server, mmlu, tmp_path):
    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    env |= {"HF_ENDPOINT": server.address, "HF_HOME": str(tmp_path / "home")}
    env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}

    def python(code, *arguments):
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    assert python(VALIDATE).stdout.endswith("set()\n")
    command = "import sys, harness_runner.cli.main as cli; sys.exit(cli.main())"
    run = ["run", "--model", "dummy", "--tasks", "mmlu_anatomy", "--on_missing_data", "skip"]
    env["HF_TOKEN"] = "hf_expired"
    refused = python(command, *run)
    assert refused.returncode != 0 and "HTTP 401" in refused.stdout + refused.stderr
    env["HF_TOKEN"] = TOKEN
    assert "acc" in python(command, *run).stdout
