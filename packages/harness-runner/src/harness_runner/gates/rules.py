"""Reads `expect`, and refuses a rule that could never be applied."""

import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

from harness_config import ConfigError, EvaluatorConfig, suggest
from harness_runner.results.verdicts import Rule
from harness_tasks import (
    BUILTINS,
    Catalog,
    Group,
    Selection,
    TaskSpec,
    filter_names,
    may_report,
    metric_names,
)

_BOUNDS = ("min", "max", "max_drop", "min_recovery", "tolerance")
logger = logging.getLogger(__name__)


def read_rules(config: EvaluatorConfig, selection: Selection) -> dict[str, tuple[Rule, ...]]:
    """By task or group. Rules for what this run did not select are checked, and left out."""
    selected = _by_name(selection)
    catalog = None if selected.keys() >= config.expect.keys() else _catalog(config, selection)
    rules = {}
    for name, metrics in config.expect.items():
        key = f"expect.{name}"
        owner = selected.get(name) or _unselected(name, catalog, selected, key)
        own = tuple(
            rule
            for score, bounds in _mapping(metrics, key, "metrics, as in `acc: {min: 0.5}`").items()
            for rule in _rules(owner, str(score), bounds, f"{key}.{score}", config)
        )
        if name in selected:
            rules[name] = own
        elif isinstance(owner, Group) and selected.keys() & owner.tasks:
            logger.warning("%s is not applied: select the group %s, not just its tasks", key, name)
    return rules


def _by_name(selection: Selection) -> dict[str, TaskSpec | Group]:
    owners: list[TaskSpec | Group] = [*selection.tasks, *selection.groups]
    return {owner.name: owner for owner in owners}


def _catalog(config: EvaluatorConfig, selection: Selection) -> Catalog:
    """Tasks that were named by their path have neighbours which no include_path covers."""
    homes = [owner.path.parent for owner in _by_name(selection).values()]
    suites = [next((p for p in h.parents if p.name == "task_suites"), h) for h in homes]
    return Catalog([*dict.fromkeys(suites), *config.include_path])


def _unselected(
    name: str, catalog: Catalog | None, selected: Mapping[str, object], key: str
) -> TaskSpec | Group:
    assert catalog
    outermost = str(name).partition("::")[0]  # A group's inline members are named group::task.
    kinds = {entry.name: entry.kind for entry in catalog.entries("*", outermost)}
    if kinds.get(name) == "tag":
        raise ConfigError("is a tag, which has no score; name a task or a group", key=key)
    owners = _by_name(catalog.select([outermost])) if outermost in kinds else {}
    if name not in owners:
        raise ConfigError(f"no task or group{suggest(name, [*selected, *kinds])}", key=key)
    return owners[name]


def _rules(
    owner: TaskSpec | Group, score: str, bounds: Any, key: str, config: EvaluatorConfig
) -> Iterator[Rule]:
    metric, _, named = map(str.strip, score.partition(","))
    filters = _filters(owner, metric, key)
    if named and named not in filters:
        raise ConfigError(f"no filter {named!r}; the filters are {', '.join(filters)}", key=key)
    limits = _mapping(bounds, key, "bounds, as in `{min: 0.5}`")
    for bound, limit in limits.items():
        _check_bound(bound, limit, f"{key}.{bound}", config)
        yield from (Rule(metric, name, bound, limit) for name in filters if named in ("", name))
    if limits.get("min", -math.inf) > limits.get("max", math.inf):
        raise ConfigError("min is above max, so no score can pass", key=key)


def _filters(owner: TaskSpec | Group, metric: str, key: str) -> tuple[str, ...]:
    """Those under which the task or group reports the metric."""
    if isinstance(owner, Group) and owner.is_partial:
        problem = f"{owner.name} averages a metric that some of its tasks lack; gate its members"
        raise ConfigError(problem, key=key)
    if isinstance(owner, Group):
        builtin = BUILTINS.metrics.get(metric)
        if builtin and not builtin.gated_by_default and owner.averages:  # Averaged unasked.
            return ("none",)
        known = tuple(average.metric for average in owner.averages)
        if metric in known:
            lists = (a.filter_list or () for a in owner.averages if a.metric == metric)
            return tuple(dict.fromkeys(name for names in lists for name in names))
    else:
        known = metric_names(owner)
        if any(extra.name == metric for extra in owner.extra_metrics):
            return filter_names(owner)[:1]
        if may_report(owner, metric):
            if metric not in known:  # A misspelt name would otherwise show only after the run.
                problem = f"{owner.name} does not list {metric!r}, so its own code must return it"
                logger.warning("%s: %s%s", key, problem, suggest(metric, known))
            return filter_names(owner)
    hint = f"; it has {', '.join(known) or 'none'}{suggest(metric, known)}"
    raise ConfigError(f"{owner.name} has no metric {metric!r}{hint}", key=key)


def _check_bound(bound: str, limit: Any, key: str, config: EvaluatorConfig) -> None:
    if bound not in _BOUNDS:
        hint = suggest(bound, _BOUNDS) or f"; the bounds are {', '.join(_BOUNDS)}"
        raise ConfigError(f"unknown bound{hint}", key=key)
    if isinstance(limit, bool) or not isinstance(limit, int | float) or not math.isfinite(limit):
        raise ConfigError(f"expected a number such as 0.3, got {limit!r}", key=key)
    if bound == "max_drop" and limit < 0:
        raise ConfigError(f"expected the size of the drop, 0 or more, got {limit}", key=key)
    if bound == "min_recovery" and not 0 < limit <= 1:
        raise ConfigError(f"expected a ratio above 0 and at most 1, got {limit}", key=key)
    if bound == "tolerance" and not 0 <= limit < 1:
        raise ConfigError(f"expected 0 or more and under 1, such as 0.05, got {limit}", key=key)
    if bound not in ("min", "max") and not config.baseline:
        raise ConfigError("needs baseline", key=key)


def _mapping(value: Any, key: str, expected: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping) or not value:
        raise ConfigError(f"expected {expected}, got {value!r}", key=key)
    return value
