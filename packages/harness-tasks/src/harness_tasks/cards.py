"""Reads a dataset folder in the Hub's usual layout: Parquet files listed in README.md."""

import functools
import re
from pathlib import Path
from typing import Any

from harness_config import MissingDataError, TaskError, suggest
from harness_tasks import yaml_file
from harness_tasks.spec import TaskSpec
from harness_tasks.splits import ParquetSplit

_FRONT_MATTER = re.compile(rb"\s*---\r?\n(.*?)\n---", re.DOTALL)


def has_card(folder: Path) -> bool:
    """Whether its README.md describes it as a dataset on the Hub, and is not just notes."""
    card = folder / "README.md"
    return card.is_file() and bool(_FRONT_MATTER.match(card.read_bytes()))


def parquet_splits(spec: TaskSpec, folder: Path) -> dict[str, ParquetSplit] | None:
    """The splits of the task's dataset_name, or None if the layout is another."""
    card = folder / "README.md"
    configs = _configs(card, card.stat().st_mtime_ns) if card.is_file() else {}
    if not configs:
        return None
    config = configs[_config_name(spec, folder, configs)]
    listed = config.get("data_files")
    if config.keys() - {"config_name", "data_files", "default"} or not isinstance(listed, list):
        return None
    splits = {}
    for entry in listed:
        if not isinstance(entry, dict) or not {"split", "path"} <= entry.keys():
            return None
        patterns = entry["path"] if isinstance(entry["path"], list) else [entry["path"]]
        files = [file for pattern in patterns for file in _files(folder, str(pattern))]
        if any(file.suffix != ".parquet" for file in files):
            return None
        if files:  # A partial download has only some of the splits.
            splits[str(entry["split"])] = ParquetSplit(tuple(files))
    return splits


def _files(folder: Path, pattern: str) -> list[Path]:
    if (folder / pattern).is_file():
        return [folder / pattern]
    return sorted(file for file in folder.glob(pattern.lstrip("/") or "*") if file.is_file())


def _config_name(spec: TaskSpec, folder: Path, configs: dict[str, Any]) -> str:
    defaults = [name for name, c in configs.items() if c.get("default") or name == "default"]
    name = spec.dataset_name or next(iter(configs if len(configs) == 1 else defaults), None)
    listed = f"; it has {', '.join(list(configs)[:20])}"
    if name is None:
        raise spec.error(f"{folder} needs a dataset_name{listed}", "dataset_path")
    if name not in configs:
        problem = f"{folder} has no config {name!r}{suggest(name, configs) or listed}"
        raise spec.error(problem, "dataset_name", kind=MissingDataError)
    return name


@functools.lru_cache(64)
def _configs(card: Path, _modified: int) -> dict[str, Any]:
    front = _FRONT_MATTER.match(card.read_bytes())
    try:
        listed = yaml_file.parse(front[1], card)[0]["configs"] if front else []
        return {str(config["config_name"]): config for config in listed}
    except (TaskError, TypeError, KeyError):
        return {}
