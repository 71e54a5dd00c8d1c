"""Messages and chats, as tasks build them and models take them. They have OpenAI's form."""

import json
from collections.abc import Iterable
from typing import Any, Literal, NotRequired, Self, TypedDict

import attrs


class TextPart(TypedDict):
    type: Literal["text"]
    text: str


class ImagePart(TypedDict):
    type: Literal["image_url"]
    image_url: dict[str, str]


class ToolCall(TypedDict):
    id: str
    type: Literal["function"]
    function: dict[str, Any]


class Message(TypedDict):
    """One turn of a chat. Any other key is a provider's own, and is passed on as it is."""

    role: str
    content: str | list[TextPart | ImagePart] | None
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]


def text_in(message: Message) -> str:
    """The message's text, without its other parts."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")


@attrs.frozen
class Chat:
    """The prompt for a model that applies its chat template itself, as a chat server does."""

    messages: tuple[Message, ...] = attrs.field(eq=False)
    key: str = attrs.field(repr=False)
    """Equal for two chats with the same messages, in whatever order their fields were written."""

    @classmethod
    def of(cls, messages: Iterable[Message]) -> Self:
        listed = tuple(messages)
        return cls(listed, json.dumps(listed, sort_keys=True))

    def __str__(self) -> str:
        """The messages as JSON, which is how samples show them."""
        return json.dumps(self.messages, ensure_ascii=False)


Prompt = str | Chat
