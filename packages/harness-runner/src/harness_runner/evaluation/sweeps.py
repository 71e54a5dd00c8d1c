"""A sweep as the configs of its runs."""

import glob
import json
import os
import re
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from harness_config import ConfigError, EvaluatorConfig, printable
from harness_config.secrets import is_secret, public_label, redact
from harness_runner.results.steps import step_in, training_of, with_plain_steps
from harness_runner.storage.files import RunFiles, folder_name
from harness_tasks import natural_order

_WILDCARD = re.compile(r"[*?[]")


def runs_of(config: EvaluatorConfig) -> list[EvaluatorConfig]:
    """Without a sweep, the config alone."""
    if config.sweep is None:
        return [config]
    entries = [*_entries(config.sweep)] if isinstance(config.sweep, Mapping) else config.sweep
    folders = Counter(folder_name(entry["label"]).casefold() for entry in entries)
    if twice := [
        entry["label"] for entry in entries if folders[folder_name(entry["label"]).casefold()] > 1
    ]:
        raise ConfigError(f"two runs would both be called {twice[0]!r}", key="sweep")
    if config.output_path and config.output_path.suffix == ".json":
        raise ConfigError("a sweep needs a folder", key="output_path")
    base = attrs.evolve(config, sweep=None, report=None)
    place = str(config.output_path.resolve()) if config.output_path else uuid.uuid4().hex
    return [_tracked(_run_of(base, entry), place) for entry in entries]


def runs_by_label(config: EvaluatorConfig) -> dict[str, EvaluatorConfig]:
    """Without a sweep there is one run, and its label is empty."""
    return {(one.label or "") if config.sweep else "": one for one in runs_of(config)}


def job_name(task: str, label: str | None) -> str:
    return f"{task}[{printable(label)}]" if label else task


def _run_of(base: EvaluatorConfig, entry: Mapping[str, Any]) -> EvaluatorConfig:
    if entry.get("model", base.model) != base.model:  # The shared arguments are another backend's.
        base = attrs.evolve(base, model=entry["model"], model_args={})
    settings = {"step": step_in(entry["label"]), **entry}
    if base.output_path:
        files = RunFiles.of(base.output_path, entry["label"])
        settings["output_path"] = files.folder / "results.json"
        # Kept responses are how a later sweep knows what is new, even if a checkpoint is replaced.
        settings["use_cache"] = base.use_cache or files.store("responses.sqlite")
    return base.updated(settings)


def _entries(sweep: Mapping[str, tuple[Any, ...]]) -> Iterator[dict[str, Any]]:
    ((key, given),) = sweep.items()
    section, _, name = key.rpartition(".")
    if section not in ("", "model_args", "metadata"):
        raise ConfigError(f"expected a model argument or metadata.NAME, got {key}", key="sweep")
    for value, label in zip(given, _labels(name, given), strict=True):
        is_pattern = section != "metadata" and _is_pattern(value) and not is_secret(name, value)
        for one, its_label in _matches(str(value)) if is_pattern else [(value, label)]:
            yield {"label": its_label, section or "model_args": {name: one}}


def _labels(name: str, values: Sequence[Any]) -> list[str]:
    """Each value's last part, or else all of it, without secrets. Failing that, a number too."""
    public = [public_label(_as_text(redact({name: value}).get(name, name))) for value in values]
    short = [Path(text).name or text for text in public]
    uses, twins = Counter(short), Counter(public)
    labels = []
    for number, (value, whole, last) in enumerate(zip(values, public, short, strict=True), 1):
        if twins[whole] > 1 and whole != _as_text(value):
            labels.append(f"{whole}-{number}")
        else:
            labels.append(last if uses[last] == 1 else whole)
    return labels


def _as_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)
    return str(value)


def _is_pattern(value: Any) -> bool:
    text = "" if isinstance(value, Mapping) else str(value)
    return bool(_WILDCARD.search(text)) and "://" not in text and not os.path.exists(text)


def _matches(pattern: str) -> list[tuple[str, str]]:
    """Each path with its part from the first wildcard on, which later matches do not change."""
    parts = Path(os.path.expanduser(pattern)).parts
    fixed = next(place for place, part in enumerate(parts) if _WILDCARD.search(part))
    found = glob.glob(str(Path(*parts)))
    folders = [path for path in found if os.path.isdir(path)]  # Not step100.log beside step100/.
    if not found:
        raise ConfigError(f"nothing matches {pattern}", key="sweep")
    ordered = sorted(
        folders or found, key=lambda path: (natural_order(with_plain_steps(path)), path)
    )
    return [(path, "/".join(Path(path).parts[fixed:])) for path in ordered]


def _tracked(config: EvaluatorConfig, place: str) -> EvaluatorConfig:
    """A tracker gets one run for each training in this place, also when a sweep is run again."""
    training = "" if config.step is None else training_of(config)
    name = uuid.uuid5(uuid.NAMESPACE_URL, f"{place}{training}").hex[:12]
    joining = {"wandb_args": {"id": name}, "trackio_args": {"name": f"sweep-{name}"}}
    given = {key: getattr(config, key) for key in joining}
    joined = {key: {**joining[key], "resume": "allow", **own} for key, own in given.items() if own}
    return config.updated(joined) if joined else config
