"""One task as one test item."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from harness_config import HarnessError
from harness_runner.pytest_plugin.state import State
from harness_runner.results.outcome import TaskResult, score_entries
from harness_tasks import Score, TaskSpec, Validation

if TYPE_CHECKING:
    from harness_runner.evaluation.driver import Evaluation
    from harness_runner.evaluation.recorder import Finished

_PYTESTS_OWN_MARKS = ("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings")
_OUTCOMES = {"complete": "pass", "failed": "error", "skipped": "skipped"}


@contextmanager
def plain_imports() -> Iterator[None]:
    """pytest's import hook would vet thousands of torch's modules, and rewrite the Hub client's."""
    hooks = [finder for finder in sys.meta_path if hasattr(finder, "mark_rewrite")]
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder not in hooks]
    try:
        yield
    finally:
        sys.meta_path[:0] = hooks


class TaskItem(pytest.Item):
    def __init__(
        self, *, spec: TaskSpec, label: str, validation: Validation, state: State, **node: Any
    ):
        super().__init__(**node)
        self.spec, self.label, self.validation, self._state = spec, label, validation, state
        self._finished: Finished | None = None
        for tag in spec.tags:
            if tag not in _PYTESTS_OWN_MARKS and not tag.startswith("_"):
                self.config.addinivalue_line("markers", f"{tag}: a task's tag")
                self.add_marker(tag)
        if not state.has_options:
            self.add_marker(pytest.mark.skip(reason="valid; pass --eval-config to evaluate it"))

    @plain_imports()
    def prepare(self) -> bool:
        """False for a task whose own fault ends it before the model is needed."""
        return self._evaluation.prepare(self.spec.name) is None

    def runtest(self) -> None:
        result = self._evaluate()
        verdict, outcome = result.verdict, _OUTCOMES[result.status]
        self.user_properties += score_properties(result.scores)
        self.user_properties += [("documents", result.documents), ("shots", result.num_fewshot)]
        if self._evaluation.run.is_left_to_its_group(result, self._state.kept[self.label]):
            verdict, outcome = None, "group"
        self.user_properties.append(("outcome", verdict.outcome if verdict else outcome))
        if verdict and verdict.outcome != "pass":
            pytest.fail(verdict.message)
        if result.status == "skipped":
            raise pytest.skip.Exception(result.reason or "", _use_item_location=True)
        if result.status == "failed":
            raise HarnessError(result.reason or "")

    def take_finished(self) -> "Finished | None":
        """Once only, so that the samples can be freed."""
        finished, self._finished = self._finished, None
        return finished

    @plain_imports()
    def _evaluate(self) -> TaskResult:
        try:
            with self._state.uncaptured():
                self._finished = self._evaluation.evaluate(self.spec.name)
        except Exception as error:
            from harness_runner.evaluation.driver import ends_all_runs

            # The model or the store is at fault, so its other tasks would fail the same way.
            if ends_all_runs(self.label, error):
                self.session.shouldfail = "stopped: no task can run"
            self.user_properties.append(("outcome", "error"))
            raise
        return self._finished.result

    @property
    def _evaluation(self) -> "Evaluation":
        assert self._state.driver
        return self._state.driver.of(self.label)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> str:
        error = excinfo.value
        if isinstance(error, pytest.fail.Exception):
            return str(error)
        # A short traceback: a long one prints arguments and locals, which may hold secrets.
        text = error if isinstance(error, HarnessError) else excinfo.getrepr(style="short")
        return self._state.settings.scrub(f"Error: {text}")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.spec.path, 0, self.name


def score_properties(scores: tuple[Score, ...]) -> list[tuple[str, object]]:
    return [(key, value) for key, value in score_entries(scores).items() if value is not None]
