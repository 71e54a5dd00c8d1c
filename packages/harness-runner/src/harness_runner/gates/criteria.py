"""What a run is held to."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from harness_runner.results.verdicts import Rule

if TYPE_CHECKING:
    from harness_runner.gates.baseline import Baseline  # It needs scipy, which is slow to import.

FALSE_ALARM_RATE = 0.05
"""For a whole run in which nothing got worse."""


@attrs.frozen(kw_only=True)
class Criteria:
    """The rules, baseline and tolerance for a run's tasks and groups."""

    tasks: Sequence[str]
    groups: Mapping[str, Sequence[str]]
    """Those that have scores, each with every task under it."""
    rules: Mapping[str, Sequence[Rule]] = attrs.field(factory=dict)
    baseline: "Baseline | None"
    tolerance: float
    scrub: Callable[[str], str]
    """Takes the run's secrets out of a text."""

    @property
    def alpha(self) -> float:
        """One task's or group's share of the false alarms, the same on any number of workers."""
        return FALSE_ALARM_RATE / (len(self.tasks) + len(self.groups))

    def above(self, name: str) -> list[str]:
        """The groups that hold a task or a group."""
        inside = set(self.groups.get(name, [name]))
        return [g for g, tasks in self.groups.items() if g != name and inside.issubset(tasks)]
