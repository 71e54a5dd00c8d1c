"""Reads a saved run back, ours or lm-eval's."""

import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import attrs

from harness_config import HarnessError, OutputError
from harness_runner.garbage import few_collections
from harness_runner.results.outcome import TaskResult
from harness_runner.results.runs import RunResults, Runs
from harness_runner.results.steps import training_of
from harness_runner.storage import lm_eval_files, results_file, samples_file
from harness_runner.storage.files import RunFiles, folder_name
from harness_runner.storage.migration.runs import (
    with_inferred_weighting,
    with_target_bpb,
    with_ungated_target_bpb,
)

_STAMPED = re.compile(r"[^.].*_(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?)\.json")
# What reading JSON of the wrong shape raises. cattrs groups its errors.
_WRONG_SHAPE = (LookupError, TypeError, ValueError, AttributeError, ExceptionGroup, HarnessError)
logger = logging.getLogger(__name__)


def load_run(path: Path | str, *, prefer_passed: bool = False) -> RunResults:
    """The run in an output_path, a model's folder or a results file, with its samples.

    Of several runs it takes the newest complete one, or with `prefer_passed` the newest whose
    gates held. `files` names the choice, and a warning says what was passed over.
    """
    series = _series_of_files(Path(path))
    if len(series) > 1:
        apart = len({files[0].parent for files in series}) == len(series)
        listed = "".join(f"\n  {f.parent if apart else f}" for f in sorted(s[0] for s in series))
        raise OutputError(f"holds the results of several models; name one:{listed}", file=path)
    return with_samples(_chosen(series[0], prefer_passed))


def load_runs(path: Path | str, *, samples: bool = True) -> Runs:
    """The newest run of each model, revision, label and step under a folder, in natural order."""
    runs = []
    for files in _series_of_files(Path(path), deep=True):
        reruns = defaultdict(list)
        for file in files:
            reruns[_name_of(_read_results(file)) if len(files) > 1 else ""].append(file)
        runs += [_chosen(same, prefer_passed=False) for same in reruns.values()]
    if any(run.files[0].parent == Path(path, folder_name(run.label)) for run in runs):
        failed = _folders_without_results(Path(path))
        runs = [attrs.evolve(run, missing_runs=(*run.missing_runs, *failed)) for run in runs]
    return Runs.in_order(map(with_samples, runs) if samples else runs)


def newest_in(folder: Path) -> RunResults | None:
    """The newest run there, with the names of all its files but without its samples."""
    with suppress(OutputError):
        file = _series_of_files(folder)[0][0]
        beside = sorted({*file.parent.glob(f"[!.]*_{_stamp(file)}.*")} - {file})
        return attrs.evolve(_read_results(file), files=(file, *beside))
    return None


def with_samples(run: RunResults) -> RunResults:
    with few_collections():
        tasks = {name: _with_samples(task, run.files[0]) for name, task in run.tasks.items()}
        return with_target_bpb(attrs.evolve(run, tasks=tasks))


def _folders_without_results(sweep: Path) -> list[str]:
    """A run of a sweep whose model failed leaves a folder with at most its responses."""
    folders = sorted(folder for folder in sweep.glob("[!.]*") if folder.is_dir())
    return [f.name for f in folders if all(one.match("responses.*") for one in f.glob("*"))]


def _name_of(run: RunResults) -> str:
    """What a run shares with its reruns.

    A label names one checkpoint of a training, so a later step corrects an earlier one. A model in
    memory is another at each step, whatever its label.
    """
    is_in_memory = str(run.config.model_args.get("pretrained")).startswith("<")
    training = "" if run.step is None else training_of(run.config)
    return repr((training, run.label, run.step if is_in_memory else None))


def _chosen(files: list[Path], prefer_passed: bool) -> RunResults:
    runs = []
    for file in files:
        runs.append(_read_results(file))
        if _is_sound(runs[-1]) if prefer_passed else runs[-1].status == "complete":
            break
    run = max(runs, key=lambda run: (prefer_passed and _is_sound(run), run.status == "complete"))
    for notice in _notices(run, files):
        logger.warning("%s", notice)
    newer = files[: files.index(run.files[0])]
    return run if prefer_passed else attrs.evolve(run, missing_runs=tuple(f.name for f in newer))


def _is_sound(run: RunResults) -> bool:
    """Whether it can serve as a baseline."""
    return run.passed and not run.stopped_early


def _notices(run: RunResults, files: list[Path]) -> Iterator[str]:
    file = run.files[0]
    if len(files) > 1:
        newer = files.index(file)
        why = (
            f"; {newer} newer did not finish, stopped early or did not pass"
            if newer
            else ", the newest"
        )
        yield f"{file.parent} holds {len(files)} runs: using {file.name} ({run.model.name}){why}."
    if run.status != "complete":
        yield f"{file} is from a run that did not complete ({run.status})."


def _series_of_files(path: Path, deep: bool = False) -> list[list[Path]]:
    """The results files that share a folder and a name, newest first."""
    if os.path.isfile(path):
        return [[path]]
    if os.path.isdir(path):
        found = [*path.glob("*.json"), *path.glob("*/*.json")]
        if deep and not any(map(_stamp, found)):  # A folder of output paths.
            found = [*path.glob("*/*/*.json")]
    elif path.suffix == ".json" and os.path.isdir(path.parent):
        # An output_path of x.json stands for x_<stamp>.json.
        found = [f for f in path.parent.glob("*.json") if f.stem.rpartition("_")[0] == path.stem]
    else:
        raise OutputError("no such file or folder", file=path)
    files = sorted(filter(_stamp, found), key=_stamp, reverse=True)
    if not files:
        raise OutputError(
            "holds no results_<time>.json, itself or one folder down; name an output_path",
            file=path,
        )
    series = defaultdict(list)
    for file in files:
        # A hidden folder of 0.3.0's is one with the visible folder that took its place.
        folder = file.parent.parent / folder_name(file.parent.name)
        series[folder, file.stem.rpartition("_")[0]].append(file)
    return [*series.values()]


def _stamp(file: Path) -> str:
    return match[1] if (match := _STAMPED.fullmatch(file.name)) else ""


def _read_results(file: Path) -> RunResults:
    with _reading(file, "results file"):
        stored = json.loads(file.read_bytes())
        if "format_version" in stored:
            _check_version(stored, results_file.FORMAT_VERSION, file)
            run = results_file.from_mapping(stored)
        else:
            run = lm_eval_files.from_mapping(stored)
        return with_inferred_weighting(with_ungated_target_bpb(attrs.evolve(run, files=(file,))))


def _with_samples(task: TaskResult, path: Path) -> TaskResult:
    file = RunFiles(path.parent, "").samples_file(task.name, _stamp(path))
    if not file.is_file():
        return task
    with _reading(file, "samples file"):
        if (first := next(_records(file), None)) and "harness" in first:
            _check_version(first["harness"], samples_file.FORMAT_VERSION, file)
            task = attrs.evolve(task, samples=samples_file.from_lines(_records(file)))
        else:
            task = lm_eval_files.with_samples(task, _records(file))
    pipelines = len({score.filter for score in task.scores})
    whole = sum(len(sample.scored) >= pipelines for sample in task.samples)
    if whole != task.documents:
        problem = f"holds {whole} whole documents, and the results file counts {task.documents}"
        raise OutputError(f"{problem}; it is truncated or was edited", file=file)
    return task


def _records(file: Path) -> Iterator[Any]:
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            try:
                record = json.loads(line)
            except ValueError:
                problem = "not valid JSON; the file is truncated or damaged"
                raise OutputError(problem, file=file, line=number) from None
            yield record


def _check_version(stored: Any, known: int, file: Path) -> None:
    if (version := stored["format_version"]) > known:
        problem = f"is in format {version}, and this harness reads format {known}; upgrade it"
        raise OutputError(problem, file=file)


@contextmanager
def _reading(file: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"cannot be read: {error.strerror}", file=file) from None
    except (json.JSONDecodeError, UnicodeError, RecursionError):
        problem = f"not valid JSON; it is truncated, damaged or not a {kind}"
        raise OutputError(problem, file=file) from None
    except _WRONG_SHAPE as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise OutputError(f"not a {kind} of harness or lm-eval: {cause}", file=file) from None
