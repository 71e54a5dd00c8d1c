"""What scoring gives: scored samples, and the scores of tasks and groups."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from harness_tasks.files.spec import Slicing


@attrs.frozen
class ScoredSample:
    """One document's answers after one filter pipeline."""

    doc_id: int
    filter: str
    filtered: Sequence[Any]
    """One entry per query."""
    metrics: Mapping[str, Any]
    """What each metric's aggregation takes. A metric that gave nothing is absent."""
    unextracted: bool = False
    """A filter's pattern found nothing in the reply."""
    declined: tuple[str, ...] = ()
    """The metrics for which the scorer returned None."""
    notes: Mapping[str, str] = attrs.field(factory=dict)
    """By metric, why it gave that value."""
    incidents: tuple[str, ...] = ()
    """What went wrong in scoring any of its draws, such as `timed_out`."""


@attrs.frozen
class Score:
    """A metric's value over many documents. It holds builtins only, to cross between processes."""

    metric: str
    filter: str
    value: float | None
    stderr: float | None
    scored: int
    """How many documents count towards the value."""
    higher_is_better: bool | None
    unscored: int = 0
    """How many documents should have a value and lack one."""
    clusters: int | None = None
    """How many independent units the documents form, where that is fewer."""
    interval: tuple[float, float] | None = None
    """After an early stop, a 95% interval that allows for it."""
    gated_by_default: bool = True
    """With False, a gate tests it only where a rule names it."""


@attrs.frozen
class Slice:
    """The documents that share one value of the breakdown column."""

    value: str
    label: str
    documents: int
    majority: float | None
    """The share of the commonest target, in the whole split's slice."""
    scores: tuple[Score, ...]
    total_documents: int | None = None
    """In the whole split."""
    cell: tuple[str, str] | None = None
    """In a grid, the labels of its row and its column."""


@attrs.frozen
class Breakdown(Slicing):
    """A task's scores, slice by slice."""

    title: str
    """What one slice is called, such as "skill"."""
    pass_mark: float | None
    slices: tuple[Slice, ...]

    @property
    def heading(self) -> str:
        return f"{self.title} and {self.across}" if self.across else self.title


@attrs.frozen
class GroupScore:
    name: str
    alias: str | None
    version: str | None
    members: tuple[str, ...]
    """The tasks and groups directly in it."""
    tasks: tuple[str, ...]
    """Every task under it."""
    missing: tuple[str, ...]
    """The tasks under it that have no scores. With any, the group's scores are partial."""
    scores: tuple[Score, ...]
    weight_by_size: Mapping[str, bool] = attrs.field(factory=dict, eq=False)
    """By `metric,filter`. Empty in files from lm-eval and harness 0.2.0."""
    main_metrics: Mapping[str, str] = attrs.field(factory=dict)
    """For a model card, the one score to show for each member."""
