"""The outcome of a run, and of a series of runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import attrs

from harness_config import EvaluatorConfig, suggest
from harness_runner.results import frames
from harness_runner.results.costs import Cost
from harness_runner.results.outcome import ModelInfo, TaskResult, brief
from harness_runner.results.steps import step_in, training_of, without_step
from harness_runner.results.verdicts import Verdict
from harness_tasks import GroupScore, Score, natural_order

RunStatus = Literal["running", "complete", "failed", "interrupted"]
"""`failed`: some task could not be scored. Gates do not affect it."""


@attrs.frozen(kw_only=True, repr=False)
class RunResults:
    config: EvaluatorConfig
    model: ModelInfo
    status: RunStatus
    started: float
    seconds: float
    tasks: Mapping[str, TaskResult]
    groups: Mapping[str, GroupScore] = attrs.field(factory=dict)
    group_verdicts: Mapping[str, Verdict] = attrs.field(factory=dict)
    files: tuple[Path, ...] = ()
    """What the run wrote, the results file first."""
    notices: tuple[str, ...] = ()
    """Failures that cost no result, such as a tracker's."""
    missing_runs: tuple[str, ...] = ()
    """Reruns, or other runs of its sweep, that gave no complete result. This is not saved."""
    is_copy: bool = False
    """Under a launcher, rank 0 made and saved this run. The copy has no samples or files."""

    @property
    def verdicts(self) -> dict[str, Verdict]:
        of_tasks = {name: task.verdict for name, task in self.tasks.items() if task.verdict}
        return of_tasks | dict(self.group_verdicts)

    @property
    def stopped_early(self) -> bool:
        return any(task.stopped_early for task in self.tasks.values())

    @property
    def broken_gates(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts.values() if verdict.outcome != "pass"]

    @property
    def passed(self) -> bool:
        """Every task was scored or skipped, and every gate holds."""
        return self.status == "complete" and not self.broken_gates

    def score(self, name: str, metric: str, filter: str | None = None) -> Score:
        """A task's or group's score. `filter` is needed only where there are several."""
        owners: dict[str, TaskResult | GroupScore] = {**self.tasks, **self.groups}
        if name not in owners:
            raise KeyError(f"no task or group {name!r}{suggest(name, owners)}")
        scores = owners[name].scores
        found = [s for s in scores if s.metric == metric and filter in (None, s.filter)]
        if len(found) != 1:
            listed = ", ".join(f"({score.metric}, {score.filter})" for score in scores)
            raise KeyError(f"name one metric and filter of {name}: {listed or 'it has none'}")
        return found[0]

    @property
    def costs(self) -> dict[str, Cost]:
        """Of the "model" and of the "judge", without what came from the store."""
        roles = dict.fromkeys(role for task in self.tasks.values() for role in task.costs)
        return {
            r: Cost.total(t.costs[r] for t in self.tasks.values() if r in t.costs) for r in roles
        }

    @property
    def label(self) -> str:
        config = self.config
        step = None if config.step is None else f"step{config.step}"
        parts = dict.fromkeys((self.model.name, config.model_args.get("revision"), step))
        return config.label or "@".join(str(part) for part in parts if part)

    @property
    def step(self) -> int | None:
        return step_in(self.label) if self.config.step is None else self.config.step

    @property
    def outermost(self) -> list[TaskResult | GroupScore]:
        """The tasks and scored groups that no whole, scored group stands for."""
        groups = [group for group in self.groups.values() if group.scores]
        inner = {
            name for group in groups if not group.missing for name in (*group.members, *group.tasks)
        }
        owners: list[TaskResult | GroupScore] = [*self.tasks.values(), *groups]
        return [owner for owner in owners if owner.name not in inner]

    def scores_frame(self) -> Any:
        """A pandas frame with a row for each score."""
        return Runs([self]).scores_frame()

    def samples_frame(self) -> Any:
        """A pandas frame with a row for each document and filter."""
        return Runs([self]).samples_frame()

    def __repr__(self) -> str:
        shown = [f"{o.name} {brief(o.scores[:1]) or 'has no score'}" for o in self.outermost]
        listed = "; ".join(shown if len(shown) <= 3 else [*shown[:3], f"{len(shown) - 3} more"])
        return f"<RunResults of {self.label}, {self.status}: {listed}>"

    def _repr_html_(self) -> str:
        return frames.as_html(self.scores_frame().drop(columns=["model", "step"]))


class Runs(tuple[RunResults, ...]):
    """A sweep's runs, or a folder's."""

    @classmethod
    def in_order(cls, runs: Iterable[RunResults]) -> Self:
        """By training and step where all have one, and else with step4 before step12."""
        ordered = cls(sorted(runs, key=lambda run: natural_order(run.label)))
        trainings = ordered.trainings().values()
        return cls(run for training in trainings for run in training) if trainings else ordered

    def trainings(self) -> dict[str, "Runs"]:
        """The runs of each training by step, under its name. Empty unless all have a step."""
        if any(run.step is None for run in self):
            return {}
        uses = Counter(run.config.label for run in self)
        found = defaultdict(list)
        for run in sorted(self, key=lambda run: run.step or 0):
            # A label names a training by its part before the step, or else by being shared.
            label = run.config.label or ""
            named = without_step(label)
            if named is None:
                named = label if uses[label] > 1 else ""
            found[named or training_of(run.config)].append(run)
        return {name: Runs(found[name]) for name in sorted(found, key=natural_order)}

    @property
    def passed(self) -> bool:
        return all(run.passed for run in self)

    def score_rows(self) -> list[dict[str, Any]]:
        return [_head(r) | row for r in self for row in frames.score_rows(r.tasks, r.groups)]

    def scores_frame(self) -> Any:
        return frames.frame(self.score_rows(), [*_HEAD, *frames.SCORE_COLUMNS])

    def samples_frame(self) -> Any:
        rows = [
            _head(r) | row for r in self for t in r.tasks.values() for row in frames.sample_rows(t)
        ]
        return frames.frame(rows, [*_HEAD, "task", "doc_id"])

    def __repr__(self) -> str:
        labels = [run.label for run in self]
        shown = labels if len(labels) <= 4 else [*labels[:2], "...", labels[-1]]
        return f"<{len(self)} runs: {', '.join(shown)}>"

    def _repr_html_(self) -> str:
        return frames.as_html(self.scores_frame().drop(columns="model"))


def as_returned(runs: Sequence[RunResults], config: EvaluatorConfig) -> RunResults | Runs:
    """A sweep gives all its runs, and any other config its only one."""
    return Runs(runs) if config.sweep else runs[0]


_HEAD = ("run", "step", "model")


def _head(run: RunResults) -> dict[str, Any]:
    return dict(zip(_HEAD, (run.label, run.step, run.model.name), strict=True))
