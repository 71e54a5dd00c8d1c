"""A run under torchrun or `accelerate launch`: rank 0 makes it, and the others answer requests."""

import json
from collections.abc import Callable, Sequence
from functools import partial

import attrs

from harness_config import Affects, EvaluatorConfig, HarnessError, settings_affecting
from harness_models import BackendFactory
from harness_models.ranks.backend import END, Leading, follow
from harness_models.ranks.group import RankGroup
from harness_runner.api.errors import FailedOnRankZeroError, IncompleteRunError
from harness_runner.evaluation.sweeps import runs_by_label
from harness_runner.results.runs import RunResults, Runs, as_returned
from harness_runner.storage.objects import to_builtin
from harness_runner.storage.responses import digest_of
from harness_runner.storage.results_file import from_mapping, to_mapping

_WHAT_IS_ASKED = (Affects.MODEL, Affects.TASKS, Affects.DATA, Affects.PROMPTS, Affects.RESPONSES)


def on_all_ranks(
    config: EvaluatorConfig, build: BackendFactory, run_all: Callable[[BackendFactory], Runs]
) -> Runs:
    """Without a launcher, this process runs all by itself."""
    group = RankGroup.join(_name_of_call(config)) if _can_be_shared(config) else None
    if group is None:
        return run_all(build)
    if group.rank > 0:
        problem, saved = follow(group, build, lambda label: _run_called(label, config))
        runs = Runs(attrs.evolve(from_mapping(json.loads(run)), is_copy=True) for run in saved)
        if problem:
            raise FailedOnRankZeroError(problem, as_returned(runs, config) if runs else runs)
        return runs
    try:
        runs = run_all(partial(Leading, group, build))
    except BaseException as error:
        left = error.results if isinstance(error, IncompleteRunError) else ()
        cause = error if isinstance(error, HarnessError) else type(error).__name__
        _end(group, config.scrub(f"rank 0: {cause}"), left if isinstance(left, tuple) else [left])
        raise
    _end(group, "", runs)
    return runs


def _end(group: RankGroup, problem: str, runs: Sequence[RunResults]) -> None:
    group.post(END, (problem, [json.dumps(to_mapping(run), default=to_builtin) for run in runs]))


def _can_be_shared(config: EvaluatorConfig) -> bool:
    """A model in memory may be each rank's own, or sharded so that all must run it in step.

    One of lm-eval's `LM` objects says when it is a copy among several.
    """
    model = config.model_args.get("pretrained")
    is_in_memory = callable(model) or config.model == "python"
    return not is_in_memory or getattr(model, "world_size", 1) > 1


def _name_of_call(config: EvaluatorConfig) -> str:
    """Ranks that evaluate different things must not meet. Devices and outputs may differ."""
    public = config.to_public_dict()
    public["model_args"].pop("device", None)
    settings = [public[key] for key in ("sweep", *settings_affecting(*_WHAT_IS_ASKED))]
    return digest_of(settings).hexdigest()


def _run_called(label: str, config: EvaluatorConfig) -> EvaluatorConfig:
    return runs_by_label(config)[label] if config.sweep else config
