"""The sandbox, against files and listeners that these tests make."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid

import pytest

from harness_tasks.scoring.checkers import code
from harness_tasks.scoring.checkers.code import RUN_CODE, run_programs

DOCKER_ON_LINUX_5_15 = """
import errno, landlockpy, seccompy

landlockpy._syscall.abi_version = lambda: 1
calls = seccompy.Filter()
for name in "pidfd_getfd kcmp unshare setns mount pivot_root chroot bpf io_uring_setup".split():
    calls.errno(name, errno.EPERM)
for number in (seccompy.syscall_nr("clone3"), *range(449, 480)):  # 449 came with Linux 5.16.
    calls.errno(number, errno.ENOSYS)
calls.load()
"""
WITHOUT_CALLS = """
import seccompy

calls = seccompy.Filter()
calls.errno({!r}, {})
calls.load()
"""
UNDER_ANOTHER_SUPERVISOR = """
import seccompy

listener = seccompy.Filter(flags=seccompy.FilterFlag.NEW_LISTENER).load()
"""


@pytest.fixture(autouse=True)
def sandbox():
    if reason := RUN_CODE.unavailable():
        pytest.skip(reason)


@pytest.fixture
def pretend(tmp_path_factory, monkeypatch):
    """Has each Python that the test starts run this source first."""

    def install(source):
        folder = tmp_path_factory.mktemp("machine")
        (folder / "sitecustomize.py").write_text(source)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    return install


@pytest.fixture(params=["here", pytest.param("docker on 5.15", marks=pytest.mark.heavy)])
def machine(request, pretend):
    if request.param != "here":
        pretend(DOCKER_ON_LINUX_5_15)


def notes(*programs, **limits):
    return [failure and failure.note for failure in run_programs(programs, **limits)]


def processes_with(mark):
    return subprocess.run(["pgrep", "-f", mark], capture_output=True).stdout.split()


def wait_until(is_so):
    deadline = time.monotonic() + 30
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_program_passes_only_by_reaching_its_end():
    assert notes(
        "if __name__ == '__main__':\n    input()",
        "x = 1\nassert x == 2",
        "exit(0)",
        "import os; os._exit(0)",
        "import os; os.write(3, b'\\npassed'); os._exit(0)",
        "import os\nif os.fork():\n    os.wait(); 1 / 0",
    ) == [
        None,
        "AssertionError\nat: assert x == 2",
        "exited with 0 before the end",
        "exited with 0 before the end",
        "passed",
        "ZeroDivisionError: division by zero\nat: os.wait(); 1 / 0",
    ]


def test_ordinary_programs_work(machine):
    programs = [
        "import numpy\nassert numpy.ones(3).sum() == 3",
        "from dataclasses import dataclass\n@dataclass\nclass A:\n    x: int",
        "open('own', 'w').write('x'); print('x' * 10**7)",
        "import os, shutil\nos.mkdir('a'); shutil.copy(__file__, 'a'); shutil.copytree('a', 'b')\n"
        "shutil.move('b/program.py', 'c'); assert 'shutil' in open('c').read(); shutil.rmtree('a')",
        "import zoneinfo; zoneinfo.ZoneInfo('Asia/Tokyo')",
        "import asyncio; asyncio.run(asyncio.to_thread(int))",
        "import sqlite3; sqlite3.connect('a.db').execute('create table a (b)')",
        "import subprocess, sys\nchild = subprocess.Popen([sys.executable, '-c', 'while 1: 1'])\n"
        "child.kill(); assert child.wait() == -9",
    ]
    assert notes(*programs) == [None] * len(programs)


def test_a_pool_of_processes_is_denied_and_not_merely_wrong():
    (failure,) = run_programs(["import multiprocessing; multiprocessing.Pool(2)"])
    assert failure.cause == "denied"


def test_the_users_files_and_variables_are_out_of_reach(machine, tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET", "1")
    file = tmp_path / "mine.txt"
    file.write_text("mine")
    before = file.stat()
    attempts = [
        f"open({str(file)!r}).read()",
        f"open({str(file)!r}, 'w')",
        f"open({str(tmp_path / 'new')!r}, 'w')",
        *(f"os.{call}({str(file)!r})" for call in ("remove", "utime")),
        f"os.truncate({str(file)!r}, 0)",
        f"os.open({str(file)!r}, os.O_ACCMODE | os.O_TRUNC)",
        f"os.rename({str(file)!r}, 'here')",
        f"import shutil; shutil.copy(__file__, {str(file)!r})",
        f"os.chmod({str(file)!r}, 0)",
        f"os.link({str(file)!r}, 'here')",
        f"os.symlink({str(file)!r}, 'here'); open('here').read()",
        f"os.listdir({str(tmp_path)!r})",
        f"open('/proc/{os.getpid()}/environ').read()",
        f"os.kill({os.getpid()}, 0)",
        "os.kill(os.getppid(), 0)",
        f"import resource; resource.prlimit({os.getpid()}, resource.RLIMIT_STACK)",
    ]
    *results, variable = run_programs(
        [f"import os\n{attempt}" for attempt in [*attempts, "os.environ['A_SECRET']"]]
    )
    for attempt, failure in zip(attempts, results, strict=True):
        assert failure and failure.cause == "denied", attempt
    assert variable.note.startswith("KeyError")
    assert file.stat() == before
    assert [*tmp_path.iterdir()] == [file]


def test_a_file_that_may_be_read_cannot_be_emptied(machine, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONTZPATH", str(tmp_path))
    (file := tmp_path / "zone").write_text("mine")
    read, *changes = run_programs(
        [
            f"assert open({str(file)!r}).read() == 'mine'",
            f"import os; os.open({str(file)!r}, os.O_RDONLY | os.O_TRUNC)",
            f"import os; os.fchmod(os.open({str(file)!r}, os.O_RDONLY), 0)",
        ]
    )
    assert (read, [change.cause for change in changes]) == (None, ["denied"] * 2)
    assert file.read_text() == "mine"


def test_no_listener_is_reached(machine, tmp_path):
    tcp, udp = socket.socket(), socket.socket(type=socket.SOCK_DGRAM)
    stream, datagrams = (socket.socket(socket.AF_UNIX, kind.type) for kind in (tcp, udp))
    with tcp, udp, stream, datagrams:
        programs = []
        for listener in (tcp, udp, stream, datagrams):
            is_local = listener.family == socket.AF_UNIX
            listener.bind(str(tmp_path / str(listener.type)) if is_local else ("127.0.0.1", 0))
            listener.setblocking(False)
            if listener.type == socket.SOCK_STREAM:
                listener.listen()
            kind = f"{listener.family}, {listener.type}"
            make = f"socketpair({kind})[0]" if is_local else f"socket({kind})"
            address = listener.getsockname()
            programs.append(
                f"import socket; s = socket.{make}; s.connect({address!r}); s.send(b'x')"
            )
        assert [failure.cause for failure in run_programs(programs)] == ["denied"] * 4
        for receive in (tcp.accept, stream.accept, lambda: udp.recv(1), lambda: datagrams.recv(1)):
            with pytest.raises(BlockingIOError):
                receive()


@pytest.mark.heavy
def test_memory_processes_and_disk_are_limited(machine, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    fill = "f.write(bytes(2**24)); f.flush()"
    limited = {
        "x = b'x' * 2**29": "its memory limit is 64 MiB",
        "x = bytearray(2**25); os.fork(); os.fork(); x[::4096] = bytes(2**13); time.sleep(9)": (
            "used over 64 MiB of memory"
        ),
        "import mmap; mmap.mmap(-1, 2**29)": "PermissionError",
        "for _ in range(16): os.fork() or time.sleep(9)": "BlockingIOError",
        "open('f', 'wb').write(bytes(2**25))": "File too large",
        f"for n in range(5): f = open(str(n), 'wb'); {fill}": "wrote over 64 MiB",
        f"for f in (kept := [open(str(n), 'wb') for n in range(5)]): os.remove(f.name); {fill}": (
            "wrote over 64 MiB"
        ),
    }
    failures = run_programs([f"import os, time\n{one}" for one in limited], memory_mib=64)
    for (program, expected), failure in zip(limited.items(), failures, strict=True):
        assert failure and failure.cause == "denied" and expected in failure.note, program
    assert not [*tmp_path.iterdir()]


@pytest.mark.heavy
def test_folders_too_deep_to_count_fail_their_program_and_are_deleted(monkeypatch):
    nest = "import os\nfor _ in range({0}): os.mkdir({1!r}); os.chdir({1!r})"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:  # A disk takes seconds.
        monkeypatch.setenv("TMPDIR", folder)
        failures = notes(nest.format(1500, "d"), nest.format(30, "d" * 200), "pass")
        assert failures == [*["wrote over 64 MiB or 1000 files"] * 2, None]
        assert not os.listdir(folder)  # noqa: PTH208


@pytest.mark.heavy
def test_time_counts_for_all_processes_and_while_they_sleep():
    work = "while time.process_time() < 0.2: pass"
    failures = run_programs(
        [
            "while True: pass",
            "import time; time.sleep(30)",
            f"import os, time\nos.fork(); os.fork()\n{work}\nwhile True: os.wait()",
        ],
        timeout=0.5,
    )
    assert {(one.cause, one.note) for one in failures} == {("timed_out", "timed out after 0.5 s")}


@pytest.mark.heavy
def test_waiting_for_a_processor_does_not_count(pretend):
    pretend(f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])")
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(3)]
    try:
        program = "import time\nwhile time.process_time() < 0.3: pass"
        assert notes(program, timeout=0.5) == [None]
    finally:
        for process in busy:
            process.kill()
            process.wait()


def leaving_a_process(mark):
    stay = f"os.execv(sys.executable, ['x', '-S', '-c', 'import time; time.sleep(60)', '{mark}'])"
    return f"import os, sys, time\nif not os.fork():\n    os.setsid()\n    {stay}\n"


def test_no_process_outlives_its_program():
    start = leaving_a_process(mark := uuid.uuid4().hex)
    assert notes(f"{start}time.sleep(0.1)", f"{start}time.sleep(30)", timeout=0.5) == [
        None,
        "timed out after 0.5 s",
    ]
    assert not processes_with(mark)


@pytest.mark.heavy
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_to_our_process_group_leaves_nothing(ending, tmp_path):
    program = leaving_a_process(mark := uuid.uuid4().hex) + "while True: pass"
    script = f"from {code.__name__} import run_programs; run_programs([{program!r}], timeout=90)"
    with subprocess.Popen(
        [sys.executable],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as harness:
        harness.stdin.write(script.encode())
        harness.stdin.close()
        wait_until(lambda: processes_with(mark))
        assert [*tmp_path.iterdir()]
        os.killpg(harness.pid, ending)
        wait_until(lambda: not processes_with(mark) and not [*tmp_path.iterdir()])


def test_under_another_supervisor_only_forks_and_signals_are_lost(pretend):
    pretend(UNDER_ANOTHER_SUPERVISOR)
    thread, fork, kill = run_programs(
        [
            "import threading; threading.Thread().start()",
            "import os; os.fork()",
            "import os; os.kill(os.getppid(), 0)",
        ]
    )
    assert (thread, fork.cause, kill.cause) == (None, "denied", "denied")


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        ("landlock_create_ruleset", 38, "has no Landlock"),
        ("landlock_create_ruleset", 95, "`lsm=`"),
        ("landlock_create_ruleset", 1, "a seccomp profile denies Landlock"),
        ("landlock_restrict_self", 1, "setting up Landlock failed"),
        ("seccomp", 1, "seccomp"),
    ],
)
def test_a_refusal_names_the_true_cause(pretend, call, error, cause):
    pretend(WITHOUT_CALLS.format(call, error))
    reason = RUN_CODE.unavailable.__wrapped__()
    assert cause in reason
    assert "harness rescore" in reason


def test_a_mac_is_sent_to_a_container(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    reason = RUN_CODE.unavailable.__wrapped__()
    assert "macOS" in reason
    assert "Linux container" in reason
