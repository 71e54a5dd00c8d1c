"""The text that Excel shows for a value, given the cell's format."""

import datetime
import decimal
import re

# Quoted or escaped text, padding, or a bracket that is no duration: a colour, a locale, a currency.
_LITERAL = r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|[_*].|\[(?![hms]+\])[^\]]*\]'
_GENERAL = re.compile(rf"{_LITERAL}|(?P<code>General|^@$)", re.IGNORECASE)
_TEXT_PART = re.compile(rf"{_LITERAL}|(?P<code>@)|(?P<other>.)")
_DATE_PART = re.compile(rf"{_LITERAL}|(?P<code>am/pm|y+|m+|d+|h+|s+|[\[0abeg])|(?P<other>.)", re.I)
_DATE_CODES = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "m": "%m"}
_DATE_CODES |= {"dddd": "%A", "ddd": "%a", "dd": "%d", "d": "%d", "ss": "%S", "s": "%S"}
# Excel shows these in the style of the reader's computer, so the file does not say how.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
# xlfmt would show a locale's tag as a dollar sign.
_LOCALE = re.compile(r"\[\$-([0-9A-F]+)\]|\[\$-[^\]]*\]", re.IGNORECASE)
_WESTERN = 0x0101FFFF
"""A locale's code holds its numerals, its calendar and then its language."""


def shown(value: object, number_format: str) -> str:
    """Raises ValueError for a format that is not known here, such as an era's years."""
    if isinstance(value, str):
        return _text(value, number_format)
    if isinstance(value, bool):
        return str(value).upper()
    is_regional = any(int(code or "0", 16) & ~_WESTERN for code in _LOCALE.findall(number_format))
    if is_regional or "[DBNum" in number_format or "上午" in number_format:
        raise ValueError(number_format)
    number_format = _LOCALE.sub("", number_format)
    if isinstance(value, int | float):
        return _number(value, number_format)
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date(1900, 1, 1), value)
    if isinstance(value, datetime.datetime):
        value += datetime.timedelta(seconds=0.5)  # Excel rounds to seconds.
    if isinstance(value, datetime.date):
        return _date(value, _LOCAL_DATES.get(number_format, number_format))
    raise ValueError(number_format)


def _text(value: str, number_format: str) -> str:
    """The format's last section is for text, if it has an @. Without one, the text stays."""
    section: list[re.Match[str]] = []
    for part in _TEXT_PART.finditer(number_format):
        section = [] if part["other"] == ";" else [*section, part]
    if not any(part["code"] for part in section):
        return value
    return "".join(value if part["code"] else _literal(part) for part in section)


def _number(value: float, number_format: str) -> str:
    import xlfmt

    # General gets all the 15 digits that Excel keeps. How many show depends on the column's width.
    number = decimal.Decimal(f"{value:.15g}")
    decimals = len(f"{number:f}".partition(".")[2])
    digits = f"{0:.{decimals}f}"
    number_format = _GENERAL.sub(lambda part: digits if part["code"] else part[0], number_format)
    with decimal.localcontext(prec=400):
        return str(xlfmt.format_value(number, number_format)).strip()


def _date(value: datetime.date, number_format: str) -> str:
    """xlfmt would drop the dots of `dd.mm.yyyy`, and show 12:59:59 in `h:mm` as 13:00."""
    parts = []
    for part in _DATE_PART.finditer(number_format):
        if part["other"] == ";":
            break
        parts.append(part)
    codes = [part["code"].lower() for part in parts if part["code"]]
    hours = "%I" if "am/pm" in codes else "%H"
    texts = []
    for before, code, after in zip(["", *codes], codes, [*codes[1:], ""], strict=False):
        directives = _DATE_CODES | {"hh": hours, "h": hours, "am/pm": "%p"}
        if before.startswith("h") or after.startswith("s"):  # There, m stands for minutes.
            directives |= {"mm": "%M", "m": "%M"}
        if code not in directives:
            raise ValueError(code)
        texts.append(value.strftime(directives[code]).removeprefix("0" if len(code) == 1 else ""))
    return "".join(texts.pop(0) if part["code"] else _literal(part) for part in parts)


def _literal(part: re.Match[str]) -> str:
    return part["quoted"] or part["escaped"] or part["other"] or ""
