"""What the command's exit code means."""

import enum


class ExitCode(enum.IntEnum):
    OK = 0
    REGRESSION = 1
    ERROR = 2
    STALE_BASELINE = 3
    INCONCLUSIVE = 4
    INTERRUPTED = 130


EXIT_CODES = {
    "pass": ExitCode.OK,
    "regression": ExitCode.REGRESSION,
    "error": ExitCode.ERROR,
    "stale": ExitCode.STALE_BASELINE,
    "inconclusive": ExitCode.INCONCLUSIVE,
}
"""By the gravest outcome of a run's gates."""
