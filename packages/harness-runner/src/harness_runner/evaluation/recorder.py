"""Collects a run's task results, and saves them as they come."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import attrs

from harness_config import EvaluatorConfig, HarnessError, OutputError
from harness_runner.plugins.hooks import Sink
from harness_runner.results.grading import group_scores
from harness_runner.results.outcome import ModelInfo, TaskResult
from harness_runner.results.runs import RunResults, RunStatus
from harness_runner.storage import prompt_cache, published
from harness_runner.storage.files import RunFiles, check_writable, write_atomically
from harness_runner.storage.loading import newest_in
from harness_runner.storage.objects import to_builtin
from harness_runner.storage.results_file import to_mapping
from harness_runner.storage.samples_file import to_lines
from harness_tasks import Group

# Each save holds every task so far, so only saves that grow apart cost in proportion to the tasks.
_ALWAYS_SAVED = 10
_GROWTH_PER_SAVE = 1.5
# With another value for any of these, the same scores are another run, or have another place to go.
_NAMING = ("label", "step", "model", "model_args", "wandb_args", "trackio_args", "hf_hub_log_args")


@attrs.frozen
class Finished:
    """A task that has run, perhaps in another process."""

    result: TaskResult
    model: ModelInfo
    resume_file: Path | None = None
    """Removed once the run has ended and is saved, unless a rerun needs it."""
    is_paid: bool = False
    """Its responses may have cost money, so its samples are saved unless the user declines."""

    def saves_samples(self, config: EvaluatorConfig) -> bool:
        is_wanted = self.is_paid if config.log_samples is None else config.log_samples
        return bool(is_wanted and config.output_path)


class Recorder:
    """Building it proves that it can write."""

    def __init__(
        self,
        config: EvaluatorConfig,
        groups: Sequence[Group] = (),
        order: Sequence[str] = (),
        sinks: Sequence[Sink] = (),
        keep_samples: bool = False,
    ) -> None:
        """`order` is that of the tasks in the results, whichever finishes first."""
        self._config, self._groups, self._order, self._sinks = config, groups, order, sinks
        self._keep_samples = bool(keep_samples or sinks or config.report or config.baseline)
        self._model = ModelInfo(config.model)
        self._tasks: dict[str, TaskResult] = {}
        self._started, self._tasks_saved = time.time(), 0
        self._stamp = datetime.now().strftime("%Y-%m-%dT%H-%M-%S.%f")
        self._sample_files: list[Path] = []
        self._resume_files: dict[str, Path] = {}
        self._unsaved: list[TaskResult] = []
        self._earlier = _saved_run_like(config)
        """The saved run that this one has so far only repeated."""
        if output := config.output_path:
            check_writable(output.parent if output.suffix == ".json" else output, "output_path")
        if config.report:
            check_writable(config.report.parent, "report")
            if config.report.is_dir():
                raise OutputError(f"{config.report} is a folder, not a file", key="report")
        if config.cache_requests == "delete":
            prompt_cache.delete()

    def add(self, finished: Finished) -> None:
        result, self._model = finished.result, finished.model
        kept = result if self._keep_samples else attrs.evolve(result, samples=())
        self._tasks[result.name] = kept
        if finished.resume_file:
            self._resume_files[result.name] = finished.resume_file
        if (files := self._files) is None:
            return
        if result.samples and finished.saves_samples(self._config):
            self._unsaved.append(result)
        if self._earlier and self._repeats(result, self._earlier):
            return
        self._write_samples(files)
        count = len(self._tasks)
        if count <= _ALWAYS_SAVED or count >= self._tasks_saved * _GROWTH_PER_SAVE:
            self.save(self.results("running"))
            self._tasks_saved = count

    def results(self, status: RunStatus | None = None) -> RunResults:
        tasks = {name: self._tasks[name] for name in self._order if name in self._tasks}
        tasks |= self._tasks
        has_failed = any(task.status == "failed" for task in tasks.values())
        return RunResults(
            config=self._config,
            model=self._model,
            status=status or ("failed" if has_failed else "complete"),
            started=self._started,
            seconds=time.time() - self._started,
            tasks=tasks,
            groups=group_scores(self._groups, tasks),
        )

    def save(self, run: RunResults) -> RunResults:
        if (files := self._files) is None:
            return run
        if (earlier := self._earlier) and run.group_verdicts == earlier.group_verdicts:
            return attrs.evolve(run, files=earlier.files)
        self._write_samples(files)
        results_file, config_file = files.results_file(self._stamp), files.config_file(self._stamp)
        # Indenting is ten times slower, and a long run saves many times.
        indent = None if run.status == "running" else 2
        text = json.dumps(to_mapping(run), indent=indent, ensure_ascii=False, default=to_builtin)
        write_atomically(results_file, [text, "\n"])
        if run.status != "running" or not config_file.exists():  # A later task may bring a judge.
            write_atomically(config_file, [_pinned_config(run).to_yaml()])
        return attrs.evolve(run, files=(results_file, config_file, *self._sample_files))

    def publish(self, run: RunResults) -> RunResults:
        """The last step: drop the resume files that are spent, and call the sinks."""
        for name in self._resume_files.keys() & _settled(run):
            with suppress(OSError):
                self._resume_files[name].unlink()
        # Only a labelled run can be repeated, and then it goes to the sinks that still lack it.
        file = run.files[0] if self._config.label and self._files and self._sinks else None
        served = published.sinks_with(file) if file else set()
        names = [getattr(sink, "__name__", type(sink).__name__) for sink in self._sinks]
        unshared = () if self._config.log_samples else self._sample_files
        shared = attrs.evolve(run, files=tuple(f for f in run.files if f not in unshared))
        failed, notices = set(), []
        for name, sink in zip(names, self._sinks, strict=True):
            try:
                if name not in served:
                    sink(shared)
            except Exception as error:
                kind = "" if isinstance(error, HarnessError) else f"{type(error).__name__}: "
                notices.append(self._config.scrub(f"{name} failed: {kind}{error}"))
                failed.add(name)
        if file:
            published.note_sinks(file, served.union(names) - failed)
        return attrs.evolve(run, notices=tuple(notices))

    def _write_samples(self, files: RunFiles) -> None:
        self._earlier = None
        while self._unsaved:
            result = self._unsaved.pop(0)
            file = files.samples_file(result.name, self._stamp)
            write_atomically(file, to_lines(result))
            self._sample_files.append(file)

    def _repeats(self, result: TaskResult, earlier: RunResults) -> bool:
        def facts(task: TaskResult) -> tuple[object, ...]:
            return task.status, task.scores, task.prompts_hash, task.scoring_hashes, task.verdict

        before = earlier.tasks.get(result.name)
        has_samples = earlier.config.log_samples or not self._config.log_samples
        is_whole = earlier.status == "complete" and has_samples
        return bool(is_whole and before and not result.costs and facts(before) == facts(result))

    @property
    def _files(self) -> RunFiles | None:
        output = self._config.output_path
        return RunFiles.of(output, self._model.name) if output else None


def _pinned_config(run: RunResults) -> EvaluatorConfig:
    """The run's config, with the revision and dtype that its model and its judge resolved to."""
    judges = [task.judge.pinned_args for task in run.tasks.values() if task.judge]
    return run.config.updated({"model_args": run.model.pinned_args, "judge_model_args": judges[:1]})


def _saved_run_like(config: EvaluatorConfig) -> RunResults | None:
    """The newest run in a labelled run's output_path, if it goes by the same names."""

    def names(of: EvaluatorConfig) -> list[object]:
        public = of.to_public_dict()
        return [public[key] for key in _NAMING]

    saved = newest_in(config.output_path) if config.label and config.output_path else None
    return saved if saved and names(saved.config) == names(config) else None


def _settled(run: RunResults) -> set[str]:
    """The tasks that a rerun must ask anew. After a regression, it is there to test the repair."""
    if run.status == "complete":
        return set(run.tasks)
    names = {name for name, verdict in run.verdicts.items() if verdict.outcome == "regression"}
    names.update(*(group.tasks for name, group in run.groups.items() if name in names))
    return {name for name, task in run.tasks.items() if name in names and task.status == "complete"}
