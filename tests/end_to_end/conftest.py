from tests.runner.workspace import installed, work  # noqa: F401
