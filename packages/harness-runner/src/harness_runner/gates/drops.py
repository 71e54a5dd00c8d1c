"""Judges one score's change from the baseline: a regression, a pass, or too few documents.

Where a scorer leaves documents without a value, a regression is judged on `Change.even`, which
treats both runs alike, and a pass on `Change.harsh`, in which a lost document never helps.
"""

import math
from collections import defaultdict
from typing import Any

import attrs

from harness_runner.comparison.changes import Change
from harness_runner.comparison.excerpts import flip_lines, shown_flips
from harness_runner.comparison.statistics import Test, margin
from harness_runner.results.verdicts import ROUNDING, Figures, Finding, GateOutcome, Rule

FALSE_PASS_RATE = 0.05
"""For one score. A run passes only if all its scores do, so they need not share it."""
_TOLERANCES_IN_A_COLLAPSE = 5
_MOST_DOCUMENTS = 10**7


@attrs.frozen(kw_only=True)
class DropCheck:
    """The checks of one score of a task, a group or a slice."""

    change: Change
    alpha: float
    """Its share of the run's chance of a false alarm."""
    total_documents: int
    is_whole: bool
    """Every document was evaluated, so the drop is known and not estimated."""
    is_final: bool
    """It did not stop early."""
    same_responses: bool = False

    def paired_test(self, tolerance: float) -> Finding:
        """A significant drop is a regression, and a pass rules out one beyond the tolerance."""
        if is_significant_drop(self.change.even, self.alpha):
            return self._regression("significant_drop")
        return self._rule_out(tolerance, "may_have_dropped")

    def relative_rule(self, rule: Rule, tolerance: float | None) -> Finding:
        """A pass rules out more than the rule allows, or more than the rule's own tolerance."""
        change, allowed = self.change, self.allowed_by(rule)
        if rule.bound == "max_drop" and rule.limit >= 1 and change.is_right_or_wrong:
            return Finding("error", "cannot_fail", change.metric, change.filter, rule)
        if self._is_beyond(allowed):
            found = self._regression("breaks_rule")
        elif change.harsh.drop > allowed + ROUNDING or tolerance is None:
            found = self._rule_out(allowed, "may_break_rule")
            found = attrs.evolve(found, cause="meets_rule") if found.outcome == "pass" else found
        else:
            found = self._rule_out(tolerance, "may_have_dropped")
        return attrs.evolve(found, rule=rule)

    def collapse(self, tolerance: float) -> Finding:
        """The looser check of a part, whose group or task is held to the tolerance."""
        change = self.change
        room = abs(change.before)
        if change.is_bounded and change.higher_is_better is False:
            room = 1 - change.before
        limit = max(tolerance, min(_TOLERANCES_IN_A_COLLAPSE * tolerance, room / 2))
        if self._is_surely_beyond(limit):
            return self._regression("collapse")
        return self._rule_out(limit, "may_have_collapsed")

    def in_own_units(self, tolerance: float) -> float:
        """Points for a score between 0 and 1, and otherwise a share of the baseline."""
        return tolerance if self.change.is_bounded else tolerance * abs(self.change.before)

    def allowed_by(self, rule: Rule) -> float:
        if rule.bound == "max_drop":
            return rule.limit
        share = 1 - rule.limit if self.change.higher_is_better else 1 / rule.limit - 1
        return share * abs(self.change.before)

    def _is_beyond(self, allowed: float) -> bool:
        """A sample's drop must also be more than noise, and an early look's surely too large."""
        if not self.is_final:
            return self._is_surely_beyond(allowed)
        change = self.change.even
        is_known = self.is_whole or not change.test or is_significant_drop(change, self.alpha)
        return is_known and change.drop > allowed + ROUNDING

    def _is_surely_beyond(self, limit: float) -> bool:
        change = self.change.even
        least = change.drop - _margin(change, change.test, self.alpha, worse=False)
        return least > limit and is_significant_drop(change, self.alpha)

    def _rule_out(self, limit: float, otherwise: str) -> Finding:
        change = self.change.harsh
        if change.lost and not change.lost_are_wrong:
            return finding_on(change, "error", "documents_lost")
        is_within = change.drop <= limit + ROUNDING
        if self.same_responses and self.is_final and (is_within or not change.lost):
            return finding_on(change, "pass", "same_responses")
        if change.unmatched > change.documents:
            return finding_on(change, "inconclusive", "baseline_unscored")
        if self.is_whole and is_within:
            return finding_on(change, "pass", "every_document", allowed_drop=limit)
        worst = change.drop + _margin(change, change.test, FALSE_PASS_RATE, worse=True)
        drops = {"allowed_drop": limit, "possible_drop": worst if worst < math.inf else None}
        if worst <= limit:
            return finding_on(change, "pass", "drop_ruled_out", **drops)
        needed, total = self._documents_needed(change, limit), self.total_documents
        if is_within and not self.is_whole:
            needed = min(needed or total, total)
        return finding_on(
            change, "inconclusive", otherwise, needed=needed, available=total, **drops
        )

    def _regression(self, cause: str) -> Finding:
        change = self.change.even
        interval = change.interval(self.alpha)
        found = finding_on(change, "regression", cause, alpha=self.alpha, interval=interval)
        flips = (flip_lines(flip, change, "baseline", "now") for flip in shown_flips(change.worse))
        return attrs.evolve(found, evidence=tuple(f"  {line}" for own in flips for line in own))

    def _documents_needed(self, change: Change, limit: float) -> int | None:
        """For a verdict either way, if the drop stays as it is."""
        size = float(change.documents)
        while change.test and (size := size * 1.1) < _MOST_DOCUMENTS:
            grown = change.test.as_t_test.grown(size / change.documents)
            is_worse = change.drop > limit and grown.p_value <= self.alpha * change.alpha_share
            if is_worse or change.drop + _margin(change, grown, FALSE_PASS_RATE, True) <= limit:
                step = 10 ** max(int(math.log10(size)) - 1, 0)
                return int(math.ceil(size / step) * step)
        return None


def is_significant_drop(change: Change, alpha: float) -> bool:
    return change.drop > 0 and change.p_value is not None and change.p_value <= alpha


def finding_on(change: Change, outcome: GateOutcome, cause: str, **more: Any) -> Finding:
    """A finding with the change's figures, and `more` of them."""
    figures = Figures(
        value=change.after,
        before=change.before,
        scored=change.documents,
        unscored=change.unscored,
        is_bounded=change.is_bounded,
        is_right_or_wrong=change.is_right_or_wrong,
        worse=len(change.worse),
        better=len(change.better),
        lost=change.lost,
        lost_are_wrong=change.lost_are_wrong,
        test=change.test.name if change.test else None,
        p_value=change.p_value,
        **more,
    )
    ids = defaultdict(list)
    for flip in change.worse if outcome != "pass" else ():
        ids[flip.task].append(flip.after.example.doc_id)
    documents = {task: tuple(own) for task, own in ids.items()}
    return Finding(outcome, cause, change.metric, change.filter, None, figures, documents=documents)


def _margin(change: Change, test: Test | None, alpha: float, worse: bool) -> float:
    """How much worse, or better, the true change may be than the one seen."""
    if test is None:
        return math.inf
    t = test.as_t_test
    # Where most values moved, no rare kind of change is left to hide among the rest.
    unbounded_step = abs(change.before) if t.changed < t.units / 2 else 0
    direction = 1 if worse == (change.higher_is_better is False) else -1
    step = 1 if change.is_bounded else unbounded_step
    return margin(t, alpha * change.alpha_share, direction, step)
