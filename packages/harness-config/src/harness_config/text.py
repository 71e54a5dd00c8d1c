"""Text from outside, made safe to show."""


def printable(text: str) -> str:
    """The text on one line, with each sign that a terminal would obey written as its escape."""
    return "".join(map(_shown, text))


def _shown(sign: str) -> str:
    if sign.isprintable():
        return sign
    return " " if sign.isspace() else sign.encode("unicode_escape").decode()
