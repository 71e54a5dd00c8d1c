"""The one way from a run, its baseline and its rules to findings."""

import math
from collections.abc import Iterator, Mapping, Sequence

import attrs

from harness_config import suggest
from harness_runner.gates.bounds import check_bound
from harness_runner.gates.criteria import Criteria
from harness_runner.results.outcome import ScoreKey, TaskResult, valued
from harness_runner.results.ranges import declared_range
from harness_runner.results.verdicts import Finding
from harness_runner.results.words import some_of
from harness_tasks import GroupScore

Owner = TaskResult | GroupScore


def findings_on(
    name: str, tasks: Mapping[str, TaskResult], groups: Mapping[str, GroupScore], criteria: Criteria
) -> list[Finding]:
    """All that the gates find on one task or group. A task needs no other task's result."""
    members = [tasks[task] for task in criteria.groups.get(name, [name]) if task in tasks]
    owner: Owner | None = groups.get(name) if name in criteria.groups else tasks[name]
    if owner is None or _is_incomplete(owner):
        found = [*_of_incomplete(name, owner, members, criteria)]
    else:
        found = [*_of_bounds(owner, members, criteria)]
        if criteria.baseline:
            from harness_runner.gates.paired import PairedGate  # It needs scipy.

            found += PairedGate(owner, members, criteria, criteria.baseline).findings()
    return [finished(_if_finite(one), criteria) for one in found]


def finished(found: Finding, criteria: Criteria) -> Finding:
    """The finding as it is saved: it names the baseline, and holds no secret."""
    file = criteria.baseline.file if criteria.baseline else None
    return attrs.evolve(found, baseline=file, evidence=tuple(map(criteria.scrub, found.evidence)))


def _if_finite(found: Finding) -> Finding:
    """One infinite value outweighs all other documents, so such a score can prove no pass."""
    values = (found.figures.value, found.figures.before or 0) if found.figures else ()
    is_moot = found.outcome == "regression" or found.cause == "not_gated"
    if is_moot or all(map(math.isfinite, values)):
        return found
    return attrs.evolve(found, outcome="error", cause="not_finite")


def _is_incomplete(owner: Owner) -> bool:
    return bool(owner.missing) if isinstance(owner, GroupScore) else owner.status != "complete"


def _of_incomplete(
    name: str, owner: Owner | None, members: Sequence[TaskResult], criteria: Criteria
) -> Iterator[Finding]:
    """pytest's -k may leave members out on purpose. Then only a rule demands them."""
    baseline, unscored = criteria.baseline, [task for task in members if not task.scores]
    is_demanded = bool(members and name in criteria.rules) or any(
        baseline and baseline.has(task.name) for task in unscored
    )
    stale = [task for task in unscored if task.verdict and task.verdict.outcome == "stale"]
    if name not in criteria.groups:
        if stale and stale[0].verdict:
            yield from stale[0].verdict.findings
        elif is_demanded and members[0].status == "skipped":
            yield Finding("error", "skipped", evidence=(members[0].reason or "",))
    elif stale and stale == unscored:
        names = some_of([task.name for task in stale], criteria.groups[name])
        yield Finding("stale", "stale", evidence=(f"it is stale for {names}",))
    elif is_demanded:
        missing = owner.missing if isinstance(owner, GroupScore) else criteria.groups[name]
        yield Finding("error", "partial_group", subject=some_of(missing, criteria.groups[name]))


def _of_bounds(
    owner: Owner, members: Sequence[TaskResult], criteria: Criteria
) -> Iterator[Finding]:
    scores, documents = valued(owner.scores), sum(task.documents for task in members)
    is_final = not any(task.stopped_early for task in members)
    for rule in criteria.rules.get(owner.name, ()):
        if rule.key in scores:
            if rule.is_fixed:
                lost = _lost_share(owner, members, rule.key, criteria)
                ranges = [declared_range(task.task_config, rule.metric) for task in members]
                yield check_bound(rule, scores[rule.key], documents, lost, ranges, is_final)
        elif is_final:
            # Only the run can show which metrics a task's own code returns.
            metrics = sorted({metric for metric, _ in scores})
            hint = f"it gave {', '.join(metrics) or 'none'}{suggest(rule.metric, metrics)}"
            yield Finding("error", "no_score", *rule.key, rule, evidence=(hint,))
        else:
            yield Finding("inconclusive", "no_value_yet", *rule.key, rule)


def _lost_share(
    owner: Owner, members: Sequence[TaskResult], key: ScoreKey, criteria: Criteria
) -> float:
    """The share of the documents without a value, less those that the baseline lacks too."""
    sizes, baseline = [], criteria.baseline
    for task in members:
        score = valued(task.scores)[key]
        lost = baseline.lost(task, key) if baseline and baseline.has(task.name) else score.unscored
        sizes.append((lost * task.expansion, (score.scored + lost) * task.expansion))
    if isinstance(owner, GroupScore) and not owner.weight_by_size[",".join(key)]:
        return max(lost / size for lost, size in sizes)
    return sum(lost for lost, _ in sizes) / sum(size for _, size in sizes)
