"""A run. Each interface builds one, and only calls it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Protocol

import attrs

from harness_config import EvaluatorConfig, HarnessError, TaskError
from harness_models import Backend, BackendFactory, Failure, Request, Response
from harness_runner.evaluation import stopping
from harness_runner.evaluation.asking.asker import Asker
from harness_runner.evaluation.asking.jobs import Job
from harness_runner.evaluation.asking.roles import Role
from harness_runner.evaluation.asking.spending import Budget
from harness_runner.evaluation.checks import gates_for, is_skipped
from harness_runner.evaluation.evaluator import Evaluator, failed
from harness_runner.evaluation.preparing import PreparedTask, Preparer, Shared, blaming, cache_file
from harness_runner.evaluation.recorder import Finished, Recorder
from harness_runner.evaluation.sweeps import job_name
from harness_runner.garbage import few_collections
from harness_runner.plugins.extensions import Extensions
from harness_runner.results.costs import Cost
from harness_runner.results.grading import scored_again
from harness_runner.results.outcome import THE_JUDGE, ModelInfo, TaskResult
from harness_runner.results.runs import RunResults, RunStatus
from harness_tasks import ROLES, Example, Scorer, Selection, TaskSpec, role_prompts, roles_asked

_EXAMPLES_WRITTEN_OUT = 2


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
        build: BackendFactory | None = None,
    ) -> None:
        """It checks the gates and reads the baseline.

        A `backend` is the caller's to close. Without one, `build` or a plugin makes the model's.
        """
        build = build or extensions.backend
        self._config, self._selection, self._extensions = config, selection, extensions
        self._display, self._owns_backend = display, backend is None
        self._registry = extensions.registry
        self._gates = gates_for(config, selection, self._registry)
        shared = shared or Shared(Budget(config.max_cost))
        self._model = Asker(config, lambda: backend or build(config), shared.budget)
        self._roles = {n: Role(n, config, extensions.backend, shared.budget) for n in ROLES}
        self._preparer = Preparer(config, self._registry, self._model, shared)
        self._jobs: dict[str, Job] = {}
        """The model's, for each task from its preparation to its result."""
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
        progress, label = self._display.progress, self.job(spec.name)
        try:
            with few_collections(), progress.working(f"preparing {label}"):
                task = self._preparer.prepare(spec)
                if self._roles_of(spec):
                    role_prompts(spec, self._registry, task.examples[:1])  # A typo shows now.
                task = attrs.evolve(task, outline=self._with_judge(spec, task.outline))
                gates = self._gates
                if gates and (stale := gates.stale_from_start(task.outline, task.examples)):
                    return stale
                requests = [*chain.from_iterable(chain.from_iterable(task.requests))]
                with blaming(spec):
                    job = self._model.open(spec.name, task.store_file, requests)
        except TaskError as error:
            if is_skipped(spec, error, self._config):
                reason = self._config.scrub(error.problem)
                return TaskResult(name=spec.name, status="skipped", reason=reason)
            return failed(TaskResult(name=spec.name), error, self._config)
        self._jobs[spec.name], job.watcher = job, partial(progress.answered, label)
        progress.plan(label, job.pending)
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
            results = self._evaluate({task.spec.name: task for task in ready})
        for name in results:
            self._display.progress.finished(self.job(name))
        return [self._finished(task, results[task.spec.name]) for task in ready]

    def rescored(self, spec: TaskSpec, saved: TaskResult) -> TaskResult:
        """The saved replies, by today's scorer and judge."""
        saved, file = self._with_judge(spec, saved), cache_file(self._config)
        with self._display.progress.working(spec.name), self._scoring(spec, saved, file) as opened:
            scorer, jobs = opened
            result = scored_again(scorer, saved, self._config.seed)
            for job in jobs.values():
                job.raise_fault()
        self._display.progress.finished(spec.name)
        return attrs.evolve(result, costs=_costs(jobs))

    def is_left_to_its_group(self, result: TaskResult, names: Collection[str]) -> bool:
        """Whether the task is inconclusive, and a group among these tasks may yet pass for it."""
        return bool(self._gates and self._gates.is_left_to_group(result, names))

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
        for role in self._roles.values():
            role.asker.close()
        self._model.close(backend=self._owns_backend)

    @cached_property
    def model(self) -> ModelInfo:
        self._model.backend  # noqa: B018  A mistake in its arguments is raised.
        with suppress(HarnessError):  # A task that needs the model reports that.
            return ModelInfo.of(self._model.identity)
        return ModelInfo(self._config.model)

    def _evaluate(self, tasks: Mapping[str, PreparedTask]) -> dict[str, TaskResult]:
        evaluators: dict[str, Evaluator] = {}
        jobs: dict[str, dict[str, Job]] = {}

        def evaluate(look: stopping.Look) -> dict[str, TaskResult]:
            for name, batch in look.batches.items():
                evaluators[name].run(batch)
            return {name: one.result(look.alpha_share) for name, one in evaluators.items()}

        with ExitStack() as open_jobs:
            for name, task in tasks.items():
                job = self._jobs.pop(name)
                open_jobs.callback(self._model.finish, job)
                scoring = self._scoring(task.spec, task.outline, task.store_file)
                scorer, of_roles = open_jobs.enter_context(scoring)
                jobs[name] = {"model": job, **of_roles}
                evaluators[name] = Evaluator(task, self._model, jobs[name], scorer, self._config)
            examples = {name: task.examples for name, task in tasks.items()}
            results = stopping.until_settled(examples, evaluate, self._gates, self._config)
        return {name: attrs.evolve(r, costs=_costs(jobs[name])) for name, r in results.items()}

    @contextmanager
    def _scoring(
        self, spec: TaskSpec, task: TaskResult, store_file: Path | None
    ) -> Iterator[tuple[Scorer, dict[str, Job]]]:
        """The task's scorer, and a job for each role that its metrics ask."""
        roles, may_fail = self._roles_of(spec), self._config.failures_allowed(task.documents)
        jobs = {r.name: r.asker.open(f"the {r.name} of {spec.name}", store_file) for r in roles}
        scorer = Scorer(
            spec,
            self._registry,
            bootstrap_iters=self._config.bootstrap_iters,
            starts_new_turn=task.starts_new_turn,
            draws_differ=task.draws_differ,
            roles={role.name: partial(role.ask, jobs[role.name], may_fail) for role in roles},
        )
        try:
            yield scorer, jobs
        finally:
            for role in roles:
                role.asker.finish(jobs[role.name])

    def _roles_of(self, spec: TaskSpec) -> list[Role]:
        asked = () if self._config.predict_only else roles_asked(spec, self._registry)
        return [role for name, role in self._roles.items() if name in asked]

    def _with_judge(self, spec: TaskSpec, task: TaskResult) -> TaskResult:
        if (judge := self._roles["judge"]) not in self._roles_of(spec):
            return attrs.evolve(task, judge=None)
        model = judge.model
        hashes = {**task.scoring_hashes, THE_JUDGE: judge.digest}
        return attrs.evolve(task, judge=model, scoring_hashes=hashes)

    def _finished(self, task: PreparedTask, result: TaskResult) -> Finished:
        askers = [self._model, *(role.asker for role in self._roles_of(task.spec))]
        resume_file = None if self._config.use_cache else task.store_file
        is_paid = any(asker.may_be_paid for asker in askers)
        return Finished(self.judged(result), self.model, resume_file, is_paid)


def _costs(jobs: Mapping[str, Job]) -> dict[str, Cost]:
    return {role: job.account.cost() for role, job in jobs.items() if job.account.calls}
