"""Judges one score's change from the baseline: a regression, a pass, or too few documents."""

import math

import attrs

from harness_runner.comparison.changes import Change
from harness_runner.comparison.excerpts import flip_lines, interval_text, shown_flips
from harness_runner.comparison.statistics import Test, margin
from harness_runner.gates.findings import ROUNDING, Finding
from harness_runner.gates.rules import Rule
from harness_runner.results.words import documents

FALSE_PASS_RATE = 0.05
"""For one score. A run passes only if all its scores do, so they need not share it."""
_MOST_DOCUMENTS = 10**7


@attrs.frozen(kw_only=True)
class DropJudge:
    """For the scores of one task or group."""

    baseline: str
    """Its model and file."""
    total_documents: int
    is_whole: bool = False
    """Every document was evaluated, so the drop is known and not estimated."""
    is_final: bool = True
    """It did not stop early."""
    same_responses: bool = False

    def test(self, change: Change, alpha: float, tolerance: float) -> Finding:
        """The paired test, with `alpha` as its chance of a false alarm."""
        p_value = change.p_value
        if change.test and p_value is not None and p_value <= alpha and change.drop > 0:
            evidence = f"{change.test.name}, one-sided: p = {p_value:.2g}, threshold {alpha:.2g}"
            problem = "is significantly worse than the baseline"
            return self._regression(change, problem, alpha, evidence)
        return self._rule_out(change, in_own_units(tolerance, change), alpha)

    def check(self, rule: Rule, change: Change, tolerance: float | None, default: float) -> Finding:
        """A rule's tolerance is its own, or else the larger of the run's and what it allows."""
        if change.higher_is_better is None:
            return Finding("error", f"needs higher_is_better on {rule.label} for its rule {rule}")
        if rule.bound == "max_drop" and rule.limit >= 1 and change.is_right_or_wrong:
            problem = f"{rule.label} runs from 0 to 1, so {rule} can never fail"
            return Finding("error", f"{problem}; one point is 0.01")
        share = 1 - rule.limit if change.higher_is_better else 1 / rule.limit - 1
        allowed = rule.limit if rule.bound == "max_drop" else share * abs(change.before)
        if change.drop > allowed + ROUNDING:
            if self.is_final or change.drop - _margin(change, change.test, worse=False) > allowed:
                return self._regression(change, f"breaks {rule}", alpha=0.025)
            text = f"{movement(change)} may yet break {rule}"
            return Finding("inconclusive", text, is_pending=True)
        limit = in_own_units(default if tolerance is None else tolerance, change)
        found = self._rule_out(change, max(limit, allowed) if tolerance is None else limit, None)
        if found.outcome == "pass":
            return Finding("pass", f"{movement(change)} meets {rule}")
        return found

    def _rule_out(self, change: Change, tolerance: float, alpha: float | None) -> Finding:
        moved = movement(change)
        if change.lost and not change.lost_are_wrong:
            problem = f"has no {change.label} for {documents(change.lost)} that the baseline scored"
            return Finding("error", f"{problem}: documents were lost")
        if self.same_responses and self.is_final:
            return Finding("pass", f"{moved}, with the same responses")
        if self.is_whole and change.drop <= tolerance + ROUNDING:
            return Finding("pass", f"{moved}, on every document")
        worst = change.drop + _margin(change, change.test, worse=True)
        if worst <= tolerance:
            return Finding("pass", f"{moved}, and a drop beyond {max(worst, 0):.4f} is ruled out")
        problem = f"{moved} may be down by more than the tolerance of {tolerance:.4g}"
        return Finding("inconclusive", problem, [self._advice(change, tolerance, alpha)])

    def _advice(self, change: Change, tolerance: float, alpha: float | None) -> str:
        if change.test is None and change.documents > 1:
            return "It cannot be resampled, so it has no test. Set max_drop."
        have, total = documents(change.documents), self.total_documents
        needed = _documents_needed(change, tolerance, alpha)
        if needed is not None and needed < total:
            return f"{have} are too few to tell. About {needed:,} would settle it."
        if not self.is_whole and change.drop <= tolerance:
            return f"{have} are too few to tell. All {total:,} would settle it."
        more = f"About {needed:,} would settle it, but there" if needed else "There"
        return f"{have} are too few to tell. {more} are only {total:,}: add some, or set max_drop."

    def _regression(self, change: Change, problem: str, alpha: float, *evidence: str) -> Finding:
        """The interval has the test's own level, so that the two agree."""
        interval = f"{100 - 200 * alpha:.4g}% interval {interval_text(change, alpha)}"
        lines = [
            f"baseline:   {change.before:.4f}  ({self.baseline})",
            f"now:        {change.after:.4f}{_lost(change)}",
            f"difference: {change.difference:+.4f}  ({interval})",
            *evidence,
        ]
        if change.worse:
            worse, better = "got worse", "got better"
            if change.is_right_or_wrong:
                worse, better = "went from right to wrong", "from wrong to right"
            share = f"{len(change.worse):,} of {documents(change.documents)}"
            lines.append(f"{share} {worse}, and {len(change.better):,} {better}:")
        for flip in shown_flips(change.worse):
            lines += [f"  {line}" for line in flip_lines(flip, change, "baseline", "now")]
        return Finding("regression", f"{change.label} {problem}", lines)


def in_own_units(tolerance: float, change: Change) -> float:
    """Points for a score between 0 and 1, and otherwise a share of the baseline."""
    return tolerance if change.is_bounded else tolerance * abs(change.before)


def movement(change: Change) -> str:
    moved = f"{change.difference:+.4f}"
    if not change.is_bounded and change.before:
        moved += f", or {change.difference / abs(change.before):+.1%},"
    return f"{change.label} {change.after:.4f} ({moved} on the baseline{_lost(change)})"


def _lost(change: Change) -> str:
    if change.lost and change.lost_are_wrong:
        return f", counting as wrong {documents(change.lost)} lost by the scorer"
    return f", without {documents(change.unscored)} left unscored" if change.unscored else ""


def _margin(change: Change, test: Test | None, *, worse: bool) -> float:
    """How much worse, or better, the true change may be than the one seen."""
    if test is None:
        return math.inf
    t = test.as_t_test
    # Where most values moved, no rare kind of change is left to hide among the rest.
    unbounded_step = abs(change.before) if t.changed < t.units / 2 else 0
    direction = 1 if worse == (change.higher_is_better is False) else -1
    alpha = FALSE_PASS_RATE * change.alpha_share
    return margin(t, alpha, direction, 1 if change.is_bounded else unbounded_step)


def _documents_needed(change: Change, tolerance: float, alpha: float | None) -> int | None:
    """For a verdict either way, if the drop stays as it is."""
    size = float(change.documents)
    while change.test and (size := size * 1.1) < _MOST_DOCUMENTS:
        grown = change.test.as_t_test.grown(size / change.documents)
        is_worse = alpha and change.drop > 0 and grown.p_value <= alpha * change.alpha_share
        if is_worse or change.drop + _margin(change, grown, worse=True) <= tolerance:
            step = 10 ** max(int(math.log10(size)) - 1, 0)
            return int(math.ceil(size / step) * step)
    return None
