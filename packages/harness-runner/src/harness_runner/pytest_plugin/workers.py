"""pytest-xdist: what a worker sends to the controller."""

import importlib.util
import json
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

from harness_runner.evaluation.recorder import Finished
from harness_runner.pytest_plugin.items import plain_imports
from harness_runner.pytest_plugin.state import State
from harness_runner.results.outcome import ModelInfo
from harness_runner.storage.objects import to_builtin
from harness_runner.storage.results_file import task_from_mapping, task_to_mapping
from harness_runner.storage.samples_file import from_lines, to_lines


def pack_session(state: State) -> str:
    """What was collected, since the controller collects nothing itself."""
    model = ModelInfo(state.settings.model)
    with suppress(Exception), plain_imports():  # The task meets it too, and reports it.
        if state.driver and not state.settings.sweep:
            model = state.driver.of("").run.model
    message = {
        "model": attrs.asdict(model),
        "files": [*map(str, state.selections)],
        "kept": state.kept,
        "modules": [(module.__name__, module.__file__) for module in _modules(state)],
        "import_path": [*map(str, sys.path)],
    }
    return json.dumps(message)


def unpack_session(packed: str, state: State) -> ModelInfo:
    message = json.loads(packed)
    _load_plugins(state, message["modules"], message["import_path"])
    for file in message["files"]:
        state.select(Path(file))
    state.settle()
    state.kept = message["kept"]
    return ModelInfo(**message["model"])


def pack(label: str, finished: Finished, state: State) -> str:
    """JSON, because xdist carries builtins only."""
    settings = state.settings
    wanted = finished.saves_samples(settings) or settings.report or settings.baseline
    with_samples = wanted or state.extensions.has_own_sinks
    message: dict[str, Any] = {
        "label": label,
        "result": task_to_mapping(finished.result),
        "samples": [*to_lines(finished.result)] if with_samples else [],
        "model": attrs.asdict(finished.model),
        "resume_file": finished.resume_file,
        "is_paid": finished.is_paid,
    }
    return json.dumps(message, default=to_builtin)


def unpack(packed: str) -> tuple[str, Finished]:

    message = json.loads(packed)
    samples = from_lines(map(json.loads, message["samples"]))
    return message["label"], Finished(
        attrs.evolve(task_from_mapping(message["result"]), samples=samples),
        ModelInfo(**message["model"]),
        message["resume_file"] and Path(message["resume_file"]),
        message["is_paid"],
    )


def _modules(state: State) -> list[ModuleType]:
    return [plugin for plugin in state.extensions.added if isinstance(plugin, ModuleType)]


def _load_plugins(state: State, modules: list[list[str]], import_path: list[str]) -> None:
    """The conftest.py files that pytest finds only by collecting."""
    loaded = {module.__file__ for module in _modules(state)}
    for name, file in modules:
        spec = importlib.util.spec_from_file_location(name, file)
        if file not in loaded and spec and spec.loader:
            sys.path += [folder for folder in import_path if folder not in sys.path]
            module = importlib.util.module_from_spec(spec)
            sys.modules.setdefault(name, module)
            spec.loader.exec_module(module)
            state.extensions.add(module)
