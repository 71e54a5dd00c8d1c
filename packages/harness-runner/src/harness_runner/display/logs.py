"""`verbosity`: which of harness's log records are shown."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from harness_config import EvaluatorConfig
from harness_config.text import printable_lines

_PACKAGES = ("harness_tasks", "harness_models", "harness_runner")


class _ToStderr(logging.Handler):
    def __init__(self, config: EvaluatorConfig) -> None:
        super().__init__()
        self._scrub = config.scrub

    def emit(self, record: logging.LogRecord) -> None:
        text = self._scrub(f"{record.levelname.lower()}: {self.format(record)}")
        print(printable_lines(text), file=sys.stderr)


@contextmanager
def showing_logs(config: EvaluatorConfig, *, always: bool = False) -> Iterator[None]:
    """A program that has set up logging gets the records itself, unless `always`."""
    handler = _ToStderr(config)
    with ExitStack() as undo:
        for logger in map(logging.getLogger, _PACKAGES):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(config.verbosity)
            shown = any(isinstance(other, _ToStderr) for other in logger.handlers)
            if not shown and (always or not logger.hasHandlers()):
                logger.addHandler(handler)
                undo.callback(logger.removeHandler, handler)
                undo.callback(setattr, logger, "propagate", logger.propagate)
                logger.propagate = False
        yield
