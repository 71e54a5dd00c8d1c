"""Adds findings up to verdicts, in which a group may answer for its members."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from harness_runner.gates.criteria import Criteria
from harness_runner.gates.findings import findings_on
from harness_runner.gates.messages import verdict_on
from harness_runner.results.outcome import TaskResult
from harness_runner.results.runs import RunResults
from harness_runner.results.verdicts import Finding, Verdict

if TYPE_CHECKING:
    from harness_runner.comparison.runs import Compared


def with_verdict(task: TaskResult, criteria: Criteria) -> TaskResult:
    """The task with its own verdict, or with none where no gate applies."""
    found = findings_on(task.name, {task.name: task}, {}, criteria)
    verdict = verdict_on(task.name, found, criteria.scrub) if found else None
    return attrs.evolve(task, verdict=verdict)


def with_group_verdicts(run: RunResults, criteria: Criteria) -> RunResults:
    """The run, whose tasks have their own verdicts, after its groups have had their say."""
    own = {
        name: verdict_on(name, found, criteria.scrub)
        for name in criteria.groups
        if (found := findings_on(name, run.tasks, run.groups, criteria))
    }

    def decided(name: str, verdict: Verdict) -> Verdict:
        above = [group for group in criteria.above(name) if group in own]
        if not (above and is_left_to_group(verdict.findings)):
            return verdict
        if passed := [group for group in above if own[group].outcome == "pass"]:
            first = Finding("pass", "passed_with_group", subject=passed[0])
        else:
            first = Finding("inconclusive", "group_did_not_pass", subject=above[0])
        rest = [
            attrs.evolve(found, outcome=first.outcome) if found.outcome != "pass" else found
            for found in verdict.findings
        ]
        return verdict_on(name, [first, *rest], criteria.scrub)

    tasks = {
        name: attrs.evolve(task, verdict=task.verdict and decided(name, task.verdict))
        for name, task in run.tasks.items()
    }
    groups = {name: decided(name, verdict) for name, verdict in own.items()}
    return attrs.evolve(run, tasks=tasks, group_verdicts=groups)


def is_left_to_group(findings: Sequence[Finding]) -> bool:
    """Whether all that is open is a drop, short of a collapse, that no rule of its own bounds."""
    return {found.cause for found in findings if found.outcome != "pass"} == {"left_to_group"}


def judged_against(
    earlier: RunResults, run: RunResults, pairings: Mapping[str, "Compared"]
) -> RunResults:
    """A saved run with the verdicts that it would have had, with `earlier` as its baseline."""
    from harness_runner.gates.baseline import Baseline  # It needs scipy.

    criteria = Criteria(
        tasks=[*run.tasks],
        groups={n: g.tasks for n, g in run.groups.items() if g.scores and not g.missing},
        baseline=Baseline(earlier, run.config, pairings=pairings),
        tolerance=run.config.tolerance,
        scrub=run.config.scrub,
    )
    tasks = {name: with_verdict(task, criteria) for name, task in run.tasks.items()}
    return with_group_verdicts(attrs.evolve(run, tasks=tasks), criteria)
