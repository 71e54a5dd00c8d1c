"""The pytest plugin, command and Python API of harness."""

import importlib
from typing import TYPE_CHECKING, Any

from harness_runner.version import __version__ as __version__

if TYPE_CHECKING:
    from harness_config import EvaluatorConfig as EvaluatorConfig
    from harness_runner.api.errors import IncompleteRunError as IncompleteRunError
    from harness_runner.api.evaluating import TaskManager as TaskManager
    from harness_runner.api.evaluating import evaluate as evaluate
    from harness_runner.api.lm_eval import process_tasks as process_tasks
    from harness_runner.api.lm_eval import simple_evaluate as simple_evaluate
    from harness_runner.api.sweeping import sweep as sweep
    from harness_runner.cli.main import cli_evaluate as cli_evaluate
    from harness_runner.display.table import make_table as make_table
    from harness_runner.plugins.hooks import hookimpl as hookimpl
    from harness_runner.results.outcome import TaskResult as TaskResult
    from harness_runner.results.runs import RunResults as RunResults
    from harness_runner.results.runs import Runs as Runs
    from harness_runner.storage.loading import load_run as load_run
    from harness_runner.storage.loading import load_runs as load_runs

_EXPORTS = {
    "api.errors": ("IncompleteRunError",),
    "api.evaluating": ("EvaluatorConfig", "TaskManager", "evaluate"),
    "api.sweeping": ("sweep",),
    "api.lm_eval": ("process_tasks", "simple_evaluate"),
    "cli.main": ("cli_evaluate",),
    "display.table": ("make_table",),
    "plugins.hooks": ("hookimpl",),
    "results.outcome": ("TaskResult",),
    "results.runs": ("RunResults", "Runs"),
    "storage.loading": ("load_run", "load_runs"),
}
__all__ = [name for names in _EXPORTS.values() for name in names]


def __getattr__(name: str) -> Any:
    # Every pytest run in the environment imports this package, so the API loads on first use.
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
