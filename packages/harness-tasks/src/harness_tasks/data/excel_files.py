"""Reads a sheet of an Excel workbook. Every cell is the text that Excel shows."""

import warnings
import zipfile
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from harness_config import TaskError, suggest
from harness_tasks.data.documents import normalized
from harness_tasks.data.excel_formats import shown
from harness_tasks.data.header_row import TOP_ROWS, Record, Rows, header_rank, to_rows

MAX_UNPACKED = 2**27
MAX_CELLS = 5_000_000


class _Unreadable(str):
    """In place of a cell's text: why it has none."""

    row: int


def read_xlsx(
    used: frozenset[str],
    path: Path,
    sheet_name: str = "",
    skiprows: int = 0,
    header: int | str | None = "infer",
    column_names: Sequence[str] = (),
) -> Rows:
    sheets = {sheet.title: sheet for sheet in _open(path, data_only=True).worksheets}
    if sheet_name and sheet_name not in sheets:
        near = suggest(sheet_name, sheets) or f"; it has {', '.join(map(repr, sheets))}"
        raise TaskError(f"no sheet {sheet_name!r}{near}", file=path)
    sheet = sheets[sheet_name or _data_sheet(sheets, used, path)]
    if sheet.max_row * sheet.max_column > MAX_CELLS:
        problem = f"the sheet {sheet.title!r} spans over {MAX_CELLS:,} cells ({sheet.dimensions})"
        raise TaskError(f"{problem}; save it as CSV", file=path)
    rows = to_rows(_records(sheet, skiprows, path), path, used, header, column_names)
    return _without_unreadable(rows, used, path)


def _open(path: Path, **options: Any) -> Any:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_UNPACKED:
            raise ValueError(f"it unpacks to over {MAX_UNPACKED >> 20} MiB; save it as CSV")
        # The warnings are about features that would be lost if we saved the workbook.
        with warnings.catch_warnings(action="ignore"):
            return openpyxl.load_workbook(path, keep_links=False, **options)
    except Exception as error:  # A damaged file fails wherever the parser happens to be.
        raise TaskError(f"cannot read it as an Excel workbook: {error}", file=path) from None


def _data_sheet(sheets: dict[str, Any], used: frozenset[str], path: Path) -> str:
    """The name of the one visible sheet that has the task's columns."""
    found = {}
    for name, sheet in sheets.items():
        top = sheet.iter_rows(max_row=min(TOP_ROWS, sheet.max_row), values_only=True)
        rows = [[str(value) for value in row if value is not None] for row in top]
        if sheet.sheet_state == "visible" and any(rows):
            found[name] = max(header_rank((0, cells), used)[0] for cells in rows)
    best = [name for name, columns in found.items() if columns == max(found.values())]
    if len(best) != 1:
        listed = ", ".join(map(repr, best or sheets))
        raise TaskError(f"choose a sheet with dataset_kwargs.sheet_name: {listed}", file=path)
    return best[0]


def _records(sheet: Any, skiprows: int, path: Path) -> list[Record]:
    uncalculated = _uncalculated(sheet, path)
    rows = [[_text(cell, uncalculated) for cell in row] for row in sheet.iter_rows()]
    # A cell that is merged downwards belongs to each of those rows.
    for merged in sheet.merged_cells.ranges:
        column = merged.min_col - 1
        for row in rows[merged.min_row : merged.max_row]:
            if any(row):
                row[column] = rows[merged.min_row - 1][column]
    numbered = list(enumerate(rows, 1))[max(skiprows, 0) :]
    return [(line, cells) for line, cells in numbered if any(map(str.strip, cells))]


def _uncalculated(sheet: Any, path: Path) -> set[tuple[int, int]]:
    """The row and column of each formula that has no saved result."""
    with zipfile.ZipFile(path) as archive:
        books = [name for name in archive.namelist() if name.endswith("/workbook.xml")]
        is_stale = any(b'fullCalcOnLoad="1"' in archive.read(name) for name in books)
    # A program that writes formulas saves no result or, like XlsxWriter, a 0 for Excel to replace.
    blanks = (None, 0) if is_stale else (None,)
    cells = (cell for row in sheet.iter_rows() for cell in row)
    found = {(c.row, c.column) for c in cells if c.data_type == "n" and c.value in blanks}
    if not found:
        return found
    with closing(_open(path, read_only=True)) as book:
        (formulas := book[sheet.title]).reset_dimensions()
        cells = (cell for row in formulas.iter_rows() for cell in row)
        return found & {(cell.row, cell.column) for cell in cells if cell.data_type == "f"}


def _text(cell: Any, uncalculated: set[tuple[int, int]]) -> str:
    if (cell.row, cell.column) in uncalculated:
        problem = f"the formula in {cell.coordinate} has no saved result"
        fix = "open the workbook in a spreadsheet program, recalculate it and save it"
    elif cell.data_type == "e":
        problem, fix = f"{cell.coordinate} holds the error {cell.value}", "correct or delete it"
    elif isinstance(cell.value, str | None):
        text = (cell.value or "").replace("_x000D_", "")  # How Excel stores a carriage return.
        return text and shown(text, cell.number_format)
    else:
        with suppress(ValueError, ArithmeticError):
            return shown(cell.value, cell.number_format)
        problem = f"cannot show {cell.coordinate} in its format, {cell.number_format!r}"
        fix = "format the cell as Text, or save the sheet as CSV"
    unreadable = _Unreadable(f"{problem}; {fix}")
    unreadable.row = cell.row
    return unreadable


def _without_unreadable(rows: Rows, used: frozenset[str], path: Path) -> Rows:
    """Such a cell is an error in a column that the task names, and elsewhere a missing value."""
    columns = rows[0] if rows else ()
    needed = {column for column in columns if normalized(column) in used} or columns
    for row in rows:
        for column, cell in row.items():
            if isinstance(cell, _Unreadable):
                if column in needed:
                    raise TaskError(str(cell), file=path, line=cell.row)
                row[column] = None
    return [row for row in rows if any(cell and cell.strip() for cell in row.values())]
