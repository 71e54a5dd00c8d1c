"""How a command ends: its answer on the terminal, and in GitHub's job summary."""

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from harness_config import EvaluatorConfig
from harness_runner.display.series import series_table
from harness_runner.display.table import as_markdown_text, headline, make_table
from harness_runner.results.runs import RunResults, Runs
from harness_runner.results.verdicts import Verdict
from harness_runner.results.words import OPENINGS

_VERDICTS_SHOWN = 3
_LONGEST_SUMMARY = 200_000  # GitHub drops a step's whole summary past 1 MiB.
_COLOURS = {
    "Passed": "green",
    "Regression": "red",
    "Error": "red",
    "Stale baseline": "yellow",
    "Inconclusive": "yellow",
}

logger = logging.getLogger(__name__)


def scores_text(runs: Sequence[RunResults], config: EvaluatorConfig) -> str:
    fold = not config.show_subtasks
    if config.sweep is None:
        return make_table(runs[0], fold=fold)
    places = {"Results": config.output_path, "Report": config.report}
    files = [f"{name}: {path}" for name, path in places.items() if path and path.exists()]
    return "\n".join([series_table(Runs(runs), fold=fold), *files])


def failures_text(runs: Sequence[RunResults], config: EvaluatorConfig) -> str:
    """The gravest verdicts, and then each run's own line again, so that the answer comes last."""
    gravity = [*OPENINGS]
    broken: list[tuple[str, Verdict]] = [
        (f"{run.label}: " if config.sweep else "", verdict)
        for run in runs
        for verdict in run.broken_gates
    ]
    broken.sort(key=lambda pair: gravity.index(pair[1].outcome))
    shown = broken if config.show_subtasks else broken[:_VERDICTS_SHOWN]
    blocks = [run + verdict.message for run, verdict in shown]
    if len(shown) < len(broken):
        blocks.append(
            f"show_subtasks shows the other {len(broken) - len(shown)} that did not pass."
        )
    lines = [
        f"{run.label}: " * bool(config.sweep) + headline(run) for run in runs if run.broken_gates
    ]
    return "\n\n".join(filter(None, [*blocks, "\n".join(lines)]))


def coloured(text: str, *, is_terminal: bool | None = None) -> str:
    if not (sys.stdout.isatty() if is_terminal is None else is_terminal):
        return text
    from rich.console import Console
    from rich.text import Text

    styled, console = Text(text), Console(force_terminal=True, soft_wrap=True)
    for word, colour in _COLOURS.items():
        styled.highlight_regex(rf"(?m)^{word}(?=:)|(?<= ){word}(?= \|$|:)", f"bold {colour}")
    with console.capture() as captured:
        console.print(styled, end="")
    return captured.get()


def write_job_summary(runs: Sequence[RunResults], config: EvaluatorConfig) -> None:
    file = os.environ.get("GITHUB_STEP_SUMMARY")
    if not (file and config.job_summary and runs):
        return
    title = "Sweep" if config.sweep else as_markdown_text(runs[0].label)
    blocks = [f"### {title}", "\n".join(map(_as_markdown, scores_text(runs, config).splitlines()))]
    if failures := failures_text(runs, config):
        # Four spaces make a code block, which nothing inside can close.
        blocks += [
            "Gates that did not pass:",
            "\n".join(f"    {line}" for line in failures.splitlines()),
        ]
    try:
        with Path(file).open("a", encoding="utf-8", errors="replace") as summary:
            summary.write(config.scrub("\n\n".join(blocks))[:_LONGEST_SUMMARY] + "\n\n")
    except OSError as error:
        logger.warning("cannot write the job summary %s: %s", file, error.strerror)


def _as_markdown(line: str) -> str:
    """Tables stay tables, and each note keeps its line."""
    if line.startswith("|"):
        return "\\|".join(map(as_markdown_text, line.split("\\|")))
    return as_markdown_text(line) + "  " if line else line
