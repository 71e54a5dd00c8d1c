"""The exceptions that carry what a run had finished."""

from typing import Any

from harness_config import HarnessError


class IncompleteRunError(HarnessError):
    """Some task could not be scored, or saved. `results` holds the others, or a sweep's runs."""

    def __init__(self, problem: str, results: Any) -> None:
        super().__init__(problem)
        self.results = results


class FailedOnRankZeroError(IncompleteRunError):
    """What a launcher's other processes raise, when the one that makes the run fails."""


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C. `results` holds the tasks that had finished."""

    def __init__(self, results: Any) -> None:
        super().__init__()
        self.results = results
