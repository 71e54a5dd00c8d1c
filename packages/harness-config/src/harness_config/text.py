"""Text from outside, made safe to show."""

import re


def printable(text: str) -> str:
    """The text on one line, with each sign that a terminal would obey written as its escape."""
    return "".join(map(_shown, text))


def printable_lines(text: str) -> str:
    """The text with its lines and tabs, and with nothing else that a terminal would obey."""
    return re.sub(r"[^\n\t]+", lambda part: printable(part[0]), text)


def _shown(sign: str) -> str:
    if sign.isprintable():
        return sign
    return " " if sign.isspace() else sign.encode("unicode_escape").decode()
