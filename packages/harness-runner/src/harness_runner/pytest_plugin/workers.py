"""Gives each pytest-xdist worker its own GPU, and its share of the cores."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from typing import Any


def share_hardware(worker: Mapping[str, Any]) -> None:
    """Call before torch starts: it reads these variables once."""
    index, count = int(worker["workerid"].removeprefix("gw")), worker["workercount"]
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // count)))
    if gpus := _visible_gpus():
        # Fewer workers than GPUs get several each, for tensor parallelism.
        own = gpus[index % count :: count] or [gpus[index % len(gpus)]]
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(own)


def _visible_gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return listed.stdout.split() if listed.returncode == 0 else []
