"""Joins the events of a streamed reply into the answer that an unstreamed call would give."""

from collections import defaultdict
from typing import Any

_TEXTS = ("content", "refusal", "reasoning", "reasoning_content")


class StreamedAnswer:
    def __init__(self) -> None:
        self.events_with_text = 0
        self.has_ended = False
        self._whole: dict[str, Any] = {}
        self._choice: dict[str, Any] = {}
        self._pieces: dict[str, list[Any]] = defaultdict(list)

    @property
    def is_sound(self) -> bool:
        return self.has_ended and not (self._whole.get("error") or self._choice.get("error"))

    def add(self, event: Any) -> bool:
        """Takes an event's JSON, and tells whether the reply has grown."""
        if event.get("object") == "error":
            event = {"error": event}
        self._whole |= {key: value for key, value in event.items() if value}
        (choice,) = event.get("choices") or [{}]
        # The first finish_reason stands, since a gateway may close any stream with `stop`.
        self._choice = {key: value for key, value in choice.items() if value} | self._choice
        self.has_ended |= bool(choice.get("finish_reason") or event.get("error"))
        delta = choice.get("delta") or {}
        pieces = {name: delta.get(name) for name in _TEXTS}
        pieces |= {name: choice.get(name) for name in ("text", "token_ids")}
        for name in (grown := [name for name, piece in pieces.items() if piece]):
            self._pieces[name].append(pieces[name])
        self.events_with_text += bool(grown)
        return bool(grown)

    def whole(self) -> dict[str, Any]:
        joined = {name: _joined(pieces) for name, pieces in self._pieces.items()}
        choice = self._choice | {"text": joined.pop("text", "")}
        choice |= {"token_ids": joined.pop("token_ids", None), "message": joined}
        return self._whole | {"choices": [choice]}


def _joined(pieces: list[Any]) -> Any:
    """Text, or a list: of tokens, or of the parts in which Mistral sends its reasoning."""
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    lists = ([{"type": "text", "text": p}] if isinstance(p, str) else p for p in pieces)
    return [item for items in lists for item in items]
