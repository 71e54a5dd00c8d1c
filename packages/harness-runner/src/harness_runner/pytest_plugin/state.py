"""What the parts of the plugin have in common within one process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import attrs
import pytest

from harness_config import ConfigError, EvaluatorConfig, HarnessError
from harness_config.entries import TaskEntry
from harness_runner.display.logs import showing_logs
from harness_runner.display.streams import tolerant_streams
from harness_runner.evaluation import checks
from harness_runner.evaluation.sweeps import runs_by_label
from harness_runner.plugins.extensions import Extensions
from harness_tasks import BUILTIN_SUITES, Catalog, Hub, Registry, Selection

if TYPE_CHECKING:
    from harness_runner.display.terminal import Terminal
    from harness_runner.evaluation.driver import Driver


class State:
    def __init__(self, config: pytest.Config, settings: EvaluatorConfig, *, has_options: bool):
        self.config, self.settings, self.has_options = config, settings, has_options
        self.extensions = Extensions()
        self.hub = Hub()
        self.selections: dict[Path, Selection] = {}
        """By task file; or under pytest's root, what the `tasks` setting names."""
        self.selection = Selection()
        self.kept: dict[str, dict[str, str]] = {}
        """By label, the selection's tasks that -k, -m and --lf leave, with their items' ids."""
        self.has_broken_files = False
        self.driver: Driver | None = None
        """Set once the tasks are known, if they are to be evaluated."""
        self.configs = runs_by_label(settings)
        if labels := getattr(config, "workerinput", {}).get("harness_labels"):
            # A checkpoint may have been written since the controller looked.
            self.configs = {label: self.configs[label] for label in labels if label in self.configs}
        named = config.args if config.args_source == pytest.Config.ArgsSource.ARGS else []
        here = config.invocation_params.dir
        self.paths = [(here / word.split("::")[0]).resolve() for word in named]
        # Paths are on the command line, so they win over the config file's tasks.
        on_command_line = settings.origins.get("tasks") == "command line"
        self.by_name = bool(settings.tasks) and (on_command_line or not self.paths)
        if self.by_name and any(path.suffix in (".yaml", ".yml") for path in self.paths):
            raise ConfigError("give either it or the paths of task files", key="--eval-tasks")
        folders = [path for path in self.paths if path.is_dir()] if self.by_name else []
        self.catalog = Catalog([*settings.include_path, *folders])
        self._folders, self._at_exit = folders, ExitStack()
        if self.evaluates:
            self._at_exit.enter_context(showing_logs(settings, always=True))

    def select(self, path: Path) -> Selection:
        if path not in self.selections:
            catalog, names = self.catalog, self.settings.tasks
            found = (
                catalog.select(names)
                if self.by_name
                else catalog.with_own_settings(catalog.select_file(path), names)
            )
            is_passed_over = not self.by_name and found.is_card_below(
                self.paths or [self.config.rootpath]
            )
            self.selections[path] = Selection() if is_passed_over else found
        return self.selections[path]

    def settle(self) -> None:
        """Join the selections, and check the settings that name tasks."""
        self.selection = Selection.merged(self.selections.values())
        checks.check_settings(self.settings, self.selection)
        if self.evaluates:
            from harness_runner.evaluation.driver import Driver

            self.driver = Driver(
                self.configs,
                self.selection,
                self.extensions,
                self.terminal,
                lambda label: [*self.kept[label]],
                workers=getattr(self.config, "workerinput", {}).get("workercount", 1),
            )
            self._at_exit.callback(self.driver.close)
        else:
            checks.gates_for(self.settings, self.selection, self.registry)

    @cached_property
    def terminal(self) -> "Terminal":
        from harness_runner.display.terminal import Terminal

        return Terminal(lambda: None if self.is_worker else self.margin)

    def reproducing_settings(self, label: str) -> EvaluatorConfig:
        """The settings that would run just these tasks, without pytest's paths and filters."""
        settings, kept = self.configs[label], set(self.kept.get(label, ()))
        tasks: list[TaskEntry] = []
        folders = [*settings.include_path, *self._folders]
        for path, selection in self.selections.items():
            names = [spec.name for spec in selection.tasks]
            if names and kept.issuperset(names):
                tasks += settings.tasks if self.by_name else [str(path)]
                continue
            for spec in (spec for spec in selection.tasks if spec.name in kept):
                tasks.append(spec.name)
                if not any(
                    spec.path.is_relative_to(f.resolve()) for f in (BUILTIN_SUITES, *folders)
                ):
                    folders.append(spec.path.parent)
        for entry in (entry for entry in settings.tasks if not isinstance(entry, str)):
            if kept & {spec.name for spec in self.catalog.gather([entry]).tasks}:
                tasks.append(entry)
        left_out = {spec.name for spec in self.selection.tasks} - kept
        samples = {name: ids for name, ids in (settings.samples or {}).items() if name in kept}
        expect = {name: bounds for name, bounds in settings.expect.items() if name not in left_out}
        return attrs.evolve(
            settings,
            tasks=tuple({repr(entry): entry for entry in tasks}.values()),
            include_path=tuple(folders),
            samples=samples or None,
            expect=expect,
        )

    @property
    def margin(self) -> int:
        """How much of the terminal's current line pytest has used."""
        if not self.config.pluginmanager.has_plugin("terminalreporter"):
            return 0
        return self.config.get_terminal_writer().width_of_current_line

    @property
    def is_worker(self) -> bool:
        return hasattr(self.config, "workerinput")

    @property
    def evaluates(self) -> bool:
        return self.has_options and not self.config.option.collectonly

    @property
    def registry(self) -> Registry:
        return self.extensions.registry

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
            with capture.global_and_fixture_disabled(), tolerant_streams():
                yield

    def pytest_plugin_registered(self, plugin: object) -> None:
        """A conftest.py may implement harness's hooks as well as pytest's."""
        if isinstance(plugin, ModuleType) and any(n.startswith("harness_") for n in vars(plugin)):
            with self.as_usage_error():
                self.extensions.add(plugin)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["harness_labels"] = [*self.configs]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.has_broken_files |= report.failed and not report.fspath.endswith(".py")

    def pytest_unconfigure(self) -> None:
        self._at_exit.close()
