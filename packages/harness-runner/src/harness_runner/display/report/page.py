"""One HTML file that shows one or more runs, and needs nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from importlib import resources
from pathlib import Path

import attrs
import jinja2

from harness_runner.comparison.runs import compare
from harness_runner.display.differences import letter
from harness_runner.display.notes import cost_line
from harness_runner.display.report import overview
from harness_runner.display.report.advice import advice_on, in_words, samples_behind
from harness_runner.display.report.curves import curves_of
from harness_runner.display.report.samples import samples_json
from harness_runner.display.table import headline
from harness_runner.garbage import few_collections
from harness_runner.results.runs import RunResults
from harness_runner.storage.files import write_atomically

_SAMPLES_GO_HERE = "<!-- samples -->"  # Escaping keeps any text in the data from forging it.


@few_collections()
def write_report(
    runs: Sequence[RunResults], path: Path | str, *, baseline: RunResults | None = None
) -> None:
    """Later runs are compared with the first, which is the baseline where there is one."""
    if baseline:
        runs = [_narrowed(baseline, runs), *runs]
    comparisons = [compare(runs[0], run, slices=False) for run in runs[1:]]

    def scrub(text: str) -> str:
        for run in runs:
            text = run.config.scrub(text)
        return text

    script = _resource("report.js")
    page = _template().render(
        runs=runs,
        has_baseline=baseline is not None,
        sections=overview.sections(runs, comparisons),
        charts=overview.charts(runs),
        causes=overview.causes(runs),
        notes=overview.notes(runs, comparisons),
        advice=advice_on(runs, comparisons),
        curves=curves_of(runs),
        samples_behind=partial(samples_behind, has_baseline=baseline is not None),
        in_words=in_words,
        cost_line=cost_line,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=_resource("report.css"),
        scrub=scrub,
        headline=headline,
    )
    head, tail = page.split(_SAMPLES_GO_HERE)
    write_atomically(Path(path), [head, samples_json(runs, comparisons, scrub), tail])


def _narrowed(baseline: RunResults, runs: Sequence[RunResults]) -> RunResults:
    """Without what the runs did not evaluate, and without its own old verdicts."""
    names = {name for run in runs for name in (*run.tasks, *run.groups)}
    return attrs.evolve(
        baseline,
        tasks={n: attrs.evolve(t, verdict=None) for n, t in baseline.tasks.items() if n in names},
        groups={name: group for name, group in baseline.groups.items() if name in names},
        group_verdicts={},
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "letter": letter,
        "date": lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC",
        "count": "{:,}".format,
    }
    return environment.from_string(_resource("report.html"))


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
