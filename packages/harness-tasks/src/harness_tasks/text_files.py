"""Reads a user's own CSV and JSON files. Every value stays as it was typed."""

import csv
import gzip
import io
import itertools
import json
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness_config import TaskError, suggest

_SEPARATORS = ",;\t|"
_MAX_CELL = 2**27
Rows = list[dict[str, Any]]


def read_csv(
    path: Path,
    encoding: str = "utf-8-sig",
    sep: str = "",
    delimiter: str = "",
    quotechar: str = '"',
    skiprows: int = 0,
    header: int | str | None = "infer",
    column_names: Sequence[str] = (),
) -> Rows:
    lines = io.StringIO(_read_text(path, encoding), newline="").readlines()
    if lines and lines[0].lower().startswith("sep=") and len(lines[0].rstrip("\r\n")) == 5:
        sep, skiprows = lines[0][4], max(skiprows, 1)  # Excel's own way to name it.
    lines[:skiprows] = ["\n"] * len(lines[:skiprows])
    separator = delimiter or sep or _separator(lines, quotechar, path)
    records = _records(lines, separator, quotechar, path)
    if isinstance(column_names, str) or not all(isinstance(name, str) for name in column_names):
        raise TaskError("expected a list of names in dataset_kwargs.column_names", file=path)
    if header is None and not column_names:
        raise TaskError("`header: null` needs column_names in dataset_kwargs", file=path)
    first_line, names = 0, list(column_names)
    if not names or isinstance(header, int):
        above = min(max(header, 0), len(lines)) if isinstance(header, int) else 0
        first_line, cells = next(itertools.islice(records, above, None), (0, []))
        names = names or [cell.strip() for cell in cells]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise TaskError(f"the column {name!r} appears twice", file=path, line=first_line)
    return [_row(names, cells, path, line, first_line) for line, cells in records]


def _unquoted_header(lines: Sequence[str], quotechar: str) -> str:
    header = next((line for line in lines if line.strip(_SEPARATORS + " \r\n")), "")
    return "".join(header.split(quotechar or '"')[::2])


def _separator(lines: Sequence[str], quotechar: str, path: Path) -> str:
    """The one that splits the header into the most columns."""
    unquoted = _unquoted_header(lines, quotechar)
    return max("\t" * (path.suffix.lower() == ".tsv") + _SEPARATORS, key=unquoted.count)


def _records(
    lines: Sequence[str], separator: str, quotechar: str, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line that it starts on."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    # A header typed as `a, b, c` shows that the space belongs to the separator.
    header, line = _unquoted_header(lines, quotechar), 1
    spaced = 0 < header.count(separator) == header.count(f"{separator} ")
    try:
        reader = csv.reader(
            lines, delimiter=separator, quotechar=quotechar, skipinitialspace=spaced, strict=True
        )
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except (csv.Error, TypeError, ValueError) as error:
        problem = f"not valid CSV ({error}); check this row's quotes and the separator"
        raise TaskError(problem, file=path, line=line) from None


def _row(names: list[str], cells: list[str], path: Path, line: int, header: int) -> dict[str, Any]:
    named = sum(map(bool, names))
    unnamed = [cell for i, cell in enumerate(cells) if i >= len(names) or not names[i]]
    # pandas and R write a first column of row numbers with no name.
    stray = any(map(str.strip, unnamed[0 if names[0] or named < 2 else 1 :]))
    if stray or any(names[len(cells) :]):
        problem = f"this row has {len(cells)} cells, but the header on line {header} names {named}"
        fixes = "quote cells that hold the separator, or skip a title with dataset_kwargs.skiprows"
        raise TaskError(f"{problem}; {fixes}", file=path, line=line)
    return {name: cell for name, cell in zip(names, cells, strict=False) if name}


def read_json(path: Path, encoding: str = "utf-8-sig", field: str = "") -> Rows:
    """JSON Lines, a list of objects, or an object that holds the list under `field`."""
    values = list(_json_values(_read_text(path, encoding), path))
    if field and values:
        line, whole = values[0]
        if len(values) > 1 or not isinstance(whole, dict) or field not in whole:
            near = suggest(field, whole if isinstance(whole, dict) else ())
            raise TaskError(f"expected one object with the field {field!r}{near}", file=path)
        values = [(line, whole[field])]
    if len(values) == 1 and isinstance(values[0][1], list):
        values = [(values[0][0], item) for item in values[0][1]]
    for line, value in values:
        if not isinstance(value, dict):
            problem = f"expected an object for each document, got {value!r:.60}"
            raise TaskError(problem, file=path, line=line)
    return [value for _, value in values]


class TypedFloat(float):
    """A number that prints as it was typed: 1.10, not 1.1."""

    def __init__(self, text: str) -> None:
        self.text = str(text)

    def __str__(self) -> str:
        return self.text


def _float(text: str) -> float:
    return float(text) if str(float(text)) == text else TypedFloat(text)


def _json_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    decoder, position, line = json.JSONDecoder(parse_float=_float), 0, 1
    while True:
        start = position
        while start < len(text) and text[start] in " \t\r\n\ufeff":
            start += 1
        if start == len(text):
            return
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            problem = f"not valid JSON: {getattr(error, 'msg', error)}"
            raise TaskError(problem, file=path, line=getattr(error, "lineno", line)) from None
        yield line, value
        line += text.count("\n", start, position)


def _read_text(path: Path, encoding: str) -> str:
    advice = "save it as UTF-8, or set dataset_kwargs.encoding"
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding=encoding) as file:
            text: str = file.read().removeprefix("\ufeff")
    except (OSError, EOFError, zlib.error) as error:
        raise TaskError(f"cannot read the file: {error}", file=path) from None
    except (ValueError, LookupError):
        raise TaskError(f"not {encoding.removesuffix('-sig')} text; {advice}", file=path) from None
    if "\0" in text:
        raise TaskError(f"holds NUL bytes, as UTF-16 does; {advice}", file=path)
    return text
