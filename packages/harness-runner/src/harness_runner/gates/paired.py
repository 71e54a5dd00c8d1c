"""Chooses how each score of a task or a group is held against the baseline."""

from collections.abc import Iterator, Mapping, Sequence

import attrs

from harness_runner.comparison.changes import Change, group_change, slice_changes
from harness_runner.gates.baseline import Baseline
from harness_runner.gates.criteria import Criteria
from harness_runner.gates.drops import DropCheck, finding_on
from harness_runner.results.intervals import is_bounded
from harness_runner.results.outcome import ScoreKey, TaskResult, valued
from harness_runner.results.verdicts import Finding, Rule
from harness_runner.results.words import label, some_of
from harness_tasks import GroupScore, filter_names

_SMALLEST_SLICE = 20
"""A breakdown into many smaller ones would never let a task stop early."""


class PairedGate:
    """One task or group, whose `members` are all scored, against the baseline."""

    def __init__(
        self,
        owner: TaskResult | GroupScore,
        members: Sequence[TaskResult],
        criteria: Criteria,
        baseline: Baseline,
    ) -> None:
        self._owner, self._members = owner, members
        self._criteria, self._baseline = criteria, baseline
        self._scores, self._groups = valued(owner.scores), criteria.above(owner.name)
        self._is_final = not any(task.stopped_early for task in members)
        self._rules = self._rules_of([owner.name])
        self._group_rules = [rule for rule in self._rules_of(self._groups) if rule.is_relative]
        # A relative rule says what may be lost, so it replaces the paired test, and the other
        # scores need only rule out a collapse. A rule on a score that no gate tests unasked
        # leaves their test for a regression in force.
        relative = [rule for rule in (*self._rules, *self._group_rules) if rule.is_relative]
        self._replacing = [rule for rule in relative if self._scores[rule.key].gated_by_default]
        self._is_loose = bool(relative)

    def findings(self) -> list[Finding]:
        if reasons := self._staleness():
            return [_stale(*reasons)]
        changes = self._changes()
        ruled = {rule.key for rule in (*self._rules, *self._group_rules)}
        unasked = {k for k, score in self._scores.items() if score.gated_by_default} - ruled
        keys = [k for k in self._scores if k in ruled or k in unasked]
        tested = [k for k in keys if k in changes and changes[k].higher_is_better is not None]
        found = [one for key in tested for one in self._of_score(changes[key], len(tested))]
        for key in (key for key in keys if key not in tested):
            is_harmless = bool(tested) and key not in ruled
            if key in changes:
                found.append(Finding("pass" if is_harmless else "error", "no_direction", *key))
            elif is_harmless:
                found.append(Finding("pass", "new_score", *key))
            else:
                found.append(_stale(f"the baseline has no {label(*key)}"))
        shown = [c for k, c in changes.items() if k not in keys and not c.gated_by_default]
        return [*found, *self._gone(), *(finding_on(c, "pass", "not_gated") for c in shown)]

    def _of_score(self, change: Change, scores: int) -> Iterator[Finding]:
        check = DropCheck(
            change=change,
            alpha=self._criteria.alpha / scores,
            total_documents=sum(task.total_documents for task in self._members),
            is_whole=all(task.documents == task.total_documents for task in self._members),
            is_final=self._is_final,
            same_responses=all(map(self._baseline.has_same_responses, self._members)),
        )
        key = (change.metric, change.filter)
        tolerance = check.in_own_units(self._criteria.tolerance)
        rules = [rule for rule in self._rules if rule.key == key]
        own = next((check.in_own_units(r.limit) for r in rules if r.bound == "tolerance"), None)
        if relative := [rule for rule in rules if rule.is_relative]:
            found = [check.relative_rule(rule, own) for rule in relative]
            tolerance = max(min(map(check.allowed_by, relative)), tolerance if own is None else own)
        elif own is not None:
            found, tolerance = [attrs.evolve(check.paired_test(own), rule=rules[0])], own
        elif others := [r for r in self._group_rules if r.key == key] or self._replacing:
            allowed = [check.allowed_by(rule) for rule in others if self._fits(rule, change)]
            tolerance = max(min(allowed, default=0), tolerance)
            found = [check.collapse(tolerance)]
        else:
            found = [self._by_default(check, tolerance)]
        yield from found
        if all(one.outcome != "regression" for one in found):
            yield from self._of_slices(check, tolerance)

    def _fits(self, rule: Rule, change: Change) -> bool:
        """Whether the rule's limit means something in this score's units."""
        if rule.key == (change.metric, change.filter) or rule.bound == "min_recovery":
            return True
        return change.is_bounded and is_bounded(rule.metric, self._scores[rule.key].value or 0)

    def _by_default(self, check: DropCheck, tolerance: float) -> Finding:
        found = check.paired_test(tolerance)
        if found.outcome != "inconclusive" or not (self._groups or self._is_loose):
            return found
        collapse = check.collapse(tolerance)
        if collapse.outcome != "pass" or self._is_loose:
            return collapse
        return attrs.evolve(found, cause="left_to_group")

    def _of_slices(self, check: DropCheck, tolerance: float) -> Iterator[Finding]:
        """A slice that has collapsed is a regression. One that may have forbids an early stop."""
        task, key = self._owner, (check.change.metric, check.change.filter)
        if not (isinstance(task, TaskResult) and task.breakdown):
            return
        compared = self._baseline.compared(task)
        measures = [m for m in compared.measures if m.new == self._scores[key] and not m.aggregate]
        if not measures:  # Any score but a mean would have to be resampled for every slice.
            return
        slices = slice_changes(measures, compared.pairs, task.breakdown)
        seen = {part.value: (part.label, change) for part, change in slices}
        sizes = self._baseline.slice_sizes(task.name, task.breakdown.columns)
        for value, size in sizes.items() if len(sizes) > 1 else ():
            name, change = seen.get(value, (value, None))
            found = Finding("inconclusive", "slice_not_reached", *key)
            if change:
                is_whole = change.documents + change.unscored == size
                alpha = check.alpha / len(sizes)
                found = DropCheck(
                    change=change,
                    alpha=alpha,
                    total_documents=size,
                    is_whole=is_whole,
                    is_final=True,
                ).collapse(tolerance)
            is_open = found.outcome == "inconclusive" and size >= _SMALLEST_SLICE
            if found.outcome == "regression" or (is_open and not self._is_final):
                yield attrs.evolve(found, subject=f"{task.breakdown.heading} {name}")

    def _staleness(self) -> Sequence[str]:
        reasons = {t.name: self._baseline.compared(t).differences for t in self._members}
        if isinstance(self._owner, TaskResult):
            return reasons[self._owner.name]
        stale = [name for name, own in reasons.items() if own]
        return [f"it is stale for {some_of(stale, [*reasons])}"] if stale else []

    def _changes(self) -> Mapping[ScoreKey, Change]:
        parts = [self._baseline.compared(task).changes for task in self._members]
        if isinstance(self._owner, TaskResult):
            return parts[0]
        by_size = self._owner.weight_by_size
        return {
            key: group_change([part[key] for part in parts], by_size.get(",".join(key), True))
            for key in self._scores
            if all(key in part for part in parts)
        }

    def _gone(self) -> Iterator[Finding]:
        """A metric that the task's file has dropped is not missed, but one that its code has is."""
        name, run = self._owner.name, self._baseline.run
        earlier, spec = run.tasks.get(name) or run.groups.get(name), self._baseline.specs.get(name)
        listed = {(score.metric, score.filter) for score in self._owner.scores}
        from_code = filter_names(spec) if spec and spec.process_results else ()
        for key, score in valued(earlier.scores if earlier else ()).items():
            is_expected = score.gated_by_default and (key in listed or key[1] in from_code)
            if is_expected and key not in self._scores:
                if self._is_final:
                    yield Finding("error", "score_gone", *key)
                else:
                    yield Finding("inconclusive", "no_value_yet", *key)

    def _rules_of(self, owners: Sequence[str]) -> list[Rule]:
        """Those that need the baseline, on scores that this task or group has."""
        rules = (rule for name in owners for rule in self._criteria.rules.get(name, ()))
        return [rule for rule in rules if not rule.is_fixed and rule.key in self._scores]


def _stale(*reasons: str) -> Finding:
    return Finding("stale", "stale", evidence=reasons)
