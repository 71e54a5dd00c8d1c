import argparse

from harness_config import EvaluatorConfig
from harness_runner.api import IncompleteRunError, RunInterrupted, evaluate
from harness_runner.commands import ExitCode, ls
from harness_runner.results import RunResults
from harness_runner.table import make_table

_LISTINGS = {
    "list": "tasks",
    "list_subtasks": "subtasks",
    "list_groups": "groups",
    "list_tags": "tags",
}


def main(config: EvaluatorConfig, arguments: argparse.Namespace) -> int:
    if len(config.tasks) == 1 and config.tasks[0] in _LISTINGS:
        return ls.main(config, argparse.Namespace(what=_LISTINGS[config.tasks[0]]))
    try:
        results = evaluate(config, keep_samples=False)
    except (IncompleteRunError, RunInterrupted) as stop:
        print(make_table(stop.results))
        raise
    return show(results)


def show(results: RunResults) -> int:
    print(make_table(results))
    failed = {name: v for name, v in results.verdicts.items() if v.outcome != "pass"}
    for verdict in failed.values():
        print(f"\n{verdict.message}")
    if any(verdict.outcome == "regression" for verdict in failed.values()):
        return ExitCode.REGRESSION
    return ExitCode.STALE_BASELINE if failed else ExitCode.OK
