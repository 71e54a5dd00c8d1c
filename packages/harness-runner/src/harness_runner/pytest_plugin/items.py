"""One task as one test item."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from harness_config import HarnessError
from harness_runner.pytest_plugin.shared import Shared
from harness_tasks import Score, TaskSpec, Validation

if TYPE_CHECKING:
    from harness_runner.results import TaskResult

_PYTESTS_OWN_MARKS = ("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings")


class TaskItem(pytest.Item):
    def __init__(self, *, spec: TaskSpec, validation: Validation, shared: Shared, **node: Any):
        super().__init__(**node)
        self.spec, self.validation, self._shared = spec, validation, shared
        self.result: TaskResult | None = None
        for tag in spec.tags:
            if tag not in _PYTESTS_OWN_MARKS and not tag.startswith("_"):
                self.config.addinivalue_line("markers", f"{tag}: a task's tag")
                self.add_marker(tag)
        if not shared.has_options:
            self.add_marker(pytest.mark.skip(reason="valid; pass --eval-config to evaluate it"))

    def prepare(self) -> bool:
        """Whether the task is ready for the model."""
        from harness_runner.evaluator import PreparedTask

        prepared = self._shared.prepared[self.name] = self._shared.evaluator.prepare(self.spec)
        return isinstance(prepared, PreparedTask)

    def runtest(self) -> None:
        shared = self._shared
        try:
            if self.name not in shared.prepared:
                self.prepare()
            with shared.uncaptured():
                result = shared.evaluator.run(
                    shared.prepared.pop(self.name), shared.gates, progress=not shared.is_worker
                )
        except HarnessError:
            # The model or the store is at fault, so every other task would fail the same way.
            self.session.shouldfail = "stopped: no task can run"
            self.user_properties.append(("outcome", "error"))
            raise
        self.result, verdict = result, result.verdict
        outcome = {"failed": "error", "skipped": "skipped"}.get(result.status, "pass")
        self.user_properties += score_properties(result.scores)
        self.user_properties += [("documents", result.documents), ("shots", result.num_fewshot)]
        self.user_properties.append(("outcome", verdict.outcome if verdict else outcome))
        if result.status == "skipped":
            raise pytest.skip.Exception(result.reason or "", _use_item_location=True)
        if result.status == "failed":
            raise HarnessError(result.reason or "")
        if verdict and verdict.outcome != "pass":
            pytest.fail(verdict.message)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> str:
        error = excinfo.value
        if isinstance(error, pytest.fail.Exception):
            return str(error)
        # A short traceback: a long one prints arguments and locals, which may hold secrets.
        text = error if isinstance(error, HarnessError) else excinfo.getrepr(style="short")
        return self._shared.settings.scrub(f"Error: {text}")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.spec.path, 0, self.name


def score_properties(scores: tuple[Score, ...]) -> list[tuple[str, object]]:
    return [
        (f"{score.metric}{suffix},{score.filter}", value)
        for score in scores
        for suffix, value in (("", score.value), ("_stderr", score.stderr))
        if value is not None
    ]
