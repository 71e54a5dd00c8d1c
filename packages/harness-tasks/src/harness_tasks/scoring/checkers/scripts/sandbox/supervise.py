"""Answers each line, a program with its limits, with why it failed in the sandbox."""

import ctypes
import errno
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from seccompy.notify import Listener, RespFlag

from . import system_calls, usage
from .launch import Job, Launcher, Unavailable

Failure = tuple[str | None, str]
"""Its cause, if that is one that a run counts, and a note."""

_INTERVAL = 0.05
_BUSIEST_MACHINE = 100
"""A program that has had the clock for this many times its limit has hidden its processor time."""


class Supervisor:
    """Watches one running program, whose process group has the number of its first process."""

    def __init__(self, job: Job, home: str, pid: int) -> None:
        self._job, self._home, self._pid = job, home, pid
        self._intervals = self._idle_intervals = 0

    def watch(self, channel: socket.socket, listener: Listener | None) -> Failure | None:
        """Returns when the program reports or ends, or with the limit that it has passed."""
        events = select.poll()
        events.register(sys.stdin, select.POLLHUP)
        events.register(channel, select.POLLIN)
        if listener:
            events.register(listener, select.POLLIN)
        due = time.monotonic() + _INTERVAL
        while True:
            ready = dict(events.poll(1000 * max(due - time.monotonic(), 0)))
            if sys.stdin.fileno() in ready:
                sys.exit()  # harness has gone, or was interrupted.
            if channel.fileno() in ready or self._has_ended():
                return self._overstep()
            if listener and ready.get(listener.fileno(), 0) & select.POLLIN:
                self._answer(listener)
            if time.monotonic() >= due:
                if failure := self._overstep():
                    return failure
                due = time.monotonic() + _INTERVAL

    def _has_ended(self) -> bool:
        return os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def _answer(self, listener: Listener) -> None:
        """Lets the program fork up to its limit, and signal its own processes."""
        with suppress(OSError):  # The caller may have been killed.
            request = listener.recv()
            if request.nr in system_calls.numbers(system_calls.FORKS):
                error = errno.EAGAIN * (len(usage.members(self._pid)) >= usage.MAX_PROCESSES)
            else:
                target = ctypes.c_int(request.args[0]).value
                is_own = target in (0, -self._pid) or usage.is_member(target, self._pid)
                error = 0 if is_own else errno.EPERM
            flags = RespFlag.NONE if error else RespFlag.CONTINUE
            listener.respond(request.id, error=error, flags=flags)

    def _overstep(self) -> Failure | None:
        """Time counts while the program runs or sleeps, and not while it waits for a processor."""
        used, job = usage.measure(self._pid, self._home), self._job
        self._intervals += 1
        self._idle_intervals += used.is_waiting
        seconds = used.seconds + self._idle_intervals * _INTERVAL
        if max(seconds, self._intervals * _INTERVAL / _BUSIEST_MACHINE) > job.timeout:
            return "timed_out", f"timed out after {job.timeout:g} s"
        if used.memory > job.memory_mib * usage.MIB:
            return "denied", f"used over {job.memory_mib} MiB of memory"
        if used.names > usage.MAX_FILES or sum(used.files.values()) > usage.MAX_DISK_BYTES:
            mib = usage.MAX_DISK_BYTES // usage.MIB
            return "denied", f"wrote over {mib} MiB or {usage.MAX_FILES} files"
        if used.processes > usage.MAX_PROCESSES or used.threads > usage.MAX_THREADS:
            return (
                "denied",
                f"had over {usage.MAX_PROCESSES} processes or {usage.MAX_THREADS} threads",
            )
        return None


def run(job: Job, launcher: Launcher) -> Failure | None:
    proof = os.urandom(16).hex()
    with ExitStack() as cleanup:
        home = os.path.realpath(tempfile.mkdtemp(prefix="harness-program-"))
        cleanup.callback(_remove, home)
        Path(home, "program.py").write_text(job.program, "utf-8", errors="replace")
        pid, channel, listener = launcher.start(job, home, proof)
        cleanup.enter_context(channel)
        if listener:
            cleanup.enter_context(listener)
        try:
            overstep = Supervisor(job, home, pid).watch(channel, listener)
        finally:
            exit_code = _end(pid)
        report = ""
        with suppress(ConnectionError):
            report = channel.recv(4096).decode(errors="replace")
    if overstep or report == proof:
        return overstep
    cause, _, note = report.partition("\n")
    if cause == "memory":
        return "denied", f"{note}\nits memory limit is {job.memory_mib} MiB"
    if cause in ("denied", "untested", "syntax"):
        return cause, note
    return None, note or f"exited with {exit_code} before the end"


def _end(group: int) -> int:
    """Kills all the program's processes, and gives the first one's exit code."""
    os.killpg(group, signal.SIGKILL)
    status = os.waitpid(group, 0)[1]
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return os.waitstatus_to_exitcode(status)


def _remove(home: str) -> None:
    try:
        Path(home, "program.py").unlink()
        Path(home).rmdir()
    except OSError:  # shutil.rmtree fails on deep folders.
        subprocess.run(["rm", "-rf", home])


def _hang_up(*_: object) -> None:
    """Ends the input, as when harness has gone. An exception might cut a clean-up short."""
    reading, writing = os.pipe()
    os.close(writing)
    os.dup2(reading, sys.stdin.fileno())


def main() -> None:
    os.setsid()  # To outlive a signal to harness's process group, and clean up after it.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(ending, _hang_up)
    launcher = None
    for line in sys.stdin:
        try:
            launcher = launcher or Launcher()
            answer: object = {"failure": run(Job(**json.loads(line)), launcher)}
        except (Unavailable, OSError) as error:
            answer = {"fault": str(error)}
        with suppress(BrokenPipeError):
            os.write(1, f"{json.dumps(answer)}\n".encode())


if __name__ == "__main__":
    main()
