"""Reads a question that is a whole conversation: a list of messages."""

import ast
import json
from contextlib import suppress
from typing import Any

from harness_tasks.files.cells import Document
from harness_tasks.files.schema import Invalid

_ROLES = ("system", "user", "assistant")
_UNPARSED = (SyntaxError, ValueError, TypeError, MemoryError, RecursionError)


def conversation_in(question: Any, doc: Document) -> list[tuple[str, str]] | None:
    """Each message's role and text, or None for an ordinary question. Raises Invalid."""
    messages = _parsed(question) if isinstance(question, str) else question
    if not _holds_messages(messages):
        if isinstance(question, str) and "'role': " in question:
            _refuse_printed_messages(question, doc)
        return None
    for message in messages:
        if message.get("role") not in _ROLES or not isinstance(message.get("content"), str):
            expected = f"a role ({', '.join(_ROLES)}) and text as its content"
            raise Invalid(f"a message needs {expected}, got {message!r:.120}")
    if messages[-1]["role"] != "user":
        hint = "to leave out the answer, write {{messages[:-1]}}"
        raise Invalid(f"the conversation must end with the user's message; {hint}")
    return [(message["role"], message["content"]) for message in messages]


def _parsed(text: str) -> Any:
    """A template prints a list as Python does, and a table's cell holds one as JSON."""
    if text.lstrip().startswith("[") and "role" in text:
        for parse in (json.loads, ast.literal_eval):
            with suppress(*_UNPARSED):
                return parse(text.strip())
    return text


def _holds_messages(value: Any) -> bool:
    is_records = isinstance(value, list) and all(isinstance(item, dict) for item in value)
    return is_records and any({"role", "content"} <= item.keys() for item in value)


def _refuse_printed_messages(question: str, doc: Document) -> None:
    for column, value in doc.items():
        if _holds_messages(value) and any(str(message) in question for message in value):
            raise Invalid(
                f"the messages of {column!r} would be printed as Python data; give them alone to "
                "send the chat, or take their text, as in {{messages[-1].content}}"
            )
