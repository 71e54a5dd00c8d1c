"""The report's first words: ship, do not ship or cannot tell, and why."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from harness_runner.comparison.changes import Change
from harness_runner.display.differences import Comparison, letter
from harness_runner.display.table import headline
from harness_runner.gates.criteria import FALSE_ALARM_RATE
from harness_runner.gates.rivals import defeats, was_baseline
from harness_runner.gates.verdicts import judged_against
from harness_runner.results.runs import RunResults
from harness_runner.results.verdicts import Finding, gravest
from harness_runner.results.words import listed


class Advice(NamedTuple):
    kind: Literal["ship", "stop", "unsure"]
    reason: str
    links: Mapping[str, Mapping[str, str]] = {}
    """By their text, the filters that list the samples behind it."""

    @property
    def title(self) -> str:
        return {"ship": "Ship", "stop": "Do not ship", "unsure": "Cannot tell"}[self.kind]


def advice_on(runs: Sequence[RunResults], comparisons: Sequence[Comparison]) -> Advice:
    """About the last run: its own verdicts, or else those that the first as its baseline gives."""
    *others, run = runs
    name = letter(len(others))
    if run.verdicts:
        baseline = run.config.baseline
        advice = _by_verdicts(run, f" The baseline was {baseline}." if baseline else "")
        rivals = {i: other for i, other in enumerate(others) if not was_baseline(other, run)}
    elif others:
        judged = judged_against(others[0], run, comparisons[-1])
        advice = _by_verdicts(judged, f" {name} was held against A, as its baseline.")
        links = _links({n: verdict.findings for n, verdict in judged.verdicts.items()}, name)
        advice, rivals = advice._replace(links=links), dict(enumerate(others[1:], 1))
    else:
        return Advice("unsure", "There is no gate and no other run to hold this one against.")
    for index, rival in rivals.items() if advice.kind != "stop" else ():
        if lost := defeats(run, rival, len(others)):
            where = listed([f"{owner} {found.label}" for owner in lost for found in lost[owner]])
            reason = f"{name} is clearly worse than {letter(index)} in {where}."
            return Advice("stop", reason, {} if index else _links(lost, name))
    if gaps := _gaps(runs):
        kind = "unsure" if advice.kind == "ship" else advice.kind
        return advice._replace(kind=kind, reason=" ".join([advice.reason, *gaps]))
    return advice


def in_words(change: Change) -> str:
    """Whether a difference is noise."""
    if change.test is None:
        return "not tested"
    if not (change.worse or change.better or change.difference):
        return "the same"
    if (change.p_value or 0) > FALSE_ALARM_RATE / 2:
        return "within noise"
    if change.higher_is_better is None:
        return "clearly higher" if change.difference > 0 else "clearly lower"
    return "clearly worse" if change.drop > 0 else "clearly better"


def samples_behind(name: str, findings: Sequence[Finding], has_baseline: bool) -> dict[str, str]:
    """The filters for a gate that did not pass: its score's drops, or else its wrong answers."""
    found = next((one for one in findings if one.outcome != "pass" and one.metric), None)
    if found is None:
        return {"task": name}
    is_drop = has_baseline and not (found.rule and found.rule.is_fixed)
    return {"task": name, "metric": found.label, "show": "worse" if is_drop else "wrong"}


def _gaps(runs: Sequence[RunResults]) -> list[str]:
    """The evidence that is missing about the last run, in sentences."""
    first, run, gaps = runs[0], runs[-1], []
    if run.missing_runs:
        gaps.append(f"There is no complete result from {listed(run.missing_runs)}.")
    if absent := [n for n, task in first.tasks.items() if task.scores and n not in run.tasks]:
        gaps.append(f"{letter(len(runs) - 1)} was not evaluated on {listed(absent)}, as A was.")
    return gaps


def _by_verdicts(run: RunResults, against: str) -> Advice:
    reason = headline(run) + against
    if unscored := [task.name for task in run.tasks.values() if task.status != "complete"]:
        reason += f" No score for {listed(unscored)}."
    if any(verdict.outcome == "regression" for verdict in run.verdicts.values()):
        return Advice("stop", reason)
    if gravest(run.verdicts.values()) == "stale":
        reason += " The runs cannot be paired."
    return Advice("ship" if run.verdicts and run.passed else "unsure", reason)


def _links(findings: Mapping[str, Sequence[Finding]], run: str) -> dict[str, dict[str, str]]:
    return {
        f"{name} {found.label}": samples_behind(name, [found], True) | {"run": run}
        for name, own in findings.items()
        for found in own
        if found.outcome == "regression"
    }
