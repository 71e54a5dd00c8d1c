"""Collects a run's task results, and saves after each one."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from harness_config import EvaluatorConfig, HarnessError, OutputError
from harness_runner import prompt_cache
from harness_runner.extensions import Extensions
from harness_runner.layout import Layout, check_writable, write_atomically
from harness_runner.result_records import to_mapping
from harness_runner.results import ModelInfo, RunResults, RunStatus, TaskResult
from harness_runner.sample_records import to_builtin, to_lines
from harness_tasks import Group, score_group

if TYPE_CHECKING:
    from harness_runner.gates import Gates


class Recorder:
    """One to a run, however many workers evaluate. Building it proves that it can write."""

    def __init__(
        self, config: EvaluatorConfig, extensions: Extensions, *, keep_samples: bool = False
    ) -> None:
        self._config, self._sinks = config, extensions.sinks(config)
        self._keep_samples = keep_samples or bool(self._sinks or config.report or config.baseline)
        self._started = time.time()
        self._stamp = datetime.now().strftime("%Y-%m-%dT%H-%M-%S.%f")
        self.model = ModelInfo(config.model)
        self.groups: Sequence[Group] = ()
        self.tasks: dict[str, TaskResult] = {}
        self._sample_files: list[Path] = []
        if config.output_path:
            is_file = config.output_path.suffix == ".json"
            check_writable(
                config.output_path.parent if is_file else config.output_path, "output_path"
            )
        if config.report:
            check_writable(config.report.parent, "report")
        if config.cache_requests == "delete":
            prompt_cache.delete()

    def add(self, result: TaskResult) -> None:
        self.tasks[result.name] = result if self._keep_samples else attrs.evolve(result, samples=())
        if (layout := self._layout) is None:
            return
        if self._config.log_samples and result.samples:
            file = layout.samples_file(result.name, self._stamp)
            write_atomically(file, to_lines(result))
            self._sample_files.append(file)
        self._save(self.results("running"))

    def finish(self, gates: "Gates | None", cut_short: RunStatus | None = None) -> RunResults:
        """Local files come first, so that nothing after them can lose a result."""
        failed = any(task.status == "failed" for task in self.tasks.values())
        run = self.results(cut_short or ("failed" if failed else "complete"))
        if not self.tasks:
            return run
        if gates and not cut_short:
            run = attrs.evolve(run, group_verdicts=gates.judge_groups(run))
        run = self._save(run)
        if run.status == "complete" and (layout := self._layout):
            for name in self.tasks:
                with suppress(OSError):
                    layout.resume_file(name).unlink()
        if run.status == "interrupted":
            return run
        if self._config.report:
            from harness_runner.report import write_report

            write_report([run], self._config.report, baseline=gates.baseline if gates else None)
            run = attrs.evolve(run, files=(*run.files, self._config.report))
        return attrs.evolve(run, notices=self._publish(run))

    def stop(self) -> RunResults:
        """End the run after a fault, which may be that nothing more can be written."""
        with suppress(OutputError):
            return self._save(self.results("failed"))
        return self.results("failed")

    def results(self, status: RunStatus) -> RunResults:
        scores = {name: task.scores for name, task in self.tasks.items() if task.scores}
        groups = [score_group(g, scores) for g in self.groups if scores.keys() & set(g.tasks)]
        return RunResults(
            config=self._config,
            model=self.model,
            status=status,
            started=self._started,
            seconds=time.time() - self._started,
            tasks=dict(self.tasks),
            groups={group.name: group for group in groups},
        )

    @property
    def _layout(self) -> Layout | None:
        output = self._config.output_path
        return Layout.of(output, self.model.name) if output else None

    def _save(self, run: RunResults) -> RunResults:
        if (layout := self._layout) is None:
            return run
        results_file, config_file = (
            layout.results_file(self._stamp),
            layout.config_file(self._stamp),
        )
        # Indenting is ten times slower, and a long run saves after every task.
        indent = None if run.status == "running" else 2
        text = json.dumps(to_mapping(run), indent=indent, ensure_ascii=False, default=to_builtin)
        write_atomically(results_file, [self._config.scrub(text), "\n"])
        if not config_file.exists():
            write_atomically(config_file, [self._config.to_yaml()])
        return attrs.evolve(run, files=(results_file, config_file, *self._sample_files))

    def _publish(self, run: RunResults) -> tuple[str, ...]:
        notices = []
        for sink in self._sinks:
            try:
                sink(run)
            except Exception as error:
                name = getattr(sink, "__name__", type(sink).__name__)
                cause = (
                    error if isinstance(error, HarnessError) else f"{type(error).__name__}: {error}"
                )
                notices.append(self._config.scrub(f"{name} failed: {cause}"))
        return tuple(notices)
