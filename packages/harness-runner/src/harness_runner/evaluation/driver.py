"""Drives the runs of one command or call: a single run, or one for each label of a sweep.

pytest asks it for one task at a time. The Python API and the command ask it for all in turn.
"""

import gc
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

import attrs

from harness_config import EvaluatorConfig
from harness_models import Backend, BackendFactory
from harness_runner.evaluation.asking.spending import Budget, SpendingCapError
from harness_runner.evaluation.preparing import PreparedTask, Shared
from harness_runner.evaluation.recorder import Finished
from harness_runner.evaluation.run import Display, Run
from harness_runner.evaluation.sweeps import runs_by_label
from harness_runner.plugins.extensions import Extensions
from harness_runner.results.outcome import TaskResult
from harness_runner.results.runs import RunResults, Runs
from harness_runner.storage.files import check_writable
from harness_tasks import Selection


class Evaluation:
    """One run at work, on tasks that are asked for one by one."""

    def __init__(self, run: Run, selection: Selection, names: Callable[[], Sequence[str]]) -> None:
        self.run, self._names = run, names
        self._specs = {spec.name: spec for spec in selection.tasks}
        self._prepared: dict[str, PreparedTask | TaskResult] = {}
        self._finished: dict[str, Finished] = {}
        """Tasks that were evaluated along with an earlier one, until they are asked for."""

    def prepare(self, name: str) -> TaskResult | None:
        """Gives the result of a task whose own fault ends it before the model is needed."""
        task = self._prepared[name] = self.run.prepare(self._specs[name])
        return task if isinstance(task, TaskResult) and task.status == "failed" else None

    def evaluate(self, name: str) -> Finished:
        if name not in self._finished:
            unit = self._units[name]
            for task in (task for task in unit if task not in self._prepared):
                self.prepare(task)
            finished = self.run.evaluate([self._prepared.pop(task) for task in unit])
            self._finished |= {one.result.name: one for one in finished}
        return self._finished.pop(name)

    @cached_property
    def _units(self) -> dict[str, list[str]]:
        return {name: unit for unit in self.run.units(self._names()) for name in unit}


class Driver:
    """Its runs share a budget and their prompts, and one model is in memory at a time."""

    def __init__(
        self,
        configs: Mapping[str, EvaluatorConfig],
        selection: Selection,
        extensions: Extensions,
        display: Display,
        names: Callable[[str], Sequence[str]],
        *,
        workers: int = 1,
        backend: Backend | None = None,
        build: BackendFactory | None = None,
    ) -> None:
        """`configs` and `names`, which gives the tasks to run, go by label. See `Run` for the rest.

        Each of several `workers` has its own driver, with an equal part of `max_cost`.
        """
        self._configs, self._selection, self._names = configs, selection, names
        first = next(iter(configs))
        cap = configs[first].max_cost
        shared = Shared(Budget(cap and cap / workers), {} if len(configs) > 1 else None)
        self._new_run = partial(
            Run,
            selection=selection,
            extensions=extensions,
            display=display,
            backend=backend,
            shared=shared,
            build=build,
        )
        self._label, self._current = first, self._evaluation(first)  # It checks the gates.

    def of(self, label: str) -> Evaluation:
        if label != self._label:
            self.close()
            self._label, self._current = label, self._evaluation(label)
            gc.collect()  # A model's modules hold cycles, and the next one needs its memory.
        return self._current

    def close(self) -> None:
        self._current.run.close()

    def _evaluation(self, label: str) -> Evaluation:
        run = self._new_run(self._configs[label])
        return Evaluation(run, self._selection, partial(self._names, label))


def ends_all_runs(label: str, error: Exception) -> bool:
    """A fault of a model ends only its own run of a sweep, but the spending cap covers them all."""
    return not label or isinstance(error, SpendingCapError)


def start_sweep(config: EvaluatorConfig) -> None:
    """Prove that a sweep can write, before its first run starts."""
    if config.sweep and config.output_path:
        check_writable(config.output_path, "output_path")
    if config.sweep and config.report:
        check_writable(config.report.parent, "report")


def finish_sweep(config: EvaluatorConfig, runs: Sequence[RunResults], display: Display) -> None:
    """Each run saves its own results, and a sweep has one report of them all."""
    if config.sweep and config.report and runs:
        *others, last = Runs.in_order(runs)  # As `harness report` orders their folder.
        labels = {run.label for run in runs}
        missing = tuple(label for label in runs_by_label(config) if label not in labels)
        last = attrs.evolve(last, missing_runs=missing)
        display.write_report([*others, last], config.report, None)
