"""The parts of an answer, and how they become text for a terminal or for Markdown.

Everything in a block is text from users or models, so none of it may act as a code or as markup.
"""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Literal, NamedTuple

from tabulate import tabulate

from harness_config import printable
from harness_runner.results.verdicts import GateOutcome

Style = Literal["plain", "colour", "markdown"]
_COLOURS = {"pass": 32, "regression": 31, "error": 31, "stale": 33, "inconclusive": 33}
# Underscores within a word are no markup. A bare address would become a link.
_MARKUP = re.compile(r"[\\`*\[\]<>&@#!~$]|(?<!\w)_+|_+(?!\w)|:(?=//)|(?<=www)\.")


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: Sequence[str]


class Heading(NamedTuple):
    text: str


class Lines(NamedTuple):
    """Sentences, which Markdown shows as a list if there are several."""

    lines: Sequence[str]
    outcome: GateOutcome | None = None
    """That of the verdict which they tell. It gives the first line its colour."""


class Quoted(NamedTuple):
    """Lines that are shown as they are, indented."""

    lines: Sequence[str]


Block = Table | Heading | Lines | Quoted


def rendered(blocks: Iterable[Block], style: Style = "plain") -> str:
    return "\n\n".join(filter(None, (_rendered(block, style) for block in blocks)))


def _rendered(block: Block, style: Style) -> str:
    text = _as_markdown if style == "markdown" else printable
    if isinstance(block, Heading):
        return "## " * (style == "markdown") + text(block.text)
    if isinstance(block, Table):
        headers, *rows = (
            [text(cell).replace("|", "\\|") for cell in row] for row in (block.headers, *block.rows)
        )
        draw = partial(tabulate, disable_numparse=True, preserve_whitespace=True)
        return draw(rows, headers, "pipe", colalign=block.align) if rows else ""
    is_verdict = isinstance(block, Lines) and block.outcome and len(block.lines) > 1
    if isinstance(block, Quoted) or (is_verdict and style == "markdown"):
        # Four spaces make a code block, which nothing inside can close. The comment ends a list.
        start = "<!-- -->\n\n" if style == "markdown" else ""
        return start + "\n".join(f"    {printable(line)}" for line in block.lines)
    lines = [text(line) for line in block.lines if line]
    if style == "markdown":
        return "\n".join(f"- {line}" if len(lines) > 1 else line for line in lines)
    if style == "colour" and block.outcome and lines:
        lines[0] = f"\x1b[1;{_COLOURS[block.outcome]}m{lines[0]}\x1b[0m"
    return "\n".join(lines)


def _as_markdown(text: str) -> str:
    return _MARKUP.sub(lambda found: "".join(f"\\{sign}" for sign in found[0]), printable(text))
