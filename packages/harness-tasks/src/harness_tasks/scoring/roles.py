"""The other models that a metric may ask, such as a judge."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness_config import Message

ROLES = ("judge",)

RolePrompt = str | Sequence[Message]
"""One message from the user, or a whole conversation."""


class RoleReply(NamedTuple):
    """What a role's model said to one prompt."""

    text: str
    is_whole: bool = True
    """False where the length limit cut it off."""
    saw_everything: bool = True
    """False where its prompt was cut."""
    failure: str | None = None
    """Why there is no reply, where `max_failed` lets the run go on without it."""


Ask = Callable[[Sequence[RolePrompt]], Sequence[RoleReply]]
"""Gives one reply for each prompt. It may be called any number of times."""
