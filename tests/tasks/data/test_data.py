import gzip
import http.server
import os
import subprocess
import sys
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness_config import EvaluatorConfig, MissingDataError, TaskError
from harness_tasks import BUILTINS, Catalog, load_task, validate

ANSWERS = ["007", "None", "NA", "1.10"]
CLEAN = 'q,a\n"x, y",007\né,None\nz,NA\nw,1.10\n'
CHOICE = {"output_type": "multiple_choice", "doc_to_choice": "{{[x, y, z]}}"}


def docs_in(bench, name, content, **keys):
    bench.write(name, content)
    return [example.doc for example in bench.task(dataset_path=name, **keys).examples()]


@pytest.mark.parametrize(
    ("content", "kwargs"),
    [
        (CLEAN, {}),
        (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), {}),
        ("q;a\nx, y;007\né;None\n;\n\nz;NA\nw;1.10", {}),
        ("sep=|\nq|a|\nx, y|007|\né|None|\nz|NA|\nw|1.10|\n", {}),
        ('q, a\n"x, y", "007"\né, None\nz, NA\nw, 1.10\n', {}),
        (',q,a\n0,"x, y",007\n1,é,None\n2,z,NA\n3,w,1.10\n', {}),
        ("My quiz\n" + CLEAN, {"skiprows": 1}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN[4:], {"header": None, "column_names": ["q", "a"]}),
    ],
)
def test_csv_is_kept_as_typed(bench, content, kwargs):
    docs = docs_in(bench, "my données.csv", content, dataset_kwargs=kwargs)
    assert docs == [{"q": q, "a": a} for q, a in zip(["x, y", *"ézw"], ANSWERS, strict=True)]


def test_json_is_kept_as_typed(bench):
    lines = [f'{{"q": "q", "a": {a}}}' for a in ('"007"', '"None"', '"NA"', "1.10")]
    for name, content in {
        "d.jsonl": "\r\n\r\n".join(lines).encode("utf-8-sig"),
        "d.json": f"[{','.join(lines)}]",
        "d.jsonl.gz": gzip.compress("\n".join(lines).encode()),
    }.items():
        assert [str(doc["a"]) for doc in docs_in(bench, name, content)] == ANSWERS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.csv", "q,a\nx, y,z\n", "d.csv:2: this row has 3 cells"),
        ("d.csv", "q,a\nx,y\nz\n", "d.csv:3: this row has 1 cells"),
        ("d.csv", 'q,a\n"x,y\nz,w\n', "d.csv:2: not valid CSV"),
        ("d.csv", "q,a,a\nx,y,z\n", "'a' appears twice"),
        ("d.csv", "q,a\nx,y\nz,\n", "document 1: the target is missing"),
        ("d.csv", "q,a\n", "no documents"),
        ("d.csv", CLEAN.encode("cp1252"), "save it as UTF-8"),
        ("d.jsonl", '{"q": "x", "a": "y"}\n{"q": ', "d.jsonl:2: not valid JSON"),
        ("d.jsonl", '{"q": "x", "a": "y"}\n{"q": "z"}', "document 1: the target is missing"),
        ("d.json", b"[" * 100_000, "not valid JSON"),
        ("d.parquet", "q,a", "cannot read it as Parquet"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_data_file_names_the_cause(bench, name, content, message):
    with pytest.raises(TaskError, match=message):
        docs_in(bench, name, content)


def test_a_csv_label_is_an_index_or_a_choice_but_never_a_guess(bench):
    bench.write("d.csv", "q,x,y,z,a\nq,u,v,w,2\nq,7,8,9,8\nq,u,v,w,u\n")
    assert [e.target for e in bench.task(dataset_path="d.csv", **CHOICE).examples()] == [2, 1, "u"]
    with pytest.raises(TaskError, match="2 is an index and also a choice"):
        docs_in(bench, "d.csv", "q,x,y,z,a\nq,1,2,3,2\n", **CHOICE)
    with pytest.raises(TaskError, match="a choice is empty"):
        docs_in(bench, "d.csv", "q,x,y,z,a\nq,u,v,,u\n", **CHOICE)


def hub_folder(bench, answer):
    files = "[{split: test, path: 'main/test-*'}]"
    bench.write(
        "root/org/set/README.md",
        f"---\nconfigs:\n- {{config_name: main, data_files: {files}}}\n---",
    )
    for shard in range(2):
        table = pa.table({"q": [f"q{shard}"], "a": [answer]})
        pq.write_table(table, bench.write(f"root/org/set/main/test-{shard}.parquet", ""))
    return {
        "config": {"dataset_root": bench.folder / "root"},
        "dataset_path": "org/set",
        "test_split": "test",
    }


def test_a_folder_in_the_hub_s_layout(bench):
    keys = hub_folder(bench, "yes")
    assert bench.prompts(**keys) == {0: "q0?", 1: "q1?"}
    before = bench.task(**keys).data_hash
    assert bench.task(**keys).data_hash == before != bench.task(**hub_folder(bench, "no")).data_hash
    with pytest.raises(MissingDataError, match="no config 'mian'; did you mean 'main'"):
        bench.task(dataset_name="mian", **keys)


VALIDATE = """
import sys
from harness_config import EvaluatorConfig
from harness_tasks import BUILTINS, Catalog, validate
spec = Catalog().select_file(sys.argv[1]).tasks[0]
assert validate(spec, EvaluatorConfig(dataset_root=sys.argv[2]), BUILTINS).with_data
print(sorted({"datasets", "huggingface_hub"} & sys.modules.keys()))
"""


def test_a_folder_of_parquet_files_is_read_without_the_hub_s_libraries(bench):
    keys = hub_folder(bench, "yes")
    root = keys.pop("config")["dataset_root"]
    command = [sys.executable, "-c", VALIDATE, bench.file(**keys), root]
    assert subprocess.check_output(command, text=True) == "[]\n"


def test_a_card_saved_on_windows_is_still_a_card(bench):
    keys = hub_folder(bench, "yes")
    card = bench.folder / "root/org/set/README.md"
    card.write_bytes(
        f"\n{card.read_text()} \nNotes\n---\n".replace("\n", "\r\n").encode("utf-8-sig")
    )
    with pytest.raises(MissingDataError, match="no config 'mian'; did you mean 'main'"):
        bench.task(dataset_name="mian", **keys)


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_data_dir_alone_gives_the_splits_that_its_files_are_named_for(bench, kind):
    for name, q in {"test-0": "t0", "test-1": "t1", "train": "shot"}.items():
        pq.write_table(pa.table({"q": [q], "a": ["007"]}), bench.write(f"d/{name}.parquet", ""))
        bench.write(f"d/{name}.csv", f"q,a\n{q},007\n")
        bench.write(f"d/{name}.jsonl", f'{{"q": "{q}", "a": "007"}}')
    keys = {"dataset_path": kind, "test_split": "test", "training_split": "train", "num_fewshot": 1}
    prompts = bench.prompts(dataset_kwargs={"data_dir": "d"}, **keys)
    assert prompts == {0: "shot? 007\n\nt0?", 1: "shot? 007\n\nt1?"}
    with pytest.raises(MissingDataError, match=f"no folder e with {kind} files"):
        bench.task(dataset_kwargs={"data_dir": "e"}, **keys)


def test_a_folder_of_csv_files_is_kept_as_typed(bench, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", bench.folder / "cache")
    bench.write("set/test.csv", "q,a\nq,007\n")
    bench.write("set/README.md", "Our questions.\n")
    assert bench.task(dataset_path="set", test_split="test").examples()[0].target == "007"


@pytest.mark.parametrize(
    ("card", "kwargs"),
    [
        ("configs: [{config_name: default, data_files: [{split: test, path: d/test.jsonl}]}]", {}),
        ("license: mit", {}),
        ("license: mit", {"data_dir": "d"}),
        ("license: mit", {"data_files": {"test": "d/test.jsonl"}}),
    ],
)
def test_an_edited_file_in_a_dataset_folder_is_read_again(bench, monkeypatch, card, kwargs):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", bench.folder / "cache")
    bench.write("set/README.md", f"---\n{card}\n---\n")
    for modified, answer in enumerate(("old", "new")):
        file = bench.write("set/d/test.jsonl", f'{{"q": "q", "a": "{answer}"}}')
        os.utime(file, (modified, modified))
        task = bench.task(dataset_path="set", test_split="test", dataset_kwargs=kwargs)
        assert task.examples()[0].target == answer


def test_a_dataset_card_nested_too_deep_is_an_error_and_no_crash(bench):
    bench.write("set/README.md", f"---\nconfigs: {'[' * 200_000}\n---\n")
    bench.write("set/test.jsonl", '{"q": "q", "a": "a"}')
    with pytest.raises(TaskError, match="cannot load set"):
        bench.task(dataset_path="set", test_split="test")


def test_process_docs_takes_a_dataset_and_shuffles_the_same_each_time(bench):
    bench.write(
        "utils.py",
        """
        import random
        def process(dataset):
            kept = dataset.filter(lambda doc: doc["q"] == "q1")
            return kept.map(lambda doc: {"q": doc["q"] + str(random.random())})
        """,
    )
    keys = hub_folder(bench, "yes") | {"process_docs": "!function utils.process"}
    assert bench.prompts(**keys) == bench.prompts(**keys) == {0: "q10.8444218515250481?"}


def test_custom_dataset_and_process_doc(bench):
    bench.write("words.py", "WORD = 'q'")
    bench.write(
        "utils.py",
        """
        from .words import WORD
        def make(size, **_):
            return {"test": [{"q": WORD, "a": "a"}] * size}
        def shout(doc):
            return {"q": doc["q"].upper()}
        """,
    )
    keys = {"custom_dataset": "!function utils.make", "process_doc": "!function utils.shout"}
    keys["dataset_kwargs"] = {"size": 1}
    assert bench.prompts(**keys) == {0: "Q?"}
    larger = bench.task(config={"metadata": {"size": 3}}, **keys)
    assert larger.total_documents == 3
    assert larger.data_hash != bench.task(**keys).data_hash


class Unavailable(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_error(503)

    do_HEAD = do_GET


LOAD = """
import sys
from harness_config import EvaluatorConfig, MissingDataError
from harness_tasks import BUILTINS, Catalog, load_task, validate
spec = Catalog().select_file(sys.argv[1]).tasks[0]
print(validate(spec, EvaluatorConfig(), BUILTINS).with_data)
try:
    load_task(spec, EvaluatorConfig(), BUILTINS)
except MissingDataError as error:
    print(error)
"""


def test_a_hub_that_is_down_is_asked_once_and_not_by_validation(bench):
    with http.server.HTTPServer(("127.0.0.1", 0), Unavailable) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        env |= {"HF_HOME": str(bench.folder), "HF_HUB_DISABLE_TELEMETRY": "1"}
        command = [
            sys.executable,
            "-c",
            LOAD,
            bench.file(dataset_path="org/set", test_split="test"),
        ]
        output = subprocess.run(command, env=env, capture_output=True, text=True).stdout
        server.shutdown()
    assert output.startswith("False\n")
    assert "(set dataset_root), and the Hub is out of reach" in output
    assert server.requests == 1


def test_real_data_is_read_as_datasets_reads_it(hub, tmp_path):
    import datasets

    (spec,) = Catalog().select(["arc_challenge"]).tasks
    config = EvaluatorConfig(dataset_root=hub)
    assert validate(spec, config, BUILTINS).with_data
    path = str(hub / spec.dataset_path / "ARC-Challenge" / "test.parquet")
    expected = datasets.Dataset(pq.read_table(path))
    assert [example.doc for example in load_task(spec, config, BUILTINS).examples()] == list(
        expected
    )


def test_a_custom_dataset_is_handed_no_secrets(bench):
    bench.write("utils.py", "def make(**given): return {'test': [{'q': str(given), 'a': 'a'}]}")
    model_args = {"model": "m", "api_key": "hunter2", "base_url": "http://me:hunter2@host/v1"}
    model_args["default_headers"] = {"X-Team": "hunter2"}
    prompts = bench.prompts(
        config={"model_args": model_args}, custom_dataset="!function utils.make"
    )
    assert prompts == {0: "{'model': 'm', 'base_url': 'http://host/v1'}?"}
