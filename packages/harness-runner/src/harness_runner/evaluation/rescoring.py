"""Scores a saved run's replies again, by today's task files and with no model."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing

import attrs

from harness_config import (
    Affects,
    ConfigError,
    EvaluatorConfig,
    OutputError,
    settings_affecting,
)
from harness_config.entries import pattern_of
from harness_config.secrets import redact
from harness_runner.evaluation.recorder import Finished
from harness_runner.evaluation.run import Display, Run
from harness_runner.evaluation.saved_examples import with_current_examples
from harness_runner.evaluation.saved_replies import read_again
from harness_runner.plugins.extensions import Extensions
from harness_runner.results.outcome import TaskResult
from harness_runner.results.runs import RunResults
from harness_runner.storage.files import RunFiles
from harness_tasks import (
    Catalog,
    Registry,
    Selection,
    TaskSpec,
    check_can_score,
    scoring_hashes,
    seeded,
    split_variant,
)

# With dataset_root, all that is taken from the saved config. The rest could name code or trackers.
_OF_THE_REPLIES = settings_affecting(Affects.MODEL, Affects.PROMPTS, Affects.RESPONSES)
_OF_THE_SCORES = (
    *("filter_list", "metric_list", "process_results", "breakdown", "doc_to_target", "process_doc"),
    "cluster",
)
logger = logging.getLogger(__name__)


def rescore(saved: RunResults, config: EvaluatorConfig, display: Display) -> RunResults:
    """A new run, saved under `config.output_path` if there is one, and judged by its gates."""
    _check_output(saved, config)
    selection = _select(saved, config)
    config = attrs.evolve(
        config,
        **{key: getattr(saved.config, key) for key in _OF_THE_REPLIES},
        dataset_root=config.dataset_root or saved.config.dataset_root,
        predict_only=False,
        label=saved.config.label,
        step=saved.config.step,
        log_samples=bool(config.output_path),
    )
    extensions = Extensions()
    registry = extensions.registry
    with closing(Run(config, selection, extensions, display)) as run:
        current = [(spec, _current(saved, spec, config, registry)) for spec in selection.tasks]
        run.start(keep_samples=True)
        display.progress.expect(len(current))
        for result in [run.rescored(spec, task) for spec, task in current]:
            run.record(Finished(run.judged(result), saved.model))
        return run.finish()


def _check_output(saved: RunResults, config: EvaluatorConfig) -> None:
    if config.output_path and saved.files:
        folder = RunFiles.of(config.output_path, saved.model.name).folder
        if folder.resolve() == saved.files[0].parent.resolve():
            problem = "holds the run to rescore; name another folder, or none to only print"
            raise ConfigError(f"{config.output_path} {problem}", key="output_path")


def _select(saved: RunResults, config: EvaluatorConfig) -> Selection:
    kept = [name for name, task in saved.tasks.items() if task.samples]
    if not kept:
        problem = "has no samples beside it; save the run with log_samples or predict_only"
        raise OutputError(problem, file=saved.files[0] if saved.files else None)
    catalog = Catalog(config.include_path)
    selection = catalog.select(config.tasks or _names(saved, kept, catalog))
    specs = {spec.name: spec for spec in selection.tasks}
    if not config.tasks and (name := next((name for name in kept if name not in specs), "")):
        origin = f" (the run read {file!r})" if (file := saved.tasks[name].file) else ""
        problem = f"no task file defines {name!r}{origin}; name it with --tasks or --include_path"
        raise ConfigError(problem)
    if not specs.keys() & kept:
        raise ConfigError(f"the run has replies only for {', '.join(kept)}", key="tasks")
    for name in {**specs, **({} if config.tasks else saved.tasks)}:
        if name not in kept:
            logger.warning("%s is left out: the run has no replies for it", name)
    found = {group.name for group in selection.groups}
    for name in (name for name in saved.groups if name not in found and not config.tasks):
        logger.warning("the group %s is left out: name its file with --include_path", name)
    tasks = [specs[name] for name in kept if name in specs]
    if any(not isinstance(entry, str) and "repeats" in entry for entry in saved.config.tasks):
        draws = {spec.name: len(saved.tasks[spec.name].samples[0].responses[0]) for spec in tasks}
        tasks = [attrs.evolve(spec, repeats=draws[spec.name]) for spec in tasks]
    return Selection(tuple(tasks), selection.groups)


def _names(saved: RunResults, kept: Sequence[str], catalog: Catalog) -> list[str]:
    """Catalog names only. As a pattern, a name in a results file could point at any task file."""
    # A predict_only run scored no group, so only its `tasks` setting tells of them.
    named = [*map(pattern_of, saved.config.tasks)] if saved.config.predict_only else [*saved.groups]
    entries = catalog.entries(*(split_variant(name)[0] for name in (*named, *kept)))
    kinds = {entry.name: entry.kind for entry in entries if os.sep not in entry.name}
    kinds |= {n: kinds[base] for n in (*named, *kept) if (base := split_variant(n)[0]) in kinds}
    members = {
        name for group in saved.groups.values() if group.name in kinds for name in group.members
    }
    groups = [name for name in named if kinds.get(name) == "group" and name not in members]
    covered = {spec.name for spec in catalog.select(groups).tasks}  # With the group's overrides.
    return [*groups, *(name for name in kept if name in kinds and name not in covered)]


def _current(
    run: RunResults, spec: TaskSpec, config: EvaluatorConfig, registry: Registry
) -> TaskResult:
    task = run.tasks[spec.name]
    check_can_score(spec, config, registry)
    if task.file and task.file != str(spec.path):
        logger.warning("%s is scored by %s; the run read %r", spec.name, spec.path, task.file)
    now, then = redact(spec.to_dict()), task.task_config
    with seeded(config.seed):
        task = with_current_examples(task, spec, config)
    task = attrs.evolve(
        task,
        status="complete",
        reason=None,
        verdict=None,
        file=str(spec.path),
        version=spec.version,
        scoring_hashes=scoring_hashes(spec, registry),
        task_config={**then, **{key: now.get(key) for key in _OF_THE_SCORES}},
    )
    return read_again(task, spec, config, run.config) if spec.kind.generates else task
