"""The digest of a model's file. A note in the user's cache folder saves reading it again."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path

import xxhash

from harness_config.environment import cache_folder

_FORMAT_VERSION = 2
_CLOCK_TICK_NS = 2 * 10**7


def content_digest(file: Path) -> str:
    stat, now = file.stat(), time.time_ns()
    # Unlike the time of writing, the time of change cannot be set back.
    times = [stat.st_mtime_ns, stat.st_ctime_ns]
    stamp = [stat.st_size, *times, stat.st_ino, _sampled(file, stat.st_size)]
    note = note_on(file, _FORMAT_VERSION)
    with suppress(OSError, ValueError, TypeError):  # Without a whole note, the file is read again.
        noted_stamp, digest = json.loads(note.read_bytes())
        if noted_stamp == stamp:
            return str(digest)
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, xxhash.xxh3_128).hexdigest()
    if now - stat.st_ctime_ns > _CLOCK_TICK_NS:  # Or a change could keep the stamp.
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps([stamp, digest]), "utf-8")
    return str(digest)


def note_on(file: Path, format_version: int) -> Path:
    name = hashlib.sha256(os.fsencode(file.absolute())).hexdigest()
    return cache_folder("weights") / f"{name}.v{format_version}.json"


def _sampled(file: Path, size: int) -> str:
    """A digest of a few pages, for Windows and for mounts that keep no time of change."""
    digest = xxhash.xxh3_128()
    with file.open("rb", buffering=0) as content:
        for quarter in (1, 2, 3):
            content.seek(size * quarter // 4)
            digest.update(content.read(4096))
    return digest.hexdigest()
