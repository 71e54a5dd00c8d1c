"""Takes a config's runs from start to end, for `evaluate` and `sweep`."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from harness_config import EvaluatorConfig, HarnessError, TaskError
from harness_models import Backend, BackendFactory
from harness_runner.api.errors import IncompleteRunError, RunInterrupted
from harness_runner.api.launching import on_all_ranks
from harness_runner.display.logs import showing_logs
from harness_runner.display.terminal import Terminal
from harness_runner.evaluation import checks
from harness_runner.evaluation.driver import (
    Driver,
    Evaluation,
    ends_all_runs,
    finish_sweep,
    start_sweep,
)
from harness_runner.evaluation.sweeps import runs_by_label
from harness_runner.plugins.extensions import Extensions
from harness_runner.results.outcome import TaskResult
from harness_runner.results.runs import RunResults, Runs, as_returned

logger = logging.getLogger(__name__)


def run_all(
    config: EvaluatorConfig,
    plugins: Iterable[object],
    keep_samples: bool,
    backend: Backend | None = None,
) -> Runs:
    with showing_logs(config), _without_secrets(config):
        extensions = Extensions(plugins)
        run = partial(_run_in_turn, config, extensions, keep_samples, backend)
        return run() if backend else on_all_ranks(config, extensions.backend, run)


def _run_in_turn(
    config: EvaluatorConfig,
    extensions: Extensions,
    keep_samples: bool,
    backend: Backend | None,
    build: BackendFactory | None = None,
) -> Runs:
    """In a sweep, a run that breaks raises only after the others."""
    if config.show_config:
        print(config.describe())
    selection = checks.select(config)
    checks.warn_of_unused(config, selection)
    configs, names = runs_by_label(config), [spec.name for spec in selection.tasks]
    terminal, done, faults = Terminal(), list[RunResults](), []
    terminal.progress.expect(len(configs) * len(names))
    start_sweep(config)
    driver = Driver(
        configs, selection, extensions, terminal, lambda _: names, backend=backend, build=build
    )
    with closing(driver):
        for label in configs:
            try:
                _complete(driver.of(label), names, keep_samples or bool(config.report), done)
            except RunInterrupted:
                raise RunInterrupted(as_returned(done, config)) from None
            except Exception as error:  # A half-written checkpoint may raise anything.
                is_ours = isinstance(error, HarnessError)
                if not label and not (is_ours and done):
                    raise
                parts = (label, "" if is_ours else type(error).__name__, str(error))
                faults.append(": ".join(filter(None, parts)))
                if ends_all_runs(label, error):
                    break
                logger.warning("%s failed, and the sweep goes on", label)
    finish_sweep(config, done, terminal)
    if faults:
        raise IncompleteRunError("\n".join(faults), as_returned(done, config))
    return Runs(done)


@contextmanager
def _without_secrets(config: EvaluatorConfig) -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        error.problem = config.scrub(error.problem)
        error.args = (error.problem,)
        raise


def _complete(
    evaluation: Evaluation, names: Sequence[str], keep_samples: bool, done: list[RunResults]
) -> None:
    """Adds the run's results to `done`, also where it raises after some task has ended."""
    run = evaluation.run
    run.start(keep_samples=keep_samples, order=names)
    _refuse_failed([*filter(None, map(evaluation.prepare, names))])
    try:
        try:
            for name in names:
                run.record(evaluation.evaluate(name))
        except KeyboardInterrupt:
            done.append(run.finish("interrupted"))
            raise RunInterrupted(done[-1]) from None
        done.append(run.finish())
    except Exception:
        if (results := run.abort()).tasks:
            done.append(results)
        raise
    _refuse_failed(done[-1].tasks.values())


def _refuse_failed(results: Iterable[TaskResult]) -> None:
    if reasons := dict.fromkeys(r.reason or "" for r in results if r.status == "failed"):
        raise TaskError("\n".join(reasons))
