"""Each score of a series against the step, as coordinates for the template."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from harness_runner.display.series import curves, labels_of
from harness_runner.results.intervals import interval_of
from harness_runner.results.runs import RunResults, Runs
from harness_runner.results.words import label, with_error

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 342, 8, 150
_MOST_TICKS = 6


class Point(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    title: str


class Curve(NamedTuple):
    title: str
    points: Sequence[Point]
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]


def curves_of(given: Sequence[RunResults]) -> list[Curve]:
    """Each training has curves of its own."""
    runs = Runs.in_order(given)
    trainings = runs.trainings()
    if not 1 < len(trainings) < len(runs):
        return _curves(runs, "")
    return [curve for name, own in trainings.items() for curve in _curves(own, f"{name}: ")]


def _curves(runs: Runs, opening: str) -> list[Curve]:
    """Runs without distinct steps stand at even distances, in natural order."""
    has_steps = len({run.step for run in runs} - {None}) == len(runs) > 1
    if len(runs) < 3 and not has_steps:
        return []
    runs = Runs(sorted(runs, key=lambda run: run.step or 0)) if has_steps else runs
    labels = labels_of(runs)
    steps = [run.step or 0 for run in runs] if has_steps else [*range(len(runs))]
    xs = [_scaled(step, steps[0], steps[-1], _LEFT + 8, _RIGHT - 8) for step in steps]
    x_ticks: list[tuple[float, str]] = []
    for x, step, name in zip(xs, steps, labels, strict=True):
        if not x_ticks or x - x_ticks[-1][0] >= (_RIGHT - _LEFT) / _MOST_TICKS:
            x_ticks.append((x, f"{step:,}" if has_steps else name[-10:]))
    found = []
    for (name, *key), scores in curves(runs).items():
        rows = [
            (
                x,
                score.value,
                *(interval_of(score) or (score.value, score.value)),
                f"{run}: {with_error(score)}",
            )
            for x, run, score in zip(xs, labels, scores, strict=True)
            if score and score.value is not None and math.isfinite(score.value)
        ]
        if not rows:
            continue
        low, high = min(row[2] for row in rows), max(row[3] for row in rows)
        points = [
            Point(x, _y(value, low, high), _y(under, low, high), _y(over, low, high), title)
            for x, value, under, over, title in rows
        ]
        y_ticks = [(_y(v, low, high), f"{v:.3g}") for v in (low, (low + high) / 2, high)]
        found.append(
            Curve(
                f"{opening}{name} {label(*key)}, by {'step' if has_steps else 'run'}",
                points,
                x_ticks,
                y_ticks,
            )
        )
    return found


def _y(value: float, low: float, high: float) -> float:
    return _scaled(value, low, high, _BOTTOM, _TOP)


def _scaled(value: float, low: float, high: float, start: float, end: float) -> float:
    return round(start + (end - start) * ((value - low) / (high - low) if high > low else 0.5), 1)
