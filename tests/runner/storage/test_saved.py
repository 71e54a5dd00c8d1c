"""Reading saved runs: which one is chosen, and files that are not what they seem."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_config import OutputError
from harness_runner.storage.loading import load_run


def edit(file, **keys):
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))


def test_a_run_comes_back_whole_from_any_of_its_paths(run):
    saved = run(range(5), save="my résults", tasks="exam")
    for path in ("my résults", saved.files[0].parent, saved.files[0]):
        loaded = load_run(path)
        assert loaded.groups == saved.groups
        assert loaded.tasks["quiz"].scores == saved.tasks["quiz"].scores
        assert loaded.tasks["quiz"].samples == saved.tasks["quiz"].samples


def test_an_output_path_that_names_a_file_is_found_again(run):
    first, _ = run(save="out/a.json"), run(save="out/a_b.json")
    assert load_run("out/a.json").files[0] == first.files[0]
    with pytest.raises(OutputError, match="name one"):
        load_run("out")


def test_the_newest_complete_run_is_chosen_and_named(run, caplog):
    files = [run(range(wrong), save="out").files[0] for wrong in (0, 4, 8)]
    edit(files[2], status="interrupted")
    assert load_run("out").score("quiz", "exact_match").value == 0.9
    assert f"3 runs: using {files[1].name}" in caplog.text
    assert load_run(files[2]).status == "interrupted"
    assert "did not complete" in caplog.text


def test_several_models_are_not_guessed_between(run):
    for name in ("small", "large"):
        run(save="out", name=name)
    with pytest.raises(OutputError, match=r"several models.*\n.*out/large\n.*out/small"):
        load_run("out")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: '{"name": "package"}', "not a .* of harness or lm-eval"),
        (lambda text: "[1]", "not a .* of harness or lm-eval"),
        (lambda text: text.replace('"format_version": 2', '"format_version": 3'), "upgrade"),
    ],
)
@pytest.mark.parametrize("which", [0, -1], ids=["results", "samples"])
def test_a_damaged_file_is_named_and_no_older_run_stands_in(run, damage, cause, which):
    run(save="out")
    file = run(save="out").files[which]
    file.write_text(damage(file.read_text()))
    with pytest.raises(OutputError, match=cause) as error:
        load_run("out")
    assert error.value.file == file


def test_samples_cut_at_the_end_of_a_line_are_noticed(run):
    file = run(save="out").files[-1]
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(OutputError, match="holds 39 whole documents"):
        load_run("out")


def test_lm_evals_files_are_read(lm_eval_run):
    loaded = load_run(lm_eval_run)
    assert loaded.model.name == "old/model"
    assert (loaded.score("pick", "acc").value, loaded.score("pick", "acc").stderr) == (0.75, None)
    [(no,), (yes,)] = loaded.tasks["pick"].samples[0].responses
    assert (no.logprob, no.greedy, yes.greedy) == (-2.5, False, True)


def test_a_mangled_results_file_loads_or_gives_our_error(run, lm_eval_run):
    texts = {f: f.read_text() for f in (run(save="out").files[0], *Path().glob("theirs/*/res*"))}

    @given(st.sampled_from([*texts]), st.data(), st.sampled_from([None, 7, "x", [], {}]))
    def check(file, data, value):
        stored = inner = json.loads(texts[file])
        while isinstance(inner, dict) and inner:
            outer, key = inner, data.draw(st.sampled_from([*inner]))
            inner = inner[key] if data.draw(st.booleans()) else None
        outer[key] = value
        file.write_text(json.dumps(stored))
        with suppress(OutputError):
            assert load_run(file).files == (file,)

    check()
