"""The system calls that a program may make, as seccomp's filters. All others are denied.

Landlock guards what files hold. These filters guard the rest, alike on every kernel: the network,
other processes, files' modes and times, and memory or disk that the supervisor could not count.
"""

import errno
import fcntl
import mmap
import os
import resource
import socket
import termios
from collections.abc import Iterable
from contextlib import suppress

from seccompy import Action, ArgCmp, CmpOp, Filter, FilterFlag, syscall_nr

FORKS = ("clone", "fork", "vfork")
SIGNALS = ("kill", "tkill", "tgkill")

_HARMLESS = """
    read readv pread64 preadv write writev pwrite64 pwritev lseek sendfile copy_file_range
    close close_range dup dup2 dup3 pipe pipe2 eventfd2 flock fsync fdatasync ftruncate fadvise64
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents64 getcwd chdir fchdir rename renameat renameat2 link linkat symlink symlinkat
    unlink unlinkat rmdir
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait
    sendto recvfrom recvmsg shutdown getsockname getpeername getsockopt
    brk munmap mremap mprotect msync membarrier futex set_robust_list set_tid_address rseq
    arch_prctl execve exit exit_group wait4 waitid sched_yield sched_getaffinity getcpu
    fork vfork kill tkill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending
    rt_sigsuspend rt_sigtimedwait sigaltstack restart_syscall pause alarm getitimer setitimer
    time times gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep
    getpid getppid gettid getpgrp getpgid getsid getuid geteuid getgid getegid getgroups
    getresuid getresgid getrlimit getrusage getpriority getrandom sysinfo uname
"""
_CLONE_FILES, _CLONE_PARENT, _CLONE_THREAD, _CLONE_NAMESPACES = 0x400, 0x8000, 0x10000, 0x7E020000
_THREAD = _CLONE_THREAD | _CLONE_FILES
_SOCKET_TYPE = 0xF
_FILE_COMMANDS = (
    *(fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL),
    *(fcntl.F_SETFL, fcntl.F_GETLK, fcntl.F_SETLK, fcntl.F_SETLKW),
)


def numbers(names: Iterable[str]) -> list[int]:
    """The numbers of those calls that this architecture has."""
    found = []
    for name in names:
        with suppress(ValueError):
            found.append(syscall_nr(name))
    return found


def allowed_calls(landlock_version: int) -> Filter:
    calls = Filter(default=Action.ERRNO | errno.EPERM)

    def allow(names: str, *conditions: ArgCmp) -> None:
        for number in numbers(names.split()):
            calls.allow(number, args=conditions)

    allow(_HARMLESS)
    # Before its version 3, Landlock lets a file be emptied by whoever does not open it to write.
    if landlock_version >= 3:
        allow("truncate")
    for name, flags in (("open", 1), ("openat", 2)):
        allow(name, _bits(flags, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY))
        allow(name, _bits(flags, os.O_ACCMODE, os.O_WRONLY))
        allow(name, _bits(flags, os.O_ACCMODE, os.O_RDWR))
    # The supervisor must be able to list and delete every folder.
    allow("mkdir", _bits(1, 0o700, 0o700))
    allow("mkdirat", _bits(2, 0o700, 0o700))
    allow("umask", _bits(0, 0o700, 0))
    for command in _FILE_COMMANDS:
        allow("fcntl", _equals(1, command))
    for request in (termios.FIOCLEX, termios.FIONCLEX, termios.FIONBIO, termios.FIONREAD):
        allow("ioctl", _equals(1, request))
    calls.errno("ioctl", errno.ENOTTY)
    # asyncio needs a pair. One for datagrams could send to any address.
    allow("socketpair", _equals(0, socket.AF_UNIX), _bits(1, _SOCKET_TYPE, socket.SOCK_STREAM))
    # Shared anonymous memory can be held where no process shows it.
    allow("mmap", _bits(3, mmap.MAP_SHARED, 0))
    allow("mmap", _bits(3, mmap.MAP_ANONYMOUS, 0))
    allow("madvise", ArgCmp(2, CmpOp.LE, mmap.MADV_DODUMP))
    allow("prlimit64", _equals(0, 0), _equals(2, 0))  # It only reads its own limits.
    for limit in (resource.RLIMIT_STACK, resource.RLIMIT_AS):
        allow("prlimit64", _equals(0, 0), _equals(1, limit))
    allow("clone", _bits(0, _CLONE_NAMESPACES | _CLONE_PARENT | _CLONE_THREAD, 0))
    allow("clone", _bits(0, _CLONE_NAMESPACES | _THREAD, _THREAD))
    # A filter cannot read these calls' flags. The C library falls back to the older ones.
    for name in ("clone3", "openat2"):
        calls.errno(name, errno.ENOSYS)
    # These succeed and do nothing, so one process group always holds the whole program.
    for name in ("setsid", "setpgid"):
        calls.errno(name, 0)
    return calls


def supervised_calls(*, can_ask: bool) -> Filter:
    """A new process or a signal waits for the supervisor's leave, or else is denied."""
    calls = Filter(flags=FilterFlag.NEW_LISTENER if can_ask else FilterFlag.NONE)
    calls.allow("clone", args=[_bits(0, _THREAD, _THREAD)])
    for number in numbers(FORKS + SIGNALS):
        if can_ask:
            calls.notify(number)
        else:
            calls.errno(number, errno.EPERM)
    return calls


def _equals(argument: int, value: int) -> ArgCmp:
    return ArgCmp(argument, CmpOp.EQ, value)


def _bits(argument: int, mask: int, value: int) -> ArgCmp:
    return ArgCmp(argument, CmpOp.MASKED_EQ, value, mask)
