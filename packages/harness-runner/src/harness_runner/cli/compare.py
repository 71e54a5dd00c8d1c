import argparse

from harness_config import ConfigError, EvaluatorConfig
from harness_runner.cli.exit_codes import ExitCode
from harness_runner.comparison.runs import compare
from harness_runner.display.blocks import Style, rendered
from harness_runner.display.differences import as_json, comparison_blocks
from harness_runner.display.series import series_blocks, series_csv
from harness_runner.garbage import few_collections
from harness_runner.results.runs import Runs
from harness_runner.storage.loading import load_runs, with_samples


@few_collections()
def main(config: EvaluatorConfig, arguments: argparse.Namespace) -> int:
    runs = Runs(run for path in arguments.runs for run in load_runs(path, samples=False))
    style: Style = "markdown" if arguments.format == "markdown" else "plain"
    if arguments.format == "csv":
        print(series_csv(runs), end="")
        return ExitCode.OK
    if len(runs) < 2:
        raise ConfigError("name two or more runs, or a folder of them: harness compare A B")
    if len(runs) > 2 and arguments.format != "json" and not arguments.pairs:
        print(rendered(series_blocks(runs, fold=not config.show_subtasks), style))
        return ExitCode.OK
    runs = Runs(map(with_samples, runs))
    comparisons = [compare(runs[0], run) for run in runs[1:]]
    if arguments.format == "json":
        print(as_json(runs, comparisons))
    else:
        print(rendered(comparison_blocks(runs, comparisons), style))
    if not all(any(one.changes for one in found.values()) for found in comparisons):
        raise ConfigError("the runs have no score in common to compare")
    return ExitCode.OK
