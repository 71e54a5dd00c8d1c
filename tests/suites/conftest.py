import runpy
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def helpers(repo):
    """Loads a suite's Python file, which is in no package."""
    return lambda path: SimpleNamespace(**runpy.run_path(str(repo / "task_suites" / path)))


@pytest.fixture(scope="session")
def real_babi(hub):
    from pyarrow import parquet

    return parquet.read_table(hub / "Muennighoff/babi/test.parquet").to_pylist()
