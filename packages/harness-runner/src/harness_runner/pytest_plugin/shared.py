"""What the parts of the plugin have in common within one process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import pytest

from harness_config import EvaluatorConfig, HarnessError
from harness_runner.extensions import Extensions
from harness_tasks import Catalog, Registry, Selection

if TYPE_CHECKING:
    from harness_runner.evaluator import Evaluator, PreparedTask
    from harness_runner.gates import Gates
    from harness_runner.results import TaskResult


class Shared:
    def __init__(self, config: pytest.Config, settings: EvaluatorConfig, *, has_options: bool):
        self.config, self.settings, self.has_options = config, settings, has_options
        self.extensions = Extensions()
        self.selection = Selection()
        self.files: list[Path] = []
        """The task files from which the selection came."""
        self.gates: Gates | None = None
        self.prepared: dict[str, PreparedTask | TaskResult] = {}

        named = config.args if config.args_source == pytest.Config.ArgsSource.ARGS else []
        here = config.invocation_params.dir
        self.paths = [(here / word.split("::")[0]).resolve() for word in named]
        # Paths are on the command line, so they win over the config file's tasks.
        on_command_line = settings.origins.get("tasks") == "command line"
        self.by_name = bool(settings.tasks) and (on_command_line or not self.paths)
        folders = [path for path in self.paths if path.is_dir()] if self.by_name else []
        self.catalog = Catalog([*settings.include_path, *folders])

    @property
    def is_worker(self) -> bool:
        return hasattr(self.config, "workerinput")

    @property
    def evaluates(self) -> bool:
        return self.has_options and not self.config.option.collectonly

    @property
    def registry(self) -> Registry:
        return self.extensions.registry

    @cached_property
    def evaluator(self) -> "Evaluator":
        from harness_runner.evaluator import Evaluator

        return Evaluator(self.settings, self.extensions)

    @contextmanager
    def as_usage_error(self) -> Iterator[None]:
        try:
            yield
        except HarnessError as error:
            raise pytest.UsageError(self.settings.scrub(str(error))) from None

    @contextmanager
    def uncaptured(self) -> Iterator[None]:
        capture = self.config.pluginmanager.getplugin("capturemanager")
        if capture is None or self.is_worker:
            yield
        else:
            with capture.global_and_fixture_disabled():
                yield

    def pytest_plugin_registered(self, plugin: object) -> None:
        """A conftest.py may implement harness's hooks as well as pytest's."""
        if isinstance(plugin, ModuleType) and any(n.startswith("harness_") for n in vars(plugin)):
            with self.as_usage_error():
                self.extensions.add(plugin)

    def pytest_unconfigure(self) -> None:
        if "evaluator" in vars(self):
            self.evaluator.close()
