"""What the gates say of a task or a group."""

from typing import Literal

import attrs

GateOutcome = Literal["pass", "inconclusive", "regression", "stale", "error"]


@attrs.frozen
class Verdict:
    """What the gates say of a task or a group."""

    outcome: GateOutcome
    message: str
