"""What the gates found, as data, and the verdicts that it adds up to."""

from collections.abc import Iterable, Mapping
from typing import Literal

import attrs

from harness_runner.results.words import label

GateOutcome = Literal["pass", "inconclusive", "regression", "stale", "error"]
OPENINGS: dict[GateOutcome, str] = {
    "error": "Error",
    "regression": "Regression",
    "stale": "Stale baseline",
    "inconclusive": "Inconclusive",
    "pass": "Passed",
}
"""What each outcome is called, the gravest first."""

ROUNDING = 1e-9
"""0.5 - 0.48 is a little over 0.02 in floating point, and must not break a bound of 0.02."""


@attrs.frozen
class Rule:
    """One bound on one score, or its tolerance."""

    metric: str
    filter: str
    bound: str
    limit: float

    @property
    def key(self) -> tuple[str, str]:
        return self.metric, self.filter

    @property
    def is_fixed(self) -> bool:
        return self.bound in ("min", "max")

    @property
    def is_relative(self) -> bool:
        return self.bound in ("max_drop", "min_recovery")

    def __str__(self) -> str:
        return f"{self.bound} {self.limit:g}"


@attrs.frozen(kw_only=True)
class Figures:
    """The numbers behind a finding, in the score's own units."""

    value: float
    scored: int
    """How many documents count towards the value."""
    unscored: int = 0
    stderr: float | None = None
    before: float | None = None
    """The baseline's value on the same documents."""
    is_bounded: bool = False
    """The score runs from 0 to 1."""
    is_right_or_wrong: bool = False
    worse: int = 0
    better: int = 0
    lost: int = 0
    """Documents that have a value only in the baseline."""
    lost_are_wrong: bool = False
    test: str | None = None
    p_value: float | None = None
    alpha: float | None = None
    """The test's chance of a false alarm, and the interval's on each side."""
    interval: tuple[float, float] | None = None
    """Of the difference from the baseline."""
    allowed_drop: float | None = None
    possible_drop: float | None = None
    """The largest drop that is not ruled out."""
    needed: int | None = None
    """About how many documents would settle it."""
    available: int | None = None
    """How many documents the whole task or group has."""


@attrs.frozen
class Finding:
    """What one check of a task or a group found."""

    outcome: GateOutcome
    cause: str
    """One of those that docs/gates.md lists, such as `significant_drop`."""
    metric: str | None = None
    filter: str | None = None
    rule: Rule | None = None
    figures: Figures | None = None
    subject: str | None = None
    """The slice or the group that it speaks of."""
    baseline: str | None = None
    """The results file that the run was compared with."""
    documents: Mapping[str, tuple[int, ...]] = attrs.field(factory=dict)
    """By task, the ids of the documents that got worse. A pass lists none."""
    evidence: tuple[str, ...] = ()
    """Lines that quote the runs: flipped answers, or what made the baseline stale."""

    @property
    def label(self) -> str:
        return label(self.metric or "", self.filter or "none")


@attrs.frozen
class Verdict:
    """What the gates say of a task or a group."""

    outcome: GateOutcome
    message: str
    findings: tuple[Finding, ...] = attrs.field(default=(), repr=False)
    """The gravest first. Files from 0.3.0 and earlier hold none."""


def gravest(found: Iterable[Finding | Verdict]) -> GateOutcome:
    return min((one.outcome for one in found), key=[*OPENINGS].index, default="pass")
