"""Finds where two programs' result mappings differ."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from benchmarks.parity.cases import Case

Results = Mapping[str, Any]

MODEL_TOLERANCE = 1e-3
ROUNDING = 1e-9
OUR_OWN_METRICS = ("answer_match", "math_verify", "target_bpb")
OUR_OWN_FILTER = "final-answer"


@attrs.frozen
class Difference:
    case: Case
    task: str
    what: str
    """prompt, target, response, filtered, "sample METRIC", a key of `results`, or a section."""
    theirs: Any
    ours: Any
    sample: Results | None = None
    """lm-eval's record of the document, if the difference lies in one."""
    clusters: Sequence[Sequence[float]] = ()
    """For a standard error, lm-eval's values of the documents, by our clusters."""

    @property
    def doc_id(self) -> int | None:
        return self.sample["doc_id"] if self.sample else None

    @property
    def is_score(self) -> bool:
        return "," in self.what

    def __str__(self) -> str:
        theirs, ours = repr(self.theirs), repr(self.ours)
        agreed = next((i for i, c in enumerate(theirs) if ours[i : i + 1] != c), len(theirs))
        shown = slice(max(0, agreed - 50), agreed + 90)
        place = self.task if self.doc_id is None else f"{self.task}, document {self.doc_id}"
        return f"{place}: {self.what}\n    lm-eval {theirs[shown]}\n    harness {ours[shown]}"


@attrs.define
class Comparison:
    """Gathers one case's differences, and counts what was compared."""

    case: Case
    differences: list[Difference] = attrs.Factory(list)
    tasks: int = 0
    requests: int = 0
    scores: int = 0
    largest_gap: float = 0.0
    """Between two log-likelihoods of one request."""

    def compare(self, theirs: Results, ours: Results) -> None:
        for section in ("results", "samples"):
            self._check("all tasks", section, sorted(theirs[section]), sorted(ours[section]))
        for name in sorted(theirs["samples"].keys() & ours["samples"].keys()):
            self.tasks += 1
            self._samples(name, theirs["samples"][name], ours["samples"][name])
            self._check(name, "version", str(theirs["versions"][name]), str(ours["versions"][name]))
            for section in ("n-shot", "n-samples"):
                self._check(name, section, theirs[section][name], ours[section][name])
        for name in sorted(theirs["results"].keys() & ours["results"].keys()):
            self._scores(name, theirs, ours)
        for name, members in theirs["group_subtasks"].items():
            mine = ours["group_subtasks"].get(name, ())
            self._check(name, "group_subtasks", sorted(members), sorted(mine))

    def _samples(self, task: str, theirs: list[Results], ours: list[Results]) -> None:
        their, our = ({(s["filter"], s["doc_id"]): s for s in side} for side in (theirs, ours))
        our = {key: sample for key, sample in our.items() if key[0] != OUR_OWN_FILTER}
        self._check(task, "documents", sorted(their), sorted(our))
        self.requests += sum({s["doc_id"]: len(s["arguments"]) for s in theirs}.values())
        for key in sorted(their.keys() & our.keys()):
            for what, expected, got in _parts(their[key], our[key]):
                self._check(task, what, expected, got, their[key])
            pairs = zip(_floats(their[key]["resps"]), _floats(our[key]["resps"]), strict=False)
            self.largest_gap = max([self.largest_gap, *(abs(a - b) for a, b in pairs)])

    def _scores(self, name: str, their_run: Results, our_run: Results) -> None:
        theirs, ours = their_run["results"][name], our_run["results"][name]
        samples = [run["samples"].get(name, []) for run in (their_run, our_run)]
        self._check(name, "alias", theirs["alias"], ours["alias"])
        for key in sorted({*theirs, *ours}):
            is_ours = key.startswith(OUR_OWN_METRICS) or key.endswith(f",{OUR_OWN_FILTER}")
            if "," in key and not is_ours:
                self.scores += 1
                values = theirs.get(key, "absent"), ours.get(key, "absent")
                self._check(name, key, *values, clusters=_clusters(key, *samples))

    def _check(
        self,
        task: str,
        what: str,
        theirs: Any,
        ours: Any,
        sample: Results | None = None,
        clusters: Sequence[Sequence[float]] = (),
    ) -> None:
        gap = MODEL_TOLERANCE if self.case.real_model else ROUNDING
        # In a task's perplexity, a gap between log-likelihoods becomes a ratio.
        if not _same(theirs, ours, gap, 0 if sample else gap):
            self.differences.append(
                Difference(self.case, task, what, theirs, ours, sample, clusters)
            )


def _clusters(key: str, theirs: list[Results], ours: list[Results]) -> list[list[float]]:
    metric, is_error, pipeline = key.partition("_stderr,")
    labels = {s["doc_id"]: s["harness"]["cluster"] for s in ours if "cluster" in s["harness"]}
    values = defaultdict(list)
    for sample in theirs if is_error and labels else ():
        if sample["filter"] == pipeline and metric in sample:
            values[labels.get(sample["doc_id"])].append(float(sample[metric]))
    return [*values.values()]


def _parts(theirs: Results, ours: Results) -> Iterator[tuple[str, Any, Any]]:
    def texts(sample: Results) -> list[list[str]]:
        return [[part for part in query if isinstance(part, str)] for query in sample["arguments"]]

    yield "prompt", texts(theirs), texts(ours)
    yield "target", str(theirs["target"]), str(ours["target"])
    yield "response", theirs["resps"], ours["resps"]
    yield "filtered", theirs["filtered_resps"], ours["filtered_resps"]
    for metric in theirs["metrics"]:
        yield f"sample {metric}", theirs[metric], ours.get(metric, "absent")


def _same(theirs: Any, ours: Any, absolute: float, relative: float) -> bool:
    if isinstance(theirs, list | tuple) and isinstance(ours, list | tuple):
        pairs = zip(theirs, ours, strict=False)
        return len(theirs) == len(ours) and all(_same(a, b, absolute, relative) for a, b in pairs)
    if isinstance(theirs, float) and isinstance(ours, float):
        return math.isclose(theirs, ours, abs_tol=absolute, rel_tol=relative)
    return bool(theirs == ours)


def _floats(value: Any) -> list[float]:
    if isinstance(value, list | tuple):
        return [number for item in value for number in _floats(item)]
    return [value] if isinstance(value, float) else []
