"""Starts one program's interpreter, confined, in a process group of its own."""

import ctypes
import errno
import marshal
import os
import resource
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import NoReturn

import landlockpy
import seccompy
from seccompy.notify import Listener

from . import files, system_calls
from .usage import MAX_FILE_BYTES, MIB

# The sandbox's own modules go in compiled, since compiling them costs more than most programs do.
_START = """
import marshal, sys
for name, code in marshal.loads(bytes.fromhex(sys.argv.pop(1))):
    module = sys.modules[name] = type(sys)(name)
    exec(code, vars(module))
module.main()
"""
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_READY = b"\0"
_NO_LANDLOCK = {
    errno.ENOSYS: "this kernel or container runtime has no Landlock, which came with Linux 5.13",
    errno.EOPNOTSUPP: "Landlock is switched off; add `landlock` to the kernel's `lsm=` at boot",
    errno.EPERM: "a seccomp profile denies Landlock's calls; allow them, as Docker's default does",
}


class Unavailable(Exception):
    """The sandbox cannot start on this machine."""


@dataclass(frozen=True)
class Job:
    program: str
    reply_lines: tuple[int, int] | None
    timeout: float
    memory_mib: int


class Launcher:
    """Its process adopts every orphan of a program, so that none goes uncounted."""

    def __init__(self) -> None:
        try:
            with landlockpy.Ruleset() as trial:
                version = trial.abi_version
        except OSError as error:
            raise Unavailable(_NO_LANDLOCK.get(error.errno or 0, f"Landlock: {error}")) from None
        with _step("setting up seccomp"):
            if not seccompy.action_supported(seccompy.Action.USER_NOTIF):
                raise OSError("this kernel or container runtime lacks its filters")
        self._allowed = system_calls.allowed_calls(version)
        self._asking = system_calls.supervised_calls(can_ask=True)
        self._denying = system_calls.supervised_calls(can_ask=False)
        _ = self._allowed.program, self._asking.program  # Compiled once, not in every fork.
        self._modules = marshal.dumps([_compiled("checks"), _compiled("inside")]).hex()
        self._prctl = ctypes.CDLL(None).prctl
        self._prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def start(self, job: Job, home: str, proof: str) -> tuple[int, socket.socket, Listener | None]:
        """The process, the channel on which it will report, and its requests to fork or signal."""
        ours, theirs = socket.socketpair()
        if (pid := os.fork()) == 0:
            try:
                self._become_program(job, home, theirs)
            except BaseException as error:
                theirs.sendall(str(error).encode())
            finally:
                os._exit(1)
        theirs.close()
        said, descriptors = b"", list[int]()
        while said.count(_READY) < 2:  # Once when it is filtered, and once when Python runs.
            more, received, _, _ = socket.recv_fds(ours, 4096, 1)
            if not more:
                problem = said.replace(_READY, b"").decode(errors="replace").strip()
                raise Unavailable(problem[-300:] or "the sandbox's Python was killed as it started")
            said, descriptors = said + more, descriptors + received
        ours.sendall(proof.encode())
        return pid, ours, Listener(descriptors[0]) if descriptors else None

    def _become_program(self, job: Job, home: str, channel: socket.socket) -> NoReturn:
        os.setpgid(0, 0)
        self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        os.chdir(home)
        os.umask(0o077)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for source, stream in ((nowhere, 0), (nowhere, 1), (channel.fileno(), 2)):
            os.dup2(source, stream)
        with _step("setting up Landlock"):
            files.confine_to(home)
        with _step("setting up seccomp"):
            listener = self._ask_before_forks_and_signals()
        socket.send_fds(channel, [_READY], [listener.fileno()] if listener else [])
        _limit(job)
        self._allowed.load()
        # With one hash seed, the order of a set is the same on every run.
        variables = {"HOME": home, "TMPDIR": home, "PYTHONHASHSEED": "0"}
        variables |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        lines = " ".join(map(str, job.reply_lines or ()))
        command = [files.PYTHON, "-S", "-B", "-c", _START, self._modules, lines, *files.PACKAGES]
        with _step(f"starting {files.PYTHON}"):
            os.execve(files.PYTHON, command, variables)

    def _ask_before_forks_and_signals(self) -> Listener | None:
        try:
            return self._asking.load()
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            return self._denying.load()  # There can be one supervisor, and LXD has its own.


def _compiled(module: str) -> tuple[str, CodeType]:
    source = Path(__file__).with_name(f"{module}.py").read_text("utf-8")
    return f"{__package__}.{module}", compile(source, module, "exec")


@contextmanager
def _step(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"{name} failed: {error}") from None


def _limit(job: Job) -> None:
    """These hold for each process. The supervisor counts them all together."""
    for kind, limit in {
        resource.RLIMIT_CPU: int(job.timeout) + 2,
        resource.RLIMIT_DATA: job.memory_mib * MIB,
        resource.RLIMIT_FSIZE: MAX_FILE_BYTES,
        resource.RLIMIT_NOFILE: 64,
        resource.RLIMIT_CORE: 0,
    }.items():
        if (ceiling := resource.getrlimit(kind)[1]) != resource.RLIM_INFINITY:
            limit = min(limit, ceiling)
        resource.setrlimit(kind, (limit, limit))
