"""Task files become items. Collecting a task validates it."""

import itertools
import re
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness_config import HarnessError, TaskError
from harness_runner.evaluation import checks
from harness_runner.evaluation.sweeps import job_name
from harness_runner.options import SUITES_FOLDER
from harness_runner.pytest_plugin.items import TaskItem
from harness_runner.pytest_plugin.state import State
from harness_runner.storage.files import file_name
from harness_tasks import TaskSpec

_SAVED_CONFIG = re.compile(r"config_\d{4}-\d\d-\d\dT[\d.-]+\.yaml")


class Collection:
    def __init__(self, state: State) -> None:
        self.state = state
        if state.by_name and not state.paths:
            state.config.args = []  # The named tasks, and not the project's other tests.

    def claim(self, path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        """By place alone, never by content: a broken task must not vanish."""
        state, run_config = self.state, self.state.config.option.eval_config
        if state.by_name or _SAVED_CONFIG.fullmatch(path.name):
            return None
        if run_config and path.resolve() == run_config.resolve():
            return None
        if SUITES_FOLDER in path.parent.parts or (state.has_options and self.is_named(path)):
            return TaskFile.from_parent(parent, path=path, collection=self)
        return None

    def is_named(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(named) for named in self.state.paths)

    def items(self, parent: pytest.Collector, specs: Iterable[TaskSpec]) -> Iterator[TaskItem]:
        state, registry, faults = self.state, self.state.registry, []
        will_run = not parent.config.option.collectonly
        for spec in specs:
            try:
                validation = checks.validated(
                    spec, state.settings, registry, state.hub, will_run=will_run
                )
            except HarnessError as error:
                faults.append(str(error))
            else:
                for label in state.configs:
                    name = job_name(spec.name, label)
                    yield TaskItem.from_parent(
                        parent,
                        name=name,
                        nodeid=f"{parent.nodeid}::{name}",  # Parsed, as --lf parses the saved ones.
                        spec=spec,
                        label=label,
                        validation=validation,
                        state=state,
                    )
        if faults:
            raise TaskError("\n".join(dict.fromkeys(faults)))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, Any, Any]:
        state = self.state
        if state.by_name:
            items.extend(
                session.genitems(NamedTasks.from_parent(session, name="tasks", collection=self))
            )
        if state.has_options and not (items or state.paths or session.testsfailed):
            self._refuse(session, "tasks: name some, or give pytest the paths of task files")
        # A task that several groups share runs once.
        first = {item.name: item for item in reversed(items) if isinstance(item, TaskItem)}
        items[:] = [i for i in items if not isinstance(i, TaskItem) or first[i.name] is i]
        if first and state.has_options and not self._settled(session):
            items[:] = [item for item in items if not isinstance(item, TaskItem)]
        if state.driver and state.is_worker:
            tasks = {(item.label, item.spec.name): item for item in first.values()}
            run = state.driver.of(next(iter(state.configs))).run
            for unit in (
                unit for unit in run.units([*dict.fromkeys(n for _, n in tasks)]) if len(unit) > 1
            ):
                # They are evaluated together, so one worker must get them all.
                for label, name in itertools.product(state.configs, unit):
                    tasks[label, name].add_marker(
                        pytest.mark.xdist_group(f"with-{unit[0]}-{file_name(label)}")
                    )
        outcome = yield
        # One checkpoint after another, so that each is loaded once.
        places = {label: place for place, label in enumerate(state.configs)}
        items.sort(key=lambda item: places[item.label] if isinstance(item, TaskItem) else 0)
        return outcome

    def _settled(self, session: pytest.Session) -> bool:
        """Whether the tasks may run. An xdist worker would run them whatever had gone wrong."""
        state = self.state
        if session.testsfailed and not state.config.option.continue_on_collection_errors:
            return not state.is_worker
        try:
            state.settle()
        except HarnessError as error:
            self._refuse(session, str(error))
            return False
        return True

    def _refuse(self, session: pytest.Session, problem: str) -> None:
        text = self.state.settings.scrub(problem)
        if not self.state.is_worker:
            raise pytest.UsageError(text)
        # Only a report reaches xdist's controller in one piece.
        session.ihook.pytest_collectreport(report=pytest.CollectReport("tasks", "failed", text, []))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        state = self.state
        for item in (item for item in session.items if isinstance(item, TaskItem)):
            state.kept.setdefault(item.label, {})[item.spec.name] = item.nodeid
        if state.kept and state.evaluates:
            checks.warn_of_unused(state.settings, state.selection)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        """Prepare every task first, and put the broken ones ahead of loading the model."""
        state = self.state
        tasks = [item for item in session.items if isinstance(item, TaskItem)]
        stops = session.testsfailed and not state.config.option.continue_on_collection_errors
        # In a sweep, each model is touched only in its turn.
        if tasks and state.evaluates and not (state.is_worker or stops or state.settings.sweep):
            with state.as_usage_error():
                broken = {item for item in tasks if not _is_ready(item)}
            session.items.sort(key=lambda item: item not in broken)


def _is_ready(item: TaskItem) -> bool:
    try:
        return item.prepare()
    except HarnessError:
        raise
    except Exception:
        return False  # It happens again when the item runs, where it is reported without secrets.


class _TaskCollector(pytest.Collector):
    def __init__(self, *, collection: Collection, **node: Any) -> None:
        super().__init__(**node)
        self.collection = collection

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> str:
        is_ours = isinstance(excinfo.value, HarnessError)
        text = str(excinfo.value if is_ours else super().repr_failure(excinfo))
        return self.collection.state.settings.scrub(text)


class NamedTasks(_TaskCollector):
    """The tasks that the `tasks` setting names."""

    def collect(self) -> Iterator[TaskItem]:
        return self.collection.items(self, self.collection.state.select(self.path).tasks)


class TaskFile(_TaskCollector, pytest.File):
    def collect(self) -> Iterator[TaskItem]:
        collection, path = self.collection, self.path.resolve()
        selection = collection.state.select(path)

        def has_own_item(spec: TaskSpec) -> bool:
            """A group's member, collected just as it is from the file that defines it."""
            elsewhere = spec.path != path and collection.is_named(spec.path)
            return elsewhere and spec in collection.state.select(spec.path).tasks

        return collection.items(self, [spec for spec in selection.tasks if not has_own_item(spec)])
