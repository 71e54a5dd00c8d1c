"""Replicas on a real Ray cluster of two nodes."""

import os
import select
import signal
import socket
import time
from contextlib import closing

import psutil
import pytest

from harness_config import ConfigError, EvaluatorConfig, ModelError
from harness_models import BACKENDS, Decoding, Generate, Reply, ScoreContinuation
from harness_models.dummy import DummyBackend
from harness_models.protocol.backend import ModelSettings
from harness_models.replicas.backend import Replicated

pytestmark = pytest.mark.heavy
PEOPLE = ("Mary", "John", "Sandra", "Daniel")
PLACES = ("garden", "office", "kitchen", "hallway")


@pytest.fixture
def cluster(offline_ray):
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        cluster.add_node(num_cpus=1, num_gpus=1, include_dashboard=False)
        cluster.second = cluster.add_node(num_cpus=1, num_gpus=1)
        yield cluster
    finally:
        cluster.shutdown()


@pytest.fixture
def replicated(cluster):
    built = []

    def build(factory, **settings):
        config = EvaluatorConfig(**{"replicas": 2, "ray_address": cluster.address, **settings})
        built.append(Replicated(factory, config))
        return built[-1]

    yield build
    for backend in built:
        backend.close()


@pytest.fixture
def reporter():
    """A slow backend whose replies say where they ran. It is local, so Ray sends its code."""

    class Reporter(DummyBackend):
        def respond(self, requests):
            import ray

            node = ray.get_runtime_context().get_node_id()
            place = f"{node} {os.getpid()} {os.environ.get('CUDA_VISIBLE_DEVICES')}"
            for index, request in enumerate(requests):
                if request.prompt == "crash":
                    os.kill(os.getpid(), signal.SIGKILL)
                if request.prompt == "refuse":
                    raise ConfigError("is wrong", key="model_args.x")
                time.sleep(0.1)
                yield index, Reply(request.prompt, path=place)

    return lambda config: Reporter(ModelSettings.of(config))


def prompts(*texts):
    return [Generate(str(text), Decoding()) for text in texts]


def with_sabotage(backend, requests, sabotage):
    """The responses in order. `sabotage` sees each one, until it says that it has struck."""
    received, struck = [], False
    for index, response in backend.respond(requests):
        received.append((index, response))
        struck = struck or sabotage(response)
    assert struck
    received.sort(key=lambda pair: pair[0])
    assert [index for index, _ in received] == list(range(len(requests)))
    return [response for _, response in received]


def test_results_equal_one_process_s_though_a_worker_is_killed(
    replicated, outcomes, model_name, caplog
):
    stories = [f"{who} went to the {where}. {who} is in the" for who in PEOPLE for where in PLACES]
    requests = [Generate(story, Decoding(until=(".",), max_tokens=6)) for story in stories]
    requests += [ScoreContinuation(story, f" {where}") for story in stories for where in PLACES]
    settings = {"model_args": {"pretrained": model_name}, "device": "cpu"}

    def kill_a_worker(_):
        family = psutil.Process().children(recursive=True)
        busy = [
            p for p in family if p.status() != "zombie" and "_Worker.respond" in str(p.cmdline())
        ]
        return bool(busy) and not busy[0].kill()

    ours = with_sabotage(replicated(BACKENDS["hf"], **settings), requests, kill_a_worker)
    assert "A replica was lost" in caplog.text
    alone = outcomes(BACKENDS["hf"](EvaluatorConfig(**settings)), requests)
    assert [reply.text for reply in ours[:16]] == [reply.text for reply in alone[:16]]
    expected = pytest.approx([scored.logprob for scored in alone[16:]], abs=1e-3)
    assert [scored.logprob for scored in ours[16:]] == expected


def test_a_lost_machine_s_requests_run_on_the_other(cluster, replicated, reporter, caplog):
    def remove_second_node(reply):
        if reply.path.startswith(cluster.second.node_id):
            cluster.remove_node(cluster.second, allow_graceful=False)
            return True
        return False

    replies = with_sabotage(replicated(reporter), prompts(*range(160)), remove_second_node)
    assert [int(reply.text) for reply in replies] == list(range(160))
    assert "A replica was lost" in caplog.text
    places = {tuple(reply.path.split()) for reply in replies}
    assert len({node for node, _, _ in places}) == 2
    assert {gpus for _, _, gpus in places} == {"0"}


def test_few_requests_errors_and_a_request_that_kills_every_replica(replicated, reporter, outcomes):
    backend = replicated(reporter, replicas=3, device="cpu")
    assert [reply.text for reply in outcomes(backend, prompts("only"))] == ["only"]
    with pytest.raises(ConfigError, match=r"^model_args\.x: is wrong$"):
        list(backend.respond(prompts("refuse")))
    with pytest.raises(ModelError, match="replicas keep dying"):
        list(backend.respond(prompts("crash", "other")))


def test_a_dead_address_is_reported_at_once(offline_ray, free_port):
    config = EvaluatorConfig(ray_address=f"127.0.0.1:{free_port()}")
    backend = Replicated(BACKENDS["dummy"], config)
    with pytest.raises(ModelError, match="ray_address: cannot join Ray"):
        list(backend.respond(prompts("a")))


def test_a_cluster_of_our_own_asks_nothing_outside_the_machine(offline_ray, outcomes, monkeypatch):
    """Ray's processes inherit the proxy, so that is where their requests would arrive."""
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
        with closing(Replicated(BACKENDS["dummy"], EvaluatorConfig(replicas=2))) as backend:
            assert len(outcomes(backend, prompts(*range(8)))) == 8
            assert select.select([proxy], [], [], 5)[0] == []
