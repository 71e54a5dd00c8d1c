"""Joins or starts a Ray cluster, and decides how much of it each replica gets."""

import logging
import os
import socket
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from harness_config import ConfigError, EvaluatorConfig, ModelError

logger = logging.getLogger(__name__)


def connect(config: EvaluatorConfig) -> bool:
    """Whether this call started the connection. One that the caller made is used as it is."""
    if not config.ray_address:
        # Despite its name, this keeps a cluster of one machine on loopback on every system.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray

    if ray.is_initialized():
        return False
    try:
        if config.ray_address:
            _check_reachable(config.ray_address)
            ray.init(address=config.ray_address)
        else:
            _start_own_cluster()
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise ModelError(config.scrub(f"cannot join Ray: {error}"), key="ray_address") from None
    return True


def _start_own_cluster() -> None:
    """Start Ray without the two parts of it that ask the cloud providers' metadata addresses.

    Its API server does so even with the dashboard and the usage statistics off, and no setting
    leaves that process out. Its search for TPUs does so wherever it finds a likely device.
    """
    import ray

    with patch("ray._private.node.Node.start_api_server"):
        ray.init(address="local", include_dashboard=False, resources={"TPU": 0})


def _check_reachable(address: str) -> None:
    """Ray itself would try a dead address for many minutes."""
    url = urlsplit(address if "://" in address else f"//{address}")
    if url.port:
        socket.create_connection((url.hostname, url.port), timeout=10).close()


def resources_each(config: EvaluatorConfig) -> dict[str, Any]:
    """A replica gets its GPUs where there are any, and otherwise an even part of the cores."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    if config.device.startswith("cuda") or (gpus and config.device == "auto"):
        each = 1
        for name in ("tensor_parallel_size", "pipeline_parallel_size"):
            each *= int(config.model_args.get(name) or 1)
        if gpus < each * config.replicas:
            problem = f"{config.replicas} need {each * config.replicas} GPUs, and Ray has {gpus}"
            if not config.ray_address:
                raise ConfigError(problem, key="replicas")
            logger.warning("replicas: %s. The others start if the cluster grows.", problem)
        return {"num_gpus": each, "num_cpus": 1}
    cores = [int(node.get("CPU", 0)) for node in nodes]
    fitting = (n for n in range(max(cores), 0, -1) if sum(c // n for c in cores) >= config.replicas)
    return {"num_cpus": next(fitting, 0)}
