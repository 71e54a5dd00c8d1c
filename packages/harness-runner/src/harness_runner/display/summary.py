"""How a command ends: its answer on the terminal, and in GitHub's job summary."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness_config import EvaluatorConfig
from harness_runner.display.blocks import Block, Heading, Lines, rendered
from harness_runner.display.series import series_blocks
from harness_runner.display.table import headline, run_blocks
from harness_runner.results.runs import RunResults, Runs
from harness_runner.results.verdicts import OPENINGS, gravest

_VERDICTS_SHOWN = 3
_LONGEST_SUMMARY = 200_000  # GitHub drops a step's whole summary past 1 MiB.

logger = logging.getLogger(__name__)


def scores_of(runs: Sequence[RunResults], config: EvaluatorConfig) -> list[Block]:
    fold = not config.show_subtasks
    if config.sweep is None:
        return run_blocks(runs[0], fold=fold)
    places = {"Results": config.output_path, "Report": config.report}
    files = [f"{name}: {path}" for name, path in places.items() if path and path.exists()]
    return [*series_blocks(Runs(runs), fold=fold), Lines(files)]


def failures_of(runs: Sequence[RunResults], config: EvaluatorConfig) -> Iterator[Block]:
    """The gravest verdicts, and then each run's own line again, so that the answer comes last."""
    failed = [(f"{run.label}: " if config.sweep else "", run) for run in runs if run.broken_gates]
    broken = [(name, verdict) for name, run in failed for verdict in run.broken_gates]
    broken.sort(key=lambda pair: [*OPENINGS].index(pair[1].outcome))
    shown = broken if config.show_subtasks else broken[:_VERDICTS_SHOWN]
    for name, verdict in shown:
        first, *others = verdict.message.splitlines()
        yield Lines([name + first, *others], verdict.outcome)
    if hidden := len(broken) - len(shown):
        yield Lines([f"show_subtasks shows the other {hidden} that did not pass."])
    for name, run in failed:
        yield Lines([name + headline(run)], gravest(run.broken_gates))


def write_job_summary(runs: Sequence[RunResults], config: EvaluatorConfig) -> None:
    file = os.environ.get("GITHUB_STEP_SUMMARY")
    if not (file and config.job_summary and runs):
        return
    title = Heading("Sweep" if config.sweep else runs[0].label)
    text = rendered([title, *scores_of(runs, config), *failures_of(runs, config)], "markdown")
    try:
        with Path(file).open("a", encoding="utf-8", errors="replace") as summary:
            summary.write(config.scrub(text)[:_LONGEST_SUMMARY] + "\n\n")
    except OSError as error:
        logger.warning("cannot write the job summary %s: %s", file, error.strerror)
