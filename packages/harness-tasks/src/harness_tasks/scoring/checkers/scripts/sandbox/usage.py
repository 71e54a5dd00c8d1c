"""What a program's processes and files use, read from /proc and from its folder."""

import errno
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

MIB = 2**20
MAX_PROCESSES, MAX_THREADS = 16, 256
MAX_FILES, MAX_FILE_BYTES, MAX_DISK_BYTES = 1000, 16 * MIB, 64 * MIB

_OWN_MEMORY = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss): +(\d+) kB", re.M)
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


@dataclass
class Usage:
    processes: int = 0
    threads: int = 0
    seconds: float = 0
    """Of processor time."""
    is_waiting: bool = True
    """No thread runs, or waits for a processor or a disk."""
    memory: int = 0
    """In bytes. A page that several processes share counts once."""
    files: dict[int, int] = field(default_factory=dict)
    """Sizes by inode, also of deleted files that are still open or mapped."""
    names: int = 0
    """In the folder, counted only until they are too many."""


def is_member(pid: int, group: int) -> bool:
    try:
        return os.getpgid(pid) == group
    except OSError:
        return False


def members(group: int) -> list[int]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())  # noqa: PTH208
    return [pid for pid in pids if is_member(pid, group)]


def measure(group: int, home: str) -> Usage:
    usage = Usage()
    _add_folder(usage, home)
    for pid in members(group):
        with suppress(OSError):  # A process may end while it is measured.
            _add_process(usage, Path(f"/proc/{pid}"), home)
    return usage


def _add_folder(usage: Usage, home: str) -> None:
    folders = [home]
    while folders and usage.names <= MAX_FILES:
        try:
            for entry in os.scandir(folders.pop()):
                usage.names += 1
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    usage.files[entry.inode()] = entry.stat(follow_symlinks=False).st_size
        except OSError as error:  # A file may go while it is counted.
            if error.errno == errno.ENAMETOOLONG:  # What lies deeper cannot be counted.
                usage.names = MAX_FILES + 1


def _add_process(usage: Usage, process: Path, home: str) -> None:
    usage.processes += 1
    own_and_childrens_ticks = _status(process)[11:15]
    usage.seconds += sum(map(int, own_and_childrens_ticks)) / _TICKS_PER_SECOND
    states = {}
    for thread in (process / "task").iterdir():
        with suppress(OSError):
            states[thread] = _status(thread)[0]
    usage.threads += len(states)
    usage.is_waiting &= not {b"R", b"D"} & {*states.values()}
    # Threads share memory and files, but one that has ended shows neither.
    if living := [thread for thread, state in states.items() if state != b"Z"]:
        kib = _OWN_MEMORY.findall((living[0] / "smaps_rollup").read_bytes())
        usage.memory += 1024 * sum(map(int, kib))
        _add_deleted_files(usage, living[0], home)


def _add_deleted_files(usage: Usage, thread: Path, home: str) -> None:
    for descriptor in (thread / "fd").iterdir():
        with suppress(OSError):
            if (file := descriptor.stat()).st_nlink == 0:
                usage.files[file.st_ino] = file.st_size
    for line in (thread / "maps").read_bytes().splitlines():
        if line.endswith(b"(deleted)") and os.fsencode(home) in line:
            usage.files.setdefault(int(line.split()[4]), MAX_FILE_BYTES)  # Its size is not shown.


def _status(task: Path) -> list[bytes]:
    """The fields of proc_pid_stat(5), from the state on."""
    return (task / "stat").read_bytes().rpartition(b")")[2].split()
