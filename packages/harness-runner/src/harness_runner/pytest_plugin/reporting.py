"""Gathers the items' results, from this process or from xdist's workers, and shows them."""

import gc
import json
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import pytest

from harness_config import HarnessError
from harness_runner import checks
from harness_runner.pytest_plugin.items import TaskItem, score_properties
from harness_runner.pytest_plugin.shared import Shared
from harness_tasks.members import merge

if TYPE_CHECKING:
    from harness_runner.recorder import Recorder
    from harness_runner.results import ModelInfo, RunResults, TaskResult


class Reporting:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._session: pytest.Session | None = None
        self._recorder: Recorder | None = None
        self._results: RunResults | None = None
        self._fault: HarnessError | None = None

    def pytest_report_collectionfinish(self) -> str | list[str]:
        return self._shared.settings.describe() if self._shared.settings.show_config else []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        shared, self._session = self._shared, session
        if not shared.evaluates or shared.is_worker:
            return (yield)
        from harness_runner.recorder import Recorder

        with shared.as_usage_error():
            self._recorder = Recorder(shared.settings, shared.extensions)
        whole = False
        try:
            outcome = yield
            whole = True
            return outcome
        finally:
            self._finish(session, self._recorder, whole)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(item, TaskItem) and item.result and call.when == "call":
            result, item.result = item.result, None
            if self._shared.is_worker:
                report.harness_result = self._pack(result)
            else:
                self._record(result, self._shared.evaluator.model)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not self._shared.is_worker and (packed := vars(report).pop("harness_result", None)):
            self._record(*self._unpack(packed))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._results and self._results.tasks:
            from harness_runner.table import make_table

            terminalreporter.write_sep("=", f"scores of {self._results.model.name}")
            terminalreporter.write_line(make_table(self._results))
        if self._fault:
            terminalreporter.write_line(f"Error: {self._fault}", red=True)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        """Outermost, so that it has the last line."""
        tasks = [item for item in session.items if isinstance(item, TaskItem)]
        terminal = session.config.pluginmanager.getplugin("terminalreporter")
        if terminal:
            for warning in dict.fromkeys(w for task in tasks for w in task.validation.warnings):
                terminal.ensure_newline()
                terminal.write_line(f"warning: {warning}", yellow=True)
        outcome = yield
        if terminal and session.config.option.collectonly:
            terminal.write_line(checks.tally([task.validation for task in tasks]))
        if self._results:
            gc.freeze()  # Spares the exit a search for cycles through all of torch.
        return outcome

    def _record(self, result: "TaskResult", model: "ModelInfo") -> None:
        assert self._recorder
        assert self._session
        self._recorder.model, self._recorder.groups = model, self._shared.selection.groups
        try:
            self._recorder.add(result)
        except HarnessError as fault:
            self._fault, self._session.shouldfail = fault, "stopped: results cannot be saved"

    def _finish(self, session: pytest.Session, recorder: "Recorder", whole: bool) -> None:
        try:
            cut_short = "failed" if session.shouldfail else "interrupted"
            self._results = recorder.finish(self._shared.gates, None if whole else cut_short)
        except HarnessError as fault:
            self._results, self._fault = recorder.results("failed"), fault
        session.testsfailed += bool(self._fault)
        # A group's gate can be judged only here, where all its members' results meet.
        for name, verdict in self._results.group_verdicts.items():
            properties = [
                *score_properties(self._results.groups[name].scores),
                ("outcome", verdict.outcome),
            ]
            session.testscollected += 1
            _report_as_test(
                session, name, None if verdict.outcome == "pass" else verdict.message, properties
            )

    def _pack(self, result: "TaskResult") -> str:
        """JSON, because xdist carries builtins only."""
        from harness_runner.result_records import task_to_mapping
        from harness_runner.sample_records import to_builtin, to_lines

        shared, settings = self._shared, self._shared.settings
        needs_samples = settings.log_samples or settings.report or settings.baseline
        return json.dumps(
            {
                "result": task_to_mapping(result),
                "samples": list(to_lines(result)) if needs_samples else [],
                "model": attrs.asdict(shared.evaluator.model),
                "files": shared.files,
            },
            default=to_builtin,
        )

    def _unpack(self, packed: str) -> tuple["TaskResult", "ModelInfo"]:
        from harness_runner.result_records import task_from_mapping
        from harness_runner.results import ModelInfo
        from harness_runner.sample_records import from_lines

        shared, sent = self._shared, json.loads(packed)
        if not shared.selection.tasks:  # xdist's controller collects nothing itself.
            patterns = shared.settings.tasks
            files = (shared.catalog.select_file(Path(file)) for file in sent["files"])
            shared.selection = shared.catalog.select(patterns) if shared.by_name else merge(files)
            shared.gates = checks.gates_for(shared.settings, shared.selection, shared.registry)
        samples = from_lines(map(json.loads, sent["samples"]))
        return attrs.evolve(task_from_mapping(sent["result"]), samples=samples), ModelInfo(
            **sent["model"]
        )


def _report_as_test(
    session: pytest.Session, name: str, failure: str | None, properties: list[tuple[str, object]]
) -> None:
    hook, nodeid, location = session.config.hook, f"groups::{name}", ("groups", 0, name)
    hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for when, text in (("setup", None), ("call", failure), ("teardown", None)):
        outcome: Any = "failed" if text else "passed"
        phase: Any = when
        report = pytest.TestReport(
            nodeid, location, {}, outcome, text, phase, user_properties=properties
        )
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
