"""Reads a reply: sets its reasoning apart from its answer, and ends that at a stop string."""

import re
from collections.abc import Collection, Sequence
from typing import Any, Self

import attrs

from harness_config import Chat, text_in
from harness_models.protocol.requests import Finish, Generate, Output, Reply

THINK_END = "</think>"
TAGS = {
    "<think>": THINK_END,
    "[THINK]": "[/THINK]",  # Mistral
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",  # Kimi
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|channel>thought": "<channel|>",  # Gemma
    "<thought>": "</thought>",
    "<thinking>": "</thinking>",
    "<reasoning>": "</reasoning>",
}
_ANSWER_START, _ANSWER_END = "<answer>", "</answer>"
PLAIN_TAGS = ("<thought>", "<thinking>", "<reasoning>", _ANSWER_START)
"""Ordinary markup, which a task may ask for in order to read it itself."""
_QUOTED_TAG = re.compile(f"([\"'`])({'|'.join(map(re.escape, TAGS.values()))})\\1")
_CLOSING = re.compile(r"/|end|<\w+\|>", re.IGNORECASE)  # Such a tag opens nothing.

# gpt-oss writes messages, each with a header that names its channel. `final` holds the answer.
CHANNEL, _MESSAGE_END = "<|channel|>", "<|end|>"
CHANNEL_TOKENS = ("<|start|>", CHANNEL, "<|message|>", _MESSAGE_END)
_HEADER = re.compile(
    r"(?:<\|end\|>)?(?:<\|start\|>)?(?:assistant)?<\|channel\|>(\w*).*?(?:<\|message\|>|$)",
    re.DOTALL,
)
_OPEN_CHANNEL = "<|channel|>analysis<|message|>"
# What is left of those headers when a server drops special tokens.
_BARE_START, _BARE_END = re.compile("analysis(?=[A-Z])"), "assistantfinal"

_Parts = tuple[str | None, str | None]


def read_reply(reply: Reply, until: Sequence[str], literal_tags: Collection[str] = ()) -> Reply:
    """The reply with only its answer as `text`. One that was read before is read afresh.

    `literal_tags` are those of the PLAIN_TAGS that stay in the text.
    """
    returned = reply.returned or Output(reply.text, reply.finish, reply.reasoning)
    reader = ReplyReader(tuple(until), reply.named_tag, reply.awaited_tag, literal_tags)
    read, rest = reader.read(returned)
    is_cut = bool(rest.strip() or not reply.is_whole)
    cut_at = next((stop for stop in until if is_cut and rest.startswith(stop)), None)
    if read == returned and not (reply.returned or reply.cut_at):
        return reply
    differing = None if read == returned else returned
    return attrs.evolve(reply, **read._asdict(), returned=differing, cut_at=cut_at)


def tag_left_open(text: str) -> str | None:
    """The first closing tag whose reasoning was opened before the text began."""
    text = _unquoted(text)
    closed = [
        end for start, end in TAGS.items() if end in text and start not in text.partition(end)[0]
    ]
    return min(closed, key=text.find, default=None)


@attrs.frozen
class ReplyReader:
    """Finds the answer in generated text. Stop strings apply to it, never to the reasoning."""

    until: tuple[str, ...]
    named_tag: str | None = None
    """Whatever comes before it is reasoning, opened or not."""
    awaited_tag: str | None = None
    literal_tags: Collection[str] = ()

    @classmethod
    def of(cls, request: Generate, named_tag: str | None = None) -> Self:
        prompt = request.prompt
        if isinstance(prompt, Chat):
            # The reply goes on from the assistant's message, which may have opened the reasoning.
            last = prompt.messages[-1]
            prompt = text_in(last) if last["role"] == "assistant" else ""
        tail = prompt[-64:].rstrip()
        pairs = (*TAGS.items(), (_OPEN_CHANNEL, CHANNEL))
        awaited = next((end for start, end in pairs if tail.endswith(start)), None)
        return cls(request.decoding.until, named_tag, awaited)

    def reply(self, text: str, *, cut_off: bool, **fields: Any) -> Reply:
        """The text as a backend returns it, with what a later reading must know of its prompt."""
        tags: dict[str, Any] = {"named_tag": self.named_tag, "awaited_tag": self.awaited_tag}
        return Reply(text, "length" if cut_off else "stop", **tags | fields)

    def is_complete(self, text: str) -> bool:
        """Whether the answer has reached a stop string."""
        _, answer = self._layout(text)
        return answer is not None and self._before_stop(answer) != answer

    def read(self, output: Output) -> tuple[Output, str]:
        """The output with only the answer as its text, and what followed that."""
        text, finish, apart = output
        if finish == "thinking":
            return Output("", finish, _joined(apart, text or None)), ""
        if apart is not None and self._end_tag not in text:
            reasoning, answer = self._past_reasoning(apart, text.lstrip())
            answer = None if finish == "length" and not text else answer
        else:
            reasoning, answer = self._at_the_end(text, finish)
            reasoning = _joined(apart, reasoning)
        if answer is None:
            return Output("", "thinking", _joined(apart, text)), ""
        kept = self._before_stop(answer).partition(_MESSAGE_END)[0]
        finish, rest = finish if kept == answer else "stop", answer[len(kept) :]
        if _ANSWER_START not in self.literal_tags:
            reasoning, kept = _unwrapped(reasoning, kept, was_opened=_ANSWER_START in text)
        return Output(kept, finish, reasoning), rest

    @property
    def _tags(self) -> dict[str, str]:
        if not self.literal_tags:
            return TAGS
        return {start: end for start, end in TAGS.items() if start not in self.literal_tags}

    @property
    def _end_tag(self) -> str:
        return self.named_tag or self._awaited or THINK_END

    @property
    def _awaited(self) -> str | None:
        is_literal = self.awaited_tag in map(TAGS.get, self.literal_tags)
        return None if is_literal else self.awaited_tag

    def _at_the_end(self, text: str, finish: Finish) -> _Parts:
        """The reasoning and the answer of a text to which nothing more will be added."""
        reasoning, answer = self._layout(text)
        if answer is not None or reasoning is not None:
            return reasoning, answer
        # Where the opening tag is known, its absence tells an answer.
        may_be_open = self._end_tag not in TAGS.values() and text.count(self._end_tag) < 2
        if finish == "length" and may_be_open:
            return text, None
        before, found, after = text.rpartition(self._end_tag)
        return (before, after.lstrip()) if found else (None, text)

    def _layout(self, text: str) -> _Parts:
        """The reasoning and the answer. An open reasoning has no answer, and a text that only
        its end can tell has neither."""
        reasoning, answer = self._first_split(text)
        return (reasoning, None) if answer is None else self._past_reasoning(reasoning, answer)

    def _first_split(self, text: str) -> _Parts:
        opening = text.lstrip()
        for start, end in self._tags.items():
            if opening.startswith(start):
                named = self.named_tag and (self.named_tag in text or end not in text)
                return _around(self._end_tag if named else end, opening.removeprefix(start))
        # Generation ends at a stop string, so no tag after one can make reasoning of the text.
        visible = self._before_stop(text)
        if self._awaited or self.named_tag:
            visible = "".join(text.partition(self._end_tag)[:2])
        if CHANNEL in visible or opening.startswith(CHANNEL):
            return _by_channel(text)
        if bare := _BARE_START.match(text):
            return _around(_BARE_END, text[bare.end() :])
        if self._awaited:
            return _around(self._end_tag, opening)
        if self.named_tag:
            return self._at_named_end(opening)
        if (left_open := tag_left_open(visible)) in self._tags.values():
            return _around(str(left_open), opening)
        return None, text

    def _past_reasoning(self, reasoning: str | None, answer: str) -> _Parts:
        """A model may go on reasoning after its first closing tag, and may open its answer."""
        if reasoning is not None:
            visible = _unquoted(self._before_stop(answer))
            ends = (visible.rfind(end) + len(end) for end in self._tags.values() if end in visible)
            if last := max(ends, default=0):
                more = answer[:last].removesuffix(THINK_END)
                reasoning, answer = f"{reasoning}\n{more}", answer[last:].lstrip()
            for start, end in self._tags.items():
                if answer.startswith(start):
                    more, rest = _around(end, answer.removeprefix(start))
                    return f"{reasoning}\n{more}", rest
        if _ANSWER_START not in self.literal_tags and answer.lstrip().startswith(_ANSWER_START):
            answer = answer.lstrip().removeprefix(_ANSWER_START).lstrip()
        return reasoning, answer

    def _at_named_end(self, text: str) -> _Parts:
        before, answer = _around(self._end_tag, text)
        # After a mere header, the token opens the reasoning. Its last use will open the answer.
        is_header = len(before.split()) <= 1 and not _CLOSING.search(self._end_tag)
        return (None, None) if answer is None or is_header else (before, answer)

    def _before_stop(self, text: str) -> str:
        stops = (at for stop in self.until if (at := text.find(stop)) >= 0)
        return text[: min(stops, default=None)]


def _unquoted(text: str) -> str:
    """The text with blanks for the tags that it only mentions, as code does."""
    return _QUOTED_TAG.sub(lambda quoted: " " * len(quoted[0]), text)


def _around(tag: str, text: str) -> tuple[str, str | None]:
    before, found, after = text.partition(tag)
    return (before, after.lstrip()) if found else (text, None)


def _joined(first: str | None, second: str | None) -> str | None:
    return "\n".join(filter(None, (first, second))) if (first, second) != (None, None) else None


def _unwrapped(reasoning: str | None, answer: str, *, was_opened: bool) -> tuple[str | None, str]:
    """Where answer tags close a reply, what stands before them is reasoning."""
    if not was_opened:
        return reasoning, answer
    if answer.rstrip().endswith(_ANSWER_END):
        before, _, inside = answer.rstrip().removesuffix(_ANSWER_END).rpartition(_ANSWER_START)
        return _joined(reasoning, before.strip() or None), inside.strip()
    # What follows the closing tag is graded too. Its opening tag is gone if it led the answer.
    return reasoning, answer if _ANSWER_START in answer else answer.replace(_ANSWER_END, "", 1)


def _by_channel(text: str) -> _Parts:
    lead, *messages = _HEADER.split(text)
    thoughts = [lead] if lead.strip() else []
    for channel, body in zip(messages[::2], messages[1::2], strict=True):
        if channel == "final":
            return "\n".join(thoughts) or None, body.lstrip()
        thoughts.append(body)
    return text, None
