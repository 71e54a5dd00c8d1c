"""A run. Each interface builds one, and only calls it."""

import random
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

import attrs

from harness_config import EvaluatorConfig, HarnessError, TaskError
from harness_models import Backend, Failure, Request, Response
from harness_runner.evaluation import stopping
from harness_runner.evaluation.asking.judging import JudgeModel, Judging
from harness_runner.evaluation.asking.model import StoredModel
from harness_runner.evaluation.asking.spending import Budget, costs_of
from harness_runner.evaluation.checks import gates_for, is_skipped
from harness_runner.evaluation.evaluator import Evaluator, failed
from harness_runner.evaluation.preparing import PreparedTask, Preparer, Shared, cache_file
from harness_runner.evaluation.recorder import Finished, Recorder
from harness_runner.evaluation.stopping import Look, shuffled_clusters
from harness_runner.evaluation.sweeps import job_name
from harness_runner.garbage import few_collections
from harness_runner.plugins.extensions import Extensions
from harness_runner.results.grading import group_scores, scored_again
from harness_runner.results.outcome import ModelInfo, TaskResult
from harness_runner.results.runs import RunResults, RunStatus
from harness_tasks import Example, Scorer, Selection, TaskSpec, role_prompts, roles_asked

_EXAMPLES_WRITTEN_OUT = 2
# Generation tasks with fewer requests share the model's batches with the next ones.
_JOINED_REQUESTS, _JOINED_TASKS = 1024, 64


class Progress(Protocol):
    """Of all the tasks of a command. A job is a task, in one of a sweep's runs."""

    def expect(self, jobs: int) -> None: ...

    def plan(self, job: str, requests: Sequence[Request]) -> None: ...

    def answered(self, job: str, request: Request, outcome: Response | Failure) -> None: ...

    def finished(self, job: str) -> None: ...

    def working(self, activity: str) -> AbstractContextManager[None]: ...


class Display(Protocol):
    @property
    def progress(self) -> Progress: ...

    def write_out(self, name: str, examples: Sequence[Example]) -> None: ...

    def write_report(
        self, runs: Sequence[RunResults], file: Path, baseline: RunResults | None
    ) -> None: ...


class Run:
    """`start`; `prepare` the tasks, `evaluate` them by units and `record` each; then `finish`.

    Under xdist each process has one: the workers prepare and evaluate, and the controller records.
    """

    def __init__(
        self,
        config: EvaluatorConfig,
        selection: Selection,
        extensions: Extensions,
        display: Display,
        backend: Backend | None = None,
        shared: Shared | None = None,
    ) -> None:
        """It checks the gates and reads the baseline. A `backend` is the caller's to close."""
        self._config, self._selection, self._extensions = config, selection, extensions
        self._display, self._given_backend = display, backend
        self._registry = extensions.registry
        self._gates = gates_for(config, selection, self._registry)
        self._shared = shared or Shared(Budget(config.max_cost))
        self._judge = JudgeModel(config, extensions.backend)
        self._waiting: dict[str, PreparedTask] = {}
        self._recorder: Recorder

    def start(
        self,
        *,
        keep_samples: bool = False,
        saved_as: EvaluatorConfig | None = None,
        order: Sequence[str] = (),
    ) -> None:
        """Prove that results can be written. `saved_as` is the config that the files will hold."""
        sinks, groups = self._extensions.sinks(self._config), self._selection.groups
        self._recorder = Recorder(saved_as or self._config, groups, order, sinks, keep_samples)

    def prepare(self, spec: TaskSpec) -> PreparedTask | TaskResult:
        """The task, ready to evaluate; or its result, if a fault of its own ends it here."""
        progress, job = self._display.progress, self.job(spec.name)
        try:
            with few_collections(), progress.working(f"preparing {job}"):
                task = self._preparer.prepare(spec, partial(progress.answered, job))
                if self._is_judged(spec):
                    role_prompts(spec, self._registry, task.examples[:1])  # A typo shows now.
                    task = attrs.evolve(task, outline=self._judge.named_in(task.outline))
        except TaskError as error:
            if is_skipped(spec, error, self._config):
                reason = self._config.scrub(error.problem)
                return TaskResult(name=spec.name, status="skipped", reason=reason)
            return failed(TaskResult(name=spec.name), error, self._config)
        progress.plan(job, task.model.pending)
        self._waiting[spec.name] = task
        return task

    def job(self, task: str) -> str:
        return job_name(task, self._config.label)

    def units(self, names: Sequence[str]) -> list[list[str]]:
        """The tasks to evaluate together. Under stop_early, those of a gated group are."""
        unit_of = {name: {name} for name in names}
        if self._gates and self._config.stop_early:
            for group in self._gates.groups_within(names):
                joined = set().union(*(unit_of[task] for task in group.tasks))
                unit_of |= dict.fromkeys(joined, joined)
        units: dict[str, list[str]] = {}
        for name in names:
            units.setdefault(min(unit_of[name]), []).append(name)
        return list(units.values())

    def evaluate(self, unit: Sequence[PreparedTask | TaskResult]) -> list[Finished]:
        ready = [task for task in unit if isinstance(task, PreparedTask)]
        if len(ready) < len(unit):  # Their group cannot be whole, so each stands alone.
            ended = [
                Finished(self.judged(t), self.model) for t in unit if isinstance(t, TaskResult)
            ]
            for finished in ended:
                self._display.progress.finished(self.job(finished.result.name))
            return ended + [finished for task in ready for finished in self.evaluate([task])]
        if self._config.write_out:
            for task in ready:
                self._display.write_out(task.spec.name, task.examples[:_EXAMPLES_WRITTEN_OUT])
        with self._display.progress.working(self.job(ready[0].spec.name)):
            self._ask_ahead(ready)
            results = self._evaluate({task.spec.name: task for task in ready})
        for name in results:
            self._display.progress.finished(self.job(name))
        files = [None if self._config.use_cache else task.model.file for task in ready]
        return [
            Finished(self.judged(results[task.spec.name]), self.model, file)
            for task, file in zip(ready, files, strict=True)
        ]

    def rescored(self, spec: TaskSpec, saved: TaskResult) -> TaskResult:
        """The saved replies, by today's scorer and judge."""
        config, judging = self._config, self._judging(spec, cache_file(self._config))
        scorer = Scorer(
            spec,
            self._registry,
            bootstrap_iters=config.bootstrap_iters,
            starts_new_turn=saved.starts_new_turn,
            roles={"judge": judging.ask} if judging else {},
        )
        with self._display.progress.working(spec.name):
            saved = self._judge.named_in(saved) if judging else attrs.evolve(saved, judge=None)
            result = scored_again(scorer, saved, config.seed)
        self._display.progress.finished(spec.name)
        return attrs.evolve(result, costs=costs_of({"judge": judging.meter} if judging else {}))

    def is_left_to_its_group(self, result: TaskResult, names: Collection[str]) -> bool:
        """Whether the task is inconclusive, and a group among these tasks may yet pass for it."""
        is_unsure = result.verdict and result.verdict.outcome == "inconclusive"
        return bool(is_unsure and self._gates and self._gates.has_group(result.name, names))

    def judged(self, result: TaskResult) -> TaskResult:
        if self._gates is None or result.status == "failed":
            return result
        return attrs.evolve(result, verdict=self._gates.judge_task(result))

    def record(self, finished: Finished) -> None:
        self._recorder.add(finished)

    def finish(self, cut_short: RunStatus | None = None) -> RunResults:
        """Local files come first, so that nothing after them can lose a result."""
        results = self._recorder.results(cut_short)
        if not results.tasks:
            return results
        if self._gates and not cut_short:
            results = self._gates.judge_groups(results)
        results = self._recorder.save(results)
        if cut_short == "interrupted":
            return results
        if self._config.report:
            self._display.write_report(
                [results], self._config.report, self._gates.baseline if self._gates else None
            )
            results = attrs.evolve(results, files=(*results.files, self._config.report))
        return self._recorder.publish(results)

    def abort(self) -> RunResults:
        """End the run after a fault, which may be that nothing more can be written."""
        results = self._recorder.results("failed")
        with suppress(HarnessError):
            return self._recorder.save(results) if results.tasks else results
        return results

    def close(self) -> None:
        self._judge.close()
        if "_backend" in vars(self) and not self._given_backend:
            self._backend.close()

    @cached_property
    def model(self) -> ModelInfo:
        preparer = self._preparer
        with suppress(HarnessError):  # A task that needs the model reports that.
            return ModelInfo(preparer.identity.name, preparer.identity.revision)
        return ModelInfo(self._config.model)

    def _ask_ahead(self, unit: Sequence[PreparedTask]) -> None:
        """A task's last long replies leave the batch nearly empty, so the next tasks fill it."""
        for task in unit:
            self._waiting.pop(task.spec.name, None)
        config, first = self._config, unit[0].model
        if config.stop_early or config.max_cost is not None or not first.can_join:
            return
        others, size = list[StoredModel](), len(first.pending)
        for model in (task.model for task in self._waiting.values() if task.model.can_join):
            size += len(model.pending)
            if size > _JOINED_REQUESTS or len(others) >= _JOINED_TASKS:
                break
            others.append(model)
        if others:
            with few_collections(new_objects=2000):
                first.ask_with(others)

    def _is_judged(self, spec: TaskSpec) -> bool:
        return not self._config.predict_only and "judge" in roles_asked(spec, self._registry)

    def _judging(self, spec: TaskSpec, file: Path | None) -> Judging | None:
        return (
            self._judge.of(spec.name, file, self._shared.budget) if self._is_judged(spec) else None
        )

    def _evaluate(self, tasks: Mapping[str, PreparedTask]) -> dict[str, TaskResult]:
        config, gates = self._config, self._gates
        evaluators = {
            name: Evaluator(task, config, self._registry, self._judging(task.spec, task.model.file))
            for name, task in tasks.items()
        }
        groups = gates.groups_within(tasks) if gates else []
        # In one batch, the model can share the most.
        looks: Iterable[Look] = [Look({n: range(len(t.examples)) for n, t in tasks.items()}, 1.0)]
        if gates and config.stop_early and (groups or all(map(gates.is_gated, tasks))):
            generator = random.Random(config.seed.random)
            order = {n: shuffled_clusters(tasks[n].examples, generator) for n in sorted(tasks)}
            equal = groups and not any(a.weight_by_size for g in groups for a in g.averages)
            looks = stopping.looks(order, by_size=not equal)
        for batches, alpha_share in looks:
            for name, batch in batches.items():
                evaluators[name].run(batch)
            results = {name: one.result(alpha_share) for name, one in evaluators.items()}
            if any(result.status == "failed" for result in results.values()):
                break
            is_early = any(result.stopped_early for result in results.values())
            if gates and is_early and gates.is_settled(results, group_scores(groups, results)):
                break
        return results

    @cached_property
    def _backend(self) -> Backend:
        """It loads its weights when a request first needs them."""
        return self._given_backend or self._extensions.backend(self._config)

    @cached_property
    def _preparer(self) -> Preparer:
        return Preparer(self._config, self._registry, self._backend, self._shared)
