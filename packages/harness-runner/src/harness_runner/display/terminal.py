"""What a run shows while it works."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness_config.text import printable_lines
from harness_runner.display.progress import ProgressLine
from harness_runner.results.runs import RunResults
from harness_tasks import ContinuationQuery, Example


class Terminal:
    def __init__(self, margin: Callable[[], int | None] = lambda: 0) -> None:
        self.progress = ProgressLine(margin)

    def write_out(self, name: str, examples: Sequence[Example]) -> None:
        print("", *written_out(name, examples), sep="\n")

    def write_report(
        self, runs: Sequence[RunResults], file: Path, baseline: RunResults | None
    ) -> None:
        from harness_runner.display.report.page import write_report  # It needs scipy.

        write_report(runs, file, baseline=baseline)


def written_out(name: str, examples: Sequence[Example]) -> Iterator[str]:
    """Prompts and targets for a person to read."""
    for example in examples:
        yield f"--- {name}, document {example.doc_id}: prompt ---"
        yield from map(printable_lines, dict.fromkeys(query[0] for query in example.texts))
        if scored := [q.continuation for q in example.queries if isinstance(q, ContinuationQuery)]:
            yield "--- continuations ---"
            yield from map(repr, scored)
        yield f"--- target ---\n{example.target!r}\n"
