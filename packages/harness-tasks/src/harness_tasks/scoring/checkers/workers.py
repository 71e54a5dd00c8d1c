"""Runs jobs in fresh processes, one for each core.

A fork of the process that holds a model is slow, and its signals and memory are not ours to use.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness_config import TaskError

SCRIPTS = Path(__file__).with_name("scripts")


def in_processes(script: str, jobs: Sequence[Any], *, jobs_per_process: int) -> list[Any]:
    """The script answers each line of JSON with one. `jobs_per_process` make one worth starting."""
    lines = [json.dumps(job) for job in jobs]
    distinct = list(dict.fromkeys(lines))
    waiting, answers = iter(distinct), {}

    def work(process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        for line in waiting:
            print(line, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise TaskError(f"a scoring process ended with exit code {process.wait()}")
            answers[line] = json.loads(answer)

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = min(cores or 1, len(distinct) // jobs_per_process + 1)
    with ExitStack() as stack:
        processes = [stack.enter_context(_start(script)) for _ in range(count)]
        pool = stack.enter_context(ThreadPoolExecutor(count))
        for process in processes:  # After a fault or Ctrl-C, none finishes its job.
            stack.callback(process.terminate)
        for worker in [pool.submit(work, process) for process in processes]:
            worker.result()
    return [answers[line] for line in lines]


def _start(script: str) -> subprocess.Popen[str]:
    """It runs as a module, so that a script in a folder can import its siblings."""
    module = script.removesuffix(".py").replace("/", ".")
    path = os.pathsep.join(filter(None, [str(SCRIPTS), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": path},
        text=True,
    )
