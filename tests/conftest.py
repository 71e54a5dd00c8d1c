import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # The workers already use every core.


@pytest.fixture(scope="session")
def repo():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def hub(repo):
    """Real benchmark data in the Hub's layout. Tests that ask for it are skipped without it."""
    root = Path(os.environ.get("HARNESS_DATASET_ROOT", repo.parent / "shared" / "hub"))
    if not root.is_dir():
        pytest.skip("no benchmark data: set HARNESS_DATASET_ROOT")
    return root


@pytest.fixture(scope="session")
def outcomes():
    """A backend's responses in the order of the requests, each of which must have exactly one.

    Replies are read by their stop strings, as the runner reads them.
    """
    from harness_models import Reply, read_reply

    def read(request, outcome):
        is_reply = isinstance(outcome, Reply)
        return read_reply(outcome, request.decoding.until) if is_reply else outcome

    def ask(backend, requests):
        backend.check(requests)
        answered = sorted(backend.respond(requests), key=lambda pair: pair[0])
        assert [index for index, _ in answered] == list(range(len(requests)))
        return [read(requests[index], outcome) for index, outcome in answered]

    return ask


@pytest.fixture(scope="session")
def published(hub):
    """Reads the rows of a file of published replies, which lie beside the data."""
    from pyarrow import parquet

    if not (hub.parent / "replies").is_dir():
        pytest.skip("no published replies beside the benchmark data")
    return lambda name: parquet.read_table(hub.parent / "replies" / f"{name}.parquet").to_pylist()


@pytest.fixture(autouse=True)
def without_lm_eval(request, monkeypatch):
    """Only a heavy test finds lm-eval's tasks, so the others are the same without it."""
    if not request.node.get_closest_marker("heavy"):
        monkeypatch.setattr("harness_tasks.files.installed.lm_eval_tasks", lambda: None)


@pytest.fixture(autouse=True)
def no_job_summary(monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
