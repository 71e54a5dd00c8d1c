"""Gathers the items' results, from this process or from xdist's workers, and shows them."""

import sys
from collections import defaultdict
from collections.abc import Generator
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import attrs
import pytest

from harness_config import HarnessError, printable
from harness_config.text import printable_lines
from harness_runner.display.streams import TolerantStream
from harness_runner.evaluation import checks
from harness_runner.evaluation.sweeps import job_name
from harness_runner.garbage import hasten_exit
from harness_runner.pytest_plugin.items import TaskItem, score_properties
from harness_runner.pytest_plugin.state import State
from harness_runner.results.outcome import ModelInfo, TaskResult
from harness_runner.results.runs import RunResults, RunStatus

if TYPE_CHECKING:
    from harness_runner.evaluation.recorder import Finished
    from harness_runner.evaluation.run import Run


class Sending:
    """On an xdist worker: a task's result travels on its report."""

    def __init__(self, state: State) -> None:
        self._state, self._is_first = state, True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        from harness_runner.pytest_plugin import workers

        report = yield
        if isinstance(item, TaskItem) and self._is_first and self._state.evaluates:
            # With the report of its setup, since the worker may not survive the task.
            report.harness_session, self._is_first = workers.pack_session(self._state), False
        if isinstance(item, TaskItem) and (finished := item.take_finished()):
            report.harness_result = workers.pack(item.label, finished, self._state)
        return report


class Reporting:
    def __init__(self, state: State) -> None:
        self._state = state
        self._session: pytest.Session
        self._runs: dict[str, Run] = {}
        """Those that are being recorded, by label."""
        self._model = ModelInfo(state.settings.model)
        self._recorded: dict[str, set[str]] = defaultdict(set)
        self._results: dict[str, RunResults] = {}
        self._fault: HarnessError | None = None
        self._stdout: TolerantStream | None = None

    @pytest.hookimpl(tryfirst=True, wrapper=True)
    def pytest_sessionstart(self) -> Generator[None, Any, Any]:
        config = self._state.config
        if self._state.evaluates and config.pluginmanager.has_plugin("terminalreporter"):
            writer: Any = config.get_terminal_writer()
            writer._file = self._stdout = TolerantStream(writer._file)
        yield
        if self._state.settings.show_config:
            self._write(self._state.settings.describe())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        state, self._session = self._state, session
        if not state.evaluates:
            return (yield)
        self._start()
        cut_short: RunStatus | None = "interrupted"
        try:
            # xdist's workers are silent, and the line of a run of our own comes from its items.
            is_controller = state.config.pluginmanager.has_plugin("dsession")
            with (
                state.terminal.progress.working("on the workers", only_in_logs=True)
                if is_controller
                else nullcontext()
            ):
                outcome = yield
            cut_short = None
            return outcome
        finally:
            self._finish(None if session.shouldfail else cut_short)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(item, TaskItem) and (finished := item.take_finished()):
            self._record(item.label, finished)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        session = vars(report).pop("harness_session", None)
        result = vars(report).pop("harness_result", None)
        if not (session or result):
            return
        from harness_runner.pytest_plugin import workers

        if session and not self._state.selections:
            with self._state.as_usage_error():
                self._model = workers.unpack_session(session, self._state)
            self._start()
        if result:
            # What write_out and verbosity ask for, which pytest would show for failures only.
            self._write((report.capstdout + report.capstderr).rstrip())
            label, finished = workers.unpack(result)
            self._state.terminal.progress.finished(finished.result.name)
            self._record(label, finished)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        from harness_runner.evaluation.recorder import Finished

        for label, tasks in self._state.kept.items():
            for name, item_id in tasks.items():
                if item_id == crashitem and name not in self._recorded[label]:
                    result = TaskResult(name=name, status="failed", reason=report.longreprtext)
                    self._record(label, Finished(result, self._model))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if runs := self._finished_runs:
            from harness_runner.display.blocks import Style, rendered
            from harness_runner.display.summary import scores_of, write_job_summary

            settings = self._state.settings
            whose = "the sweep" if settings.sweep else printable(runs[0].model.name)
            terminalreporter.write_sep("=", f"scores of {whose}")
            style: Style = "colour" if terminalreporter.hasmarkup else "plain"
            terminalreporter.write_line(rendered(scores_of(runs, settings), style))
            write_job_summary(runs, settings)
        if self._fault:
            self._write(self._state.settings.scrub(f"Error: {self._fault}"), red=True)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        """Outermost, so that it has the last line."""
        checked = {i.spec.name: i.validation for i in session.items if isinstance(i, TaskItem)}
        if not self._state.evaluates:  # A run logs them as it prepares each task.
            for warning in checks.warnings_of(checked):
                self._write(self._state.settings.scrub(f"warning: {warning}"), yellow=True)
        outcome = yield
        if session.config.option.collectonly:
            self._write(checks.tally([*checked.values()]))
        if self._stdout:
            self._stdout.flush()
            if self._stdout.fault:
                print(f"Error: {self._stdout.fault}", file=sys.stderr)
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        if self._results:
            hasten_exit()
        return outcome

    def _write(self, text: str, **markup: bool) -> None:
        terminal = self._state.config.pluginmanager.getplugin("terminalreporter")
        if terminal and text:
            if self._state.margin:
                terminal.write("\n")
            terminal.line(printable_lines(text), **markup)

    @property
    def _finished_runs(self) -> list[RunResults]:
        runs = (self._results.get(label) for label in self._state.configs)
        return [run for run in runs if run and run.tasks]

    def _start(self) -> None:
        """xdist's controller learns of the tasks later, but must know now that it can write."""
        from harness_runner.evaluation.driver import start_sweep

        state, settings = self._state, self._state.settings
        state.terminal.progress.expect(sum(map(len, state.kept.values())))
        self._runs.clear()
        with state.as_usage_error():
            start_sweep(settings)
            if settings.sweep is None:
                self._run_of("")

    def _run_of(self, label: str) -> "Run":
        from harness_runner.evaluation.run import Run

        state, config = self._state, self._state.configs[label]
        if label not in self._runs:
            if state.driver:
                run = state.driver.of(label).run
            else:
                ungated = attrs.evolve(config, expect={}, baseline=None)
                run = Run(ungated, state.selection, state.extensions, state.terminal)
            saved_as, order = state.reproducing_settings(label), [*state.kept.get(label, ())]
            run.start(keep_samples=bool(state.settings.report), saved_as=saved_as, order=order)
            self._runs[label] = run
        return self._runs[label]

    def _record(self, label: str, finished: "Finished") -> None:
        self._recorded[label].add(finished.result.name)
        try:
            self._run_of(label).record(finished)
        except HarnessError as fault:
            self._fault, self._session.shouldfail = fault, "stopped: results cannot be saved"
        if (
            label in self._runs
            and label
            and self._recorded[label] >= self._state.kept[label].keys()
        ):
            self._finish_run(label, None)  # Saved and tracked now, while the sweep goes on.

    def _finish_run(self, label: str, cut_short: RunStatus | None) -> None:
        state, run = self._state, self._runs.pop(label)
        unrecorded = state.kept.get(label, {}).keys() - self._recorded[label]
        if not cut_short and (state.has_broken_files or unrecorded):
            cut_short = "failed"  # As after -x.
        try:
            self._results[label] = run.finish(cut_short)
        except HarnessError as fault:
            self._results[label], self._fault = run.abort(), fault

    def _finish(self, cut_short: RunStatus | None) -> None:
        from harness_runner.evaluation.driver import finish_sweep

        settings, session = self._state.settings, self._session
        for label in [*self._runs]:
            self._finish_run(label, cut_short)
        try:
            finish_sweep(settings, self._finished_runs, self._state.terminal)
        except HarnessError as fault:
            self._fault = fault
        session.testsfailed += bool(self._fault)
        # A group's gate can be judged only here, where all its members' results meet.
        for label, run in self._results.items():
            for name, verdict in run.group_verdicts.items():
                scores = score_properties(run.groups[name].scores) if name in run.groups else []
                failure = None if verdict.outcome == "pass" else verdict.message
                item = job_name(name, label)
                _report_as_test(session, item, failure, [*scores, ("outcome", verdict.outcome)])
        # A task that was left to its group must fail after all, if that group got no verdict.
        broken = [verdict for run in self._results.values() for verdict in run.broken_gates]
        if broken and not session.testsfailed:
            failure = "\n\n".join(verdict.message for verdict in broken)
            _report_as_test(session, "incomplete", failure, [("outcome", "inconclusive")])


def _report_as_test(
    session: pytest.Session, name: str, failure: str | None, properties: list[tuple[str, object]]
) -> None:
    hook, nodeid, location = session.config.hook, f"groups::{name}", ("groups", 0, name)
    session.testscollected += 1
    hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for when, text in (("setup", None), ("call", failure), ("teardown", None)):
        outcome: Any = "failed" if text else "passed"
        phase: Any = when
        report = pytest.TestReport(
            nodeid, location, {}, outcome, text, phase, user_properties=properties
        )
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
