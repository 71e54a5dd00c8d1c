"""Stop strings and think tags: how generated text becomes the reply that is graded."""

from typing import Any, Self

import attrs

from harness_models.requests import Generate, Reply

THINK_START, THINK_END = "<think>", "</think>"


@attrs.frozen
class ReplyReader:
    """Stop strings apply to the answer alone, never to the reasoning before it."""

    until: tuple[str, ...]
    think_end: str = THINK_END
    starts_thinking: bool = False
    """The prompt opened the reasoning."""
    may_be_thinking: bool = False
    """The user named the end tag: whatever comes before it is reasoning, opened or not."""

    @classmethod
    def of(cls, request: Generate, think_end: str | None = None) -> Self:
        opened = request.prompt[-64:].rstrip().endswith(THINK_START)
        return cls(request.decoding.until, think_end or THINK_END, opened, think_end is not None)

    def is_complete(self, text: str) -> bool:
        """Whether the answer has reached a stop string."""
        _, answer = self._split(text)
        return answer is not None and any(stop in answer for stop in self.until)

    def read(self, text: str, *, cut_off: bool, **usage: Any) -> Reply:
        """`cut_off` says that generation ended at the length limit."""
        reasoning, answer = self._split(text)
        if answer is None:
            # Only `</think>` has a known opening tag, by whose absence an answer can be told.
            if self._is_opened(text) or (cut_off and self.think_end != THINK_END):
                return Reply("", "thinking", text, **usage)
            reasoning, answer = None, text
        stops = [at for stop in self.until if (at := answer.find(stop)) >= 0]
        if stops:
            return Reply(answer[: min(stops)], "stop", reasoning, **usage)
        return Reply(answer, "length" if cut_off else "stop", reasoning, **usage)

    def _split(self, text: str) -> tuple[str | None, str | None]:
        """The reasoning, and the answer unless the reasoning is still open."""
        if not (self.may_be_thinking or self._is_opened(text)):
            return None, text
        reasoning, closed, answer = text.partition(self.think_end)
        return reasoning.lstrip().removeprefix(THINK_START), answer.lstrip() if closed else None

    def _is_opened(self, text: str) -> bool:
        return self.starts_thinking or text.lstrip().startswith(THINK_START)
