import argparse
import sys

from harness_config import EvaluatorConfig
from harness_runner.api.errors import FailedOnRankZeroError, IncompleteRunError, RunInterrupted
from harness_runner.api.evaluating import evaluate
from harness_runner.api.sweeping import sweep
from harness_runner.cli import ls
from harness_runner.cli.exit_codes import EXIT_CODES, ExitCode
from harness_runner.display.blocks import rendered
from harness_runner.display.summary import failures_of, scores_of, write_job_summary
from harness_runner.results.runs import RunResults, Runs
from harness_runner.results.verdicts import gravest

_LISTINGS = {"list": "tasks"} | {f"list_{kind}": kind for kind in ("subtasks", "groups", "tags")}


def main(config: EvaluatorConfig, arguments: argparse.Namespace) -> int:
    if len(config.tasks) == 1 and str(config.tasks[0]) in _LISTINGS:
        return ls.main(config, argparse.Namespace(what=[_LISTINGS[str(config.tasks[0])]]))
    try:
        results = (sweep if config.sweep else evaluate)(config, keep_samples=False)
    except FailedOnRankZeroError:
        return ExitCode.OK  # Any other code has the launcher end rank 0 before it can report.
    except (IncompleteRunError, RunInterrupted) as stop:
        show(stop.results, config)
        sys.stdout.flush()
        raise
    return show(results, config)


def show(results: RunResults | Runs, config: EvaluatorConfig) -> int:
    runs = results if isinstance(results, Runs) else [results]
    if any(run.is_copy for run in runs):
        return ExitCode.OK
    blocks = [*scores_of(runs, config), *failures_of(runs, config)]
    print(rendered(blocks, "colour" if sys.stdout.isatty() else "plain"))
    write_job_summary(runs, config)
    return EXIT_CODES[gravest(verdict for run in runs for verdict in run.broken_gates)]
