"""What each check of a task or a group found, and the verdict that they add up to."""

from collections.abc import Sequence

import attrs

from harness_runner.results.verdicts import GateOutcome, Verdict
from harness_runner.results.words import OPENINGS

ROUNDING = 1e-9
"""0.5 - 0.48 is a little over 0.02 in floating point, and must not break a bound of 0.02."""


@attrs.frozen
class Finding:
    outcome: GateOutcome
    text: str
    """Follows the name of the task or group."""
    details: Sequence[str] = ()
    is_pending: bool = False
    """A rule that may yet break, so that not even its group's pass lets the task stop early."""


def verdict_of(name: str, findings: Sequence[Finding]) -> Verdict | None:
    failures = [found for outcome in OPENINGS for found in findings if found.outcome == outcome]
    if not failures:
        texts = dict.fromkeys(found.text for found in findings)
        return Verdict("pass", f"passed: {'; '.join(texts)}.") if findings else None
    paragraphs = (
        "\n  ".join([f"{OPENINGS[found.outcome]}: {name} {found.text}", *found.details])
        for found in [found for found in failures if found.outcome != "inconclusive"] or failures
    )
    return Verdict(failures[0].outcome, "\n".join(dict.fromkeys(paragraphs)))
