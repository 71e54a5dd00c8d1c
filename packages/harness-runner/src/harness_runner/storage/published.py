"""The note beside a results file that says which sinks have received it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness_config import OutputError
from harness_runner.storage.files import write_atomically

FORMAT_VERSION = 1


def sinks_with(results_file: Path) -> set[str]:
    try:
        return set(json.loads(_note(results_file).read_bytes())["sinks"])
    except (OSError, ValueError, LookupError, TypeError):
        return set()


def note_sinks(results_file: Path, names: Iterable[str]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, "sinks": sorted(names)})
    with suppress(OutputError):  # Without the note, a run is only published once more.
        write_atomically(_note(results_file), [text, "\n"])


def _note(results_file: Path) -> Path:
    return results_file.with_name(f".{results_file.stem}.published")
