"""Score gates: the bounds in `expect`, and the paired test against `baseline`."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from harness_config import EvaluatorConfig
from harness_runner.gates.bounds import check_bound, no_score
from harness_runner.gates.findings import Finding, verdict_of
from harness_runner.gates.rules import Rule, read_rules
from harness_runner.results.outcome import TARGET_BPB, ScoreKey, TaskResult, valued
from harness_runner.results.runs import RunResults
from harness_runner.results.verdicts import Verdict
from harness_runner.results.words import label, some_of
from harness_tasks import Example, Group, GroupScore, Registry, Selection, filter_names

if TYPE_CHECKING:
    from harness_runner.comparison.changes import Change
    from harness_runner.gates.baseline import Baseline

FALSE_ALARM_RATE = 0.05
"""For a whole run in which nothing got worse."""

Owner = TaskResult | GroupScore
_NO_VALUE_YET = Finding("inconclusive", "has a score with no value yet", is_pending=True)


class Gates:
    """Building it checks every rule and reads the baseline, so build it before the run writes."""

    def __init__(self, config: EvaluatorConfig, selection: Selection, registry: Registry) -> None:
        self._config = config
        self._specs = {spec.name: spec for spec in selection.tasks}
        self._groups = [group for group in selection.groups if group.averages]
        self._rules = read_rules(config, selection)
        self._baseline: Baseline | None = None
        self._tested: set[str] = set()
        self._must_rule_out: set[str] = set()
        if config.baseline:
            from harness_runner.gates import baseline  # It needs scipy, which is slow to import.

            self._baseline = baseline.Baseline.load(config, registry)
            # A relative rule says what may be lost, so it replaces the paired test. After one on
            # target_bpb alone, the other scores are still tested, but only for a regression.
            self._tested = self._without(
                lambda rule: rule.is_relative and rule.metric != TARGET_BPB
            )
            self._must_rule_out = self._without(lambda rule: rule.is_relative)

    @property
    def baseline(self) -> RunResults | None:
        return self._baseline.run if self._baseline else None

    def is_gated(self, name: str) -> bool:
        return name in self._rules or name in self._tested

    def groups_within(self, tasks: Collection[str]) -> list[Group]:
        """The gated groups that these tasks make whole."""
        names = set(tasks)
        return [g for g in self._groups if self.is_gated(g.name) and names.issuperset(g.tasks)]

    def has_group(self, task: str, tasks: Collection[str]) -> bool:
        """Whether these tasks make whole a group whose pass this one would take."""
        return any(group.name in self._above(task) for group in self.groups_within(tasks))

    def is_left_to_group(self, result: TaskResult, tasks: Collection[str]) -> bool:
        """Whether these tasks make whole a group whose pass this one would take."""
        is_unsure = bool(result.verdict and result.verdict.outcome == "inconclusive")
        return is_unsure and self.has_group(result.name, tasks)

    def stale_from_start(
        self, outline: TaskResult, examples: Sequence[Example]
    ) -> TaskResult | None:
        """The result of a task that need not be asked, since its baseline is already stale."""
        if not self._baseline or self._baseline.has(outline.name):
            return None
        found = self._baseline.stale(["the baseline has no scores for it"])
        verdict = self._verdict(outline.name, [found])
        reason = "its baseline is stale"
        return TaskResult(name=outline.name, status="skipped", reason=reason, verdict=verdict)

    def judge_task(self, result: TaskResult) -> Verdict | None:
        """None where no gate applies. It needs no other task's result."""
        if result.status == "skipped" and result.verdict:
            return result.verdict
        return self._verdict(result.name, self._of_task(result))

    def judge_groups(self, run: RunResults) -> RunResults:
        """The run with its groups' verdicts, which decide for what is inconclusive under them."""
        found = {g.name: self._of_group(g, run.tasks, run.groups) for g in self._groups}
        own = {name: v for name, fs in found.items() if (v := self._verdict(name, fs))}

        def decided(name: str, verdict: Verdict | None) -> Verdict | None:
            above = [group for group in self._above(name) if group in own]
            if not (verdict and verdict.outcome == "inconclusive" and above):
                return verdict
            if passed := [group for group in above if own[group].outcome == "pass"]:
                return Verdict("pass", f"passed with its group {passed[0]}.")
            problem = f"has too few documents to tell, and its group {above[0]} did not pass"
            return Verdict("inconclusive", f"Inconclusive: {name} {problem}")

        tasks = {n: attrs.evolve(t, verdict=decided(n, t.verdict)) for n, t in run.tasks.items()}
        groups = {name: decided(name, verdict) or verdict for name, verdict in own.items()}
        return attrs.evolve(run, tasks=tasks, group_verdicts=groups)

    def is_settled(self, tasks: Mapping[str, TaskResult], groups: Mapping[str, GroupScore]) -> bool:
        """Whether more documents for these tasks, which share their gates, would be wasted."""
        found = {name: self._of_task(task) for name, task in tasks.items()}
        found |= {g.name: self._of_group(g, tasks, groups) for g in self.groups_within(tasks)}
        findings = [finding for own in found.values() for finding in own]
        if any(finding.outcome not in ("pass", "inconclusive") for finding in findings):
            return True
        unsure = {name for name, own in found.items() if any(f.outcome != "pass" for f in own)}
        passed = found.keys() - unsure
        is_pending = any(finding.is_pending for finding in findings)
        return not is_pending and all(passed.intersection(self._above(name)) for name in unsure)

    def _above(self, name: str) -> list[str]:
        """The groups that hold a task or a group, and are compared with the baseline."""
        inside = next((set(g.tasks) for g in self._groups if g.name == name), {name})
        holding = (g.name for g in self._groups if g.name != name and inside.issubset(g.tasks))
        return [group for group in holding if self._is_compared(group)]

    def _verdict(self, name: str, findings: Sequence[Finding]) -> Verdict | None:
        verdict = verdict_of(name, findings)
        return verdict and attrs.evolve(verdict, message=self._config.scrub(verdict.message))

    def _of_task(self, result: TaskResult) -> list[Finding]:
        name = result.name
        if result.status == "skipped" and (name in self._rules or self._in_baseline([name])):
            return [Finding("error", f"has a gate, but was skipped: {result.reason}")]
        return [*self._check(result, [result])] if result.status == "complete" else []

    def _of_group(
        self, group: Group, tasks: Mapping[str, TaskResult], groups: Mapping[str, GroupScore]
    ) -> list[Finding]:
        scored = groups.get(group.name)
        if scored and not scored.missing:
            return [*self._check(scored, [tasks[name] for name in group.tasks])]
        missing = scored.missing if scored else group.tasks
        # pytest's -k may leave members out on purpose. Then only a rule demands them.
        demanded = group.name in self._rules and any(task in tasks for task in group.tasks)
        if demanded or self._in_baseline([task for task in missing if task in tasks]):
            problem = f"has a gate, but no score from {some_of(missing, group.tasks)}"
            return [Finding("error", problem)]
        return []

    def _check(self, owner: Owner, members: Sequence[TaskResult]) -> Iterator[Finding]:
        scores, rules = valued(owner.scores), self._rules.get(owner.name, ())
        documents = sum(task.documents for task in members)
        is_final = not any(task.stopped_early for task in members)
        for rule in rules:
            if rule.key not in scores:
                yield no_score(rule, owner.scores) if is_final else _NO_VALUE_YET
            elif rule.bound in ("min", "max"):
                lost = self._lost(owner, members, rule.key)
                yield check_bound(rule, scores[rule.key], documents, lost, is_final)
        if not self._baseline or not self._is_compared(owner.name):
            return
        specs = [(self._specs[task.name], task) for task in members]
        changes = (
            self._baseline.of_group(owner, specs)
            if isinstance(owner, GroupScore)
            else self._baseline.of_task(*specs[0])
        )
        if isinstance(changes, Mapping):
            yield from self._compare(self._baseline, owner, members, changes)
        else:
            yield self._baseline.stale(changes.reasons)

    def _compare(
        self,
        baseline: "Baseline",
        owner: Owner,
        members: Sequence[TaskResult],
        changes: Mapping[ScoreKey, "Change"],
    ) -> Iterator[Finding]:
        from harness_runner.gates.drops import movement

        name, judge, default = owner.name, baseline.judge(members), self._config.tolerance
        rules = [rule for rule in self._rules.get(name, ()) if rule.key in valued(owner.scores)]
        tolerances = {rule.key: rule.limit for rule in rules if rule.bound == "tolerance"}
        relative = [rule for rule in rules if rule.is_relative]
        findings = [
            judge.check(rule, changes[rule.key], tolerances.get(rule.key), default)
            if rule.key in changes
            else baseline.stale([f"the baseline has no {rule.label}"])
            for rule in relative
        ]
        is_tested = name in self._tested
        # target_bpb also moves with harmless changes, so it counts only through a rule.
        tested = {
            key: change
            for key, change in changes.items()
            if change.higher_is_better is not None
            and key not in {rule.key for rule in relative}
            and (key in tolerances or (is_tested and key[0] != TARGET_BPB))
        }
        for key, change in tested.items():
            alpha = FALSE_ALARM_RATE / max(len(self._tested), 1) / len(tested)
            found = judge.test(change, alpha, tolerances.get(key, default))
            if found.outcome != "inconclusive" or key in tolerances or name in self._must_rule_out:
                findings.append(found)
        if is_tested:
            findings += self._untested(baseline, owner, changes, bool(findings or tested))
            gone = self._gone(baseline.run, owner)
            findings += gone if judge.is_final else [_NO_VALUE_YET for _ in gone]
        shown = {rule.key for rule in relative} | tested.keys()
        if losses := [
            movement(c) for k, c in changes.items() if k[0] == TARGET_BPB and k not in shown
        ]:
            failed = [i for i, found in enumerate(findings) if found.outcome != "pass"]
            for i in sorted(failed, key=lambda i: findings[i].outcome == "inconclusive")[:1]:
                findings[i] = attrs.evolve(findings[i], details=[*losses, *findings[i].details])
            findings += [Finding("pass", text) for text in losses]
        yield from findings

    def _untested(
        self,
        baseline: "Baseline",
        owner: Owner,
        changes: Mapping[ScoreKey, "Change"],
        has_test: bool,
    ) -> Iterator[Finding]:
        for score in owner.scores:
            key = (score.metric, score.filter)
            if score.metric == TARGET_BPB:
                continue
            if key in changes and changes[key].higher_is_better is None:
                problem = f"{label(*key)} is untested: it lacks higher_is_better"
                yield Finding("pass" if has_test else "error", problem)
            elif key not in changes and score.value is not None:
                lack = f"the baseline has no {label(*key)}"
                is_new = any(metric != TARGET_BPB for metric, _ in changes)
                yield Finding("pass", lack) if is_new else baseline.stale([lack])

    def _gone(self, baseline: RunResults, owner: Owner) -> list[Finding]:
        """A metric that the task's file has dropped is not missed, but one that its code has is."""
        earlier = baseline.tasks.get(owner.name) or baseline.groups.get(owner.name)
        spec, listed = self._specs.get(owner.name), {(s.metric, s.filter) for s in owner.scores}
        from_code = filter_names(spec) if spec and spec.process_results else ()
        keys = valued(earlier.scores if earlier else ()).keys() - valued(owner.scores).keys()
        return [
            Finding("error", f"gave no {label(*key)}, which the baseline has")
            for key in sorted(keys)
            if key[0] != TARGET_BPB and (key in listed or key[1] in from_code)
        ]

    def _lost(self, owner: Owner, members: Sequence[TaskResult], key: ScoreKey) -> float:
        """The share of the documents without a value, less those that the baseline lacks too."""
        sizes = []
        for task in members:
            score = valued(task.scores)[key]
            has_baseline = self._baseline and self._baseline.has(task.name)
            lost = (
                self._baseline.lost(task, key)
                if self._baseline and has_baseline
                else score.unscored
            )
            sizes.append((lost * task.expansion, (score.scored + lost) * task.expansion))
        if isinstance(owner, GroupScore) and not owner.weight_by_size[",".join(key)]:
            return max(lost / size for lost, size in sizes)
        return sum(lost for lost, _ in sizes) / sum(size for _, size in sizes)

    def _without(self, is_such: Callable[[Rule], bool]) -> set[str]:
        """The tasks and groups that have no such rule, and are under no group that has one."""
        ruled = {name for name, rules in self._rules.items() if any(map(is_such, rules))}
        covered = {task for group in self._groups if group.name in ruled for task in group.tasks}
        covered |= {group.name for group in self._groups if covered.issuperset(group.tasks)}
        return {*self._specs, *(group.name for group in self._groups)} - covered - ruled

    def _is_compared(self, name: str) -> bool:
        rules = self._rules.get(name, ())
        return name in self._tested or any(rule.bound not in ("min", "max") for rule in rules)

    def _in_baseline(self, tasks: Sequence[str]) -> bool:
        return self._baseline is not None and any(map(self._baseline.has, tasks))
