"""The subcommands. Each module has a `main(config, arguments)` that returns an exit code."""

import enum


class ExitCode(enum.IntEnum):
    OK = 0
    REGRESSION = 1
    ERROR = 2
    STALE_BASELINE = 3
    INTERRUPTED = 130
