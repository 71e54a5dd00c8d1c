"""The gates of a run as it goes: the bounds in `expect`, and the paired test against `baseline`."""

import logging
from collections.abc import Collection, Mapping, Sequence

import attrs

from harness_config import EvaluatorConfig
from harness_runner.gates.criteria import Criteria
from harness_runner.gates.findings import findings_on, finished
from harness_runner.gates.messages import verdict_on
from harness_runner.gates.rules import read_rules
from harness_runner.gates.verdicts import is_left_to_group, with_group_verdicts, with_verdict
from harness_runner.results.outcome import Sample, TaskResult
from harness_runner.results.runs import RunResults
from harness_runner.results.verdicts import Finding, Verdict, gravest
from harness_tasks import Example, Group, GroupScore, Registry, Selection

logger = logging.getLogger(__name__)


class Gates:
    """Building it checks every rule and reads the baseline, so build it before the run writes."""

    def __init__(self, config: EvaluatorConfig, selection: Selection, registry: Registry) -> None:
        specs, baseline = {spec.name: spec for spec in selection.tasks}, None
        rules = read_rules(config, selection)
        if config.baseline:
            from harness_runner.gates.baseline import Baseline  # It needs scipy.

            baseline = Baseline.load(config, specs, registry)
        self._groups = [g for g in selection.groups if g.averages and not g.is_partial]
        self._criteria = Criteria(
            tasks=[*specs],
            groups={group.name: group.tasks for group in self._groups},
            rules=rules,
            baseline=baseline,
            tolerance=config.tolerance,
            scrub=config.scrub,
        )

    @property
    def baseline(self) -> RunResults | None:
        return self._criteria.baseline.run if self._criteria.baseline else None

    def is_gated(self, name: str) -> bool:
        return bool(self._criteria.baseline) or name in self._criteria.rules

    def groups_within(self, tasks: Collection[str]) -> list[Group]:
        """The gated groups that these tasks make whole."""
        names = set(tasks)
        return [g for g in self._groups if self.is_gated(g.name) and names.issuperset(g.tasks)]

    def stale_from_start(
        self, outline: TaskResult, examples: Sequence[Example]
    ) -> TaskResult | None:
        """The result of a task that need not be asked, since its baseline is already stale."""
        criteria, name = self._criteria, outline.name
        if criteria.baseline is None:
            return None
        unasked = attrs.evolve(outline, samples=tuple(Sample(one, ()) for one in examples))
        if not (reasons := criteria.baseline.staleness(unasked)):
            return None
        found = finished(Finding("stale", "stale", evidence=tuple(reasons)), criteria)
        logger.warning("%s is not evaluated, as its baseline is stale: %s", name, found.evidence[0])
        verdict = verdict_on(name, [found], criteria.scrub)
        reason = "its baseline is stale"
        return TaskResult(name=name, status="skipped", reason=reason, verdict=verdict)

    def judge_task(self, result: TaskResult) -> Verdict | None:
        """None where no gate applies. It needs no other task's result."""
        return with_verdict(result, self._criteria).verdict

    def judge_groups(self, run: RunResults) -> RunResults:
        return with_group_verdicts(run, self._criteria)

    def is_left_to_group(self, result: TaskResult, tasks: Collection[str]) -> bool:
        """Whether these tasks make whole a group whose pass this one would take."""
        is_open = is_left_to_group(result.verdict.findings if result.verdict else ())
        return is_open and any(result.name in group.tasks for group in self.groups_within(tasks))

    def is_settled(self, tasks: Mapping[str, TaskResult], groups: Mapping[str, GroupScore]) -> bool:
        """Whether more documents for these tasks, which share their gates, would be wasted."""
        names = [*tasks, *(group.name for group in self.groups_within(tasks))]
        found = {name: findings_on(name, tasks, groups, self._criteria) for name in names}
        outcomes = {name: gravest(own) for name, own in found.items()}
        if set(outcomes.values()) - {"pass", "inconclusive"}:
            return True
        passed = {name for name in names if outcomes[name] == "pass"}
        return all(
            is_left_to_group(found[name]) and passed.intersection(self._criteria.above(name))
            for name in found.keys() - passed
        )
