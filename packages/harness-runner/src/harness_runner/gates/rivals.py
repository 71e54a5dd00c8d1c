"""Whether another run, which was not its baseline, clearly beats a run."""

from pathlib import Path

from harness_runner.comparison.runs import compare
from harness_runner.gates.criteria import FALSE_ALARM_RATE
from harness_runner.gates.drops import finding_on, is_significant_drop
from harness_runner.results.runs import RunResults
from harness_runner.results.verdicts import Finding


def was_baseline(other: RunResults, run: RunResults) -> bool:
    """A results file's name holds its time, so it tells also after the file has moved."""
    files = {found.baseline for verdict in run.verdicts.values() for found in verdict.findings}
    return bool(other.files) and other.files[0].name in {Path(f).name for f in files if f}


def defeats(run: RunResults, rival: RunResults, rivals: int) -> dict[str, list[Finding]]:
    """By task or group, the significant drops on the documents that the two runs share."""
    tested = [
        (one.name, change.even)
        for one in compare(rival, run, slices=False).values()
        for change in one.changes.values()
        if one.is_comparable and change.gated_by_default and change.higher_is_better is not None
    ]
    found: dict[str, list[Finding]] = {}
    for name, change in tested:
        if is_significant_drop(change, FALSE_ALARM_RATE / rivals / len(tested)):
            found.setdefault(name, []).append(finding_on(change, "regression", "significant_drop"))
    return found
