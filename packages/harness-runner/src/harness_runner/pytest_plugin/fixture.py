"""The `evaluate` fixture."""

from typing import Any

import attrs
import pytest

from harness_config import HarnessError
from harness_runner.api.evaluating import evaluate
from harness_runner.display.blocks import rendered
from harness_runner.display.summary import scores_of, write_job_summary
from harness_runner.pytest_plugin.items import score_properties
from harness_runner.pytest_plugin.state import State
from harness_runner.results.runs import RunResults


def evaluate_in_test(
    state: State, test: pytest.Item, model: Any = None, **given: Any
) -> RunResults:
    __tracebackhide__ = True
    config = attrs.evolve(state.settings, sweep=None)
    try:
        results = evaluate(config, model, plugins=state.extensions.added, **given)
    except HarnessError as error:
        message = config.scrub(f"Error: {error}")
    else:
        print(rendered(scores_of([results], results.config)))
        write_job_summary([results], results.config)
        for name, task in results.tasks.items():
            test.user_properties += [(f"{name}/{k}", v) for k, v in score_properties(task.scores)]
        message = "\n\n".join(verdict.message for verdict in results.broken_gates)
    if message:
        pytest.fail(message, pytrace=False)
    if all(task.status == "skipped" for task in results.tasks.values()):
        pytest.skip("; ".join(task.reason or "" for task in results.tasks.values()))
    return results
