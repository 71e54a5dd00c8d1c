"""Data files as people and spreadsheets save them."""

import csv
import datetime
import gzip
import io
import re
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_config import TaskError

CLEAN = 'q,a\n"x, y",007\né,None\n'
DOCS = [{"q": "x, y", "a": "007"}, {"q": "é", "a": "None"}]
ROWS = [["q", "a"], ["x, y", "007"], ["é", "None"]]


def read(bench, name, content=None, **keys):
    if content is not None:
        bench.write(name, content if isinstance(content, bytes) else content.encode())
    return [example.doc for example in bench.task(dataset_path=name, **keys).examples()]


@pytest.mark.parametrize(
    "title",
    [
        "My quiz\n",
        "Quiz\n",
        "My quiz,\n,\n",
        "My quiz, second draft\n",
        "Quiz; a|b\tc\n",
        "# q\n# by Ada\n",
        "Quiz\nAuthor,Ada\n\n",
    ],
)
@pytest.mark.parametrize("table", [CLEAN, "q;a\nx, y;007\né;None\n"], ids=["comma", "semicolon"])
def test_a_title_is_skipped(bench, title, table):
    assert read(bench, "d.csv", title + table) == DOCS


def test_a_title_is_skipped_where_python_reads_the_columns(bench):
    bench.write("utils.py", "def same(doc): return doc")
    keys = {"process_doc": "!function utils.same"}
    assert read(bench, "d.csv", "My quiz\n\n" + CLEAN, **keys) == DOCS
    keys["doc_to_target"] = "q"
    assert read(bench, "d.csv", "q\nx; y\nz; w\n", **keys) == [{"q": "x; y"}, {"q": "z; w"}]


def test_documents_above_the_header_are_not_dropped_as_a_title(bench):
    with pytest.raises(TaskError, match=r"d.csv:2: .*the header is on line 3"):
        read(bench, "d.csv", "how,1\nif,2\nq,a\nwho,3\n")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_gives_the_encoding(bench, encoding):
    table = "\ufeffq\ta\r\nx, y\t007\r\né\tNone\r\n".encode(encoding)
    lines = '\ufeff{"q": "x, y", "a": "007"}\n{"q": "é", "a": "None"}'.encode(encoding)
    assert read(bench, "d.csv", table) == DOCS
    assert read(bench, "d.tsv.gz", gzip.compress(table)) == DOCS
    assert read(bench, "d.jsonl", lines) == DOCS


@pytest.mark.parametrize("again", ["q,a", "\ufeffq,a", '\ufeff"q","a"', "Q, A", "a,q"])
def test_a_repeated_header_is_not_scored(bench, again):
    with pytest.raises(TaskError, match=r"d.csv:4: this row repeats the header"):
        read(bench, "d.csv", f"{CLEAN}{again}\nz,1\n")


def test_a_header_is_not_scored_under_column_names(bench):
    with pytest.raises(TaskError, match=r"d.csv:1: this row repeats the header"):
        read(bench, "d.csv", CLEAN, dataset_kwargs={"column_names": ["q", "a"]})


@pytest.mark.parametrize(
    "rows",
    [
        [['"Who said', "x"], ["why", "y"], ['a nail of 5"', "z"]],
        [["x", '"'], ["y", '"']],
        [['"To be" is by', "x"], ["why", "y"]],
    ],
)
def test_stray_quotes_never_merge_the_rows_of_a_tsv(bench, rows):
    content = "q\ta\n" + "".join("\t".join(row) + "\n" for row in rows)
    with pytest.raises(TaskError, match=r"d.tsv:2: .*`quoting: 3`"):
        read(bench, "d.tsv", content)
    docs = read(bench, "d.tsv", dataset_kwargs={"quoting": 3})
    assert [list(doc.values()) for doc in docs] == rows


def test_a_quoted_tsv_cell_may_span_lines(bench):
    assert read(bench, "d.tsv", 'q\ta\n"x\ny"\tz\n') == [{"q": "x\ny", "a": "z"}]
    docs = read(bench, "d.tsv", 'q\ta\nx\t"y\n\tz"\n', dataset_kwargs={"quotechar": '"'})
    assert docs == [{"q": "x", "a": "y\n\tz"}]


CELLS = st.text("xy ,;|\"'\né", max_size=6).map(lambda text: f"{text}z")


def test_what_a_csv_writer_wrote_is_read_back(bench):
    @settings(max_examples=40, derandomize=True, database=None, deadline=None)
    @given(
        st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4),
        st.sampled_from(",;\t|"),
        st.sampled_from([[], [["My quiz"]], [["My quiz, again", ""], []]]),
    )
    def check(rows, separator, title):
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows([*title, ("q", "a"), *rows])
        assert [(doc["q"], doc["a"]) for doc in read(bench, "d.csv", text.getvalue())] == rows

    check()


@pytest.mark.parametrize("row", ['{"q": NaN, "a": "y"}', '{"q": "x", "a": NaN}'])
def test_nan_in_json_is_a_missing_value(bench, row):
    unused = '{"q": "x", "a": "y", "note": NaN}\n'
    assert len(read(bench, "d.jsonl", unused)) == 1
    with pytest.raises(TaskError, match=r"document 1: .*missing"):
        read(bench, "d.jsonl", unused + row)


@pytest.mark.parametrize("column", ["q", "a"])
@pytest.mark.parametrize("field", ["{}", "{{{{{}}}}}"], ids=["column", "template"])
def test_nan_and_infinity_are_neither_printed_nor_scored(bench, column, field):
    keys = {"doc_to_text": field.format("q"), "doc_to_target": field.format("a")}
    columns = {"q": [1.5, 2.5], "a": [1.5, 2.5], "unused": [float("nan")] * 2}
    pq.write_table(pa.table(columns), bench.folder / "d.parquet")
    assert len(read(bench, "d.parquet", **keys)) == 2
    pq.write_table(pa.table(columns | {column: [1.5, float("nan")]}), bench.folder / "d.parquet")
    with pytest.raises(TaskError, match=r"document 1: .*not a finite number"):
        read(bench, "d.parquet", **keys)
    with pytest.raises(TaskError, match=r"document 0: .*not a finite number"):
        bench.prompts([{"q": "x", "a": "y", column: float("-inf")}], **keys)


@pytest.mark.parametrize(
    "files", ["!function utils.TEXT", "!function utils.SPLITS", {"train": "!function utils.TEXT"}]
)
def test_data_files_may_name_a_constant_which_validation_does_not_run(bench, files):
    bench.write("d.csv", CLEAN)
    bench.write(
        "utils.py",
        """
        from pathlib import Path
        HERE = Path(__file__).parent
        (HERE / "ran").touch()
        TEXT = str(HERE / "d.csv")
        SPLITS = {"train": [HERE / "d.csv"]}
        """,
    )
    keys = {"test_split": "train", "dataset_kwargs": {"data_files": files}}
    checked = bench.validate(dataset_path="csv", **keys)
    assert not checked.with_data
    assert "would run !function utils." in checked.warnings[0]
    assert not (bench.folder / "ran").exists()
    assert read(bench, "csv", **keys) == DOCS


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def read_book(bench, book, **keys):
    book.save(bench.folder / "d.xlsx")
    return read(bench, "d.xlsx", **keys)


def test_a_workbook_gives_what_its_csv_gives(bench):
    assert read_book(bench, workbook(quiz=ROWS)) == DOCS
    indented = [["My quiz"], [], *([None, *row] for row in ROWS), [], [None, None, None, " "]]
    assert read_book(bench, workbook(quiz=indented)) == DOCS


MOMENT = datetime.datetime(2024, 3, 5, 14, 7, 9)
SHOWN = [
    (3, "General", "3"),
    (3.0, "General", "3"),
    (0.1 + 0.2, "General", "0.3"),
    (-0.00001, "General", "-0.00001"),
    (True, "General", "TRUE"),
    ("x_x000D_\ny", "General", "x\ny"),
    (7, "000", "007"),
    (1.1, "0.00", "1.10"),
    (2.5, "0", "3"),
    (1.5, "0.0##", "1.5"),
    (0.125, "0.0%", "12.5%"),
    (12345, "0.00E+00", "1.23E+04"),
    (-1234.5, '"$"#,##0.00', "-$1,234.50"),
    (-1234, "#,##0_);[Red](#,##0)", "(1,234)"),
    (5, "0.00\\ [$€-407]", "5.00 €"),
    (5, '0" km/h"', "5 km/h"),
    (5, 'General" kg"', "5 kg"),
    (-2.5, 'General" kg"', "-2.5 kg"),
    ("abc", '"id-"@', "id-abc"),
    ("abc", '0;-0;0;@\\!" a;b"', "abc! a;b"),
    ("abc", '_(* 0_);_(* (0);_(* "-"_);_(@_)', "abc"),
    ("abc", '0" @ kg"', "abc"),
    (MOMENT, "mm-dd-yy", "2024-03-05"),
    (MOMENT, "dd/mm/yyyy\\ hh:mm:ss", "05/03/2024 14:07:09"),
    (MOMENT, "[$-409]mmmm\\ d\\,\\ yyyy;@", "March 5, 2024"),
    (MOMENT.time(), "h:mm AM/PM", "2:07 PM"),
    (datetime.time(13, 5), 'h"時"mm"分"', "13時05分"),
    (MOMENT, 'm"分"ss"秒"', "7分09秒"),
    (MOMENT, 'd" of the month; "mm', "5 of the month; 03"),
    (MOMENT, "dd.mm.yyyy", "05.03.2024"),
    (datetime.time(12, 59, 59), "h:mm", "12:59"),
    (datetime.time(1, 2, 3, 700_000), "h:mm:ss", "1:02:04"),
    (123456789012345, "[$-409]General", "123456789012345"),
    (-0.001, "0.00", "0.00"),
    (5, '0"a;b"', "5a;b"),
    (1.5, "# ?/?", "1 1/2"),
    (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
]


def test_a_cell_is_the_text_that_excel_shows(bench):
    book = workbook(quiz=[["q", "a"], *(["x", value] for value, _, _ in SHOWN)])
    for row, (_, number_format, _) in enumerate(SHOWN, 2):
        book.active.cell(row, 2).number_format = number_format
    assert [doc["a"] for doc in read_book(bench, book)] == [text for _, _, text in SHOWN]


@pytest.mark.parametrize(
    "number_format", ["[h]:mm", "[$-411]ge.m.d", "[$-107041E]d/m/yyyy", "[DBNum1]0", "mm:ss.0"]
)
def test_a_format_that_cannot_be_shown_is_named(bench, number_format):
    book = workbook(quiz=[["q", "a"], ["x", 1.5]])
    book.active["B2"].number_format = number_format
    with pytest.raises(TaskError, match=r"d.xlsx:2: cannot show B2 in its format"):
        read_book(bench, book)


def with_saved_result(bench, book, cell_type, result):
    """openpyxl saves no result for a formula, so this one is put into its file."""
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(bench.folder / "d.xlsx", "w") as new:
        for name in old.namelist():
            saved = rf' t="{cell_type}"><f>\1</f><v>{result}</v>'
            new.writestr(
                name, re.sub(r"><f>(.*?)</f><v(?: ?/>|></v>)", saved, old.read(name).decode())
            )
    return read(bench, "d.xlsx")


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (["=A2", "=B2"], "the formula in A3 has no saved result"),
        (["y", "=B2"], "the formula in B3 has no saved result"),
        (["y", "#N/A"], "B3 holds the error #N/A"),
        (["#REF!", "no"], "A3 holds the error #REF!"),
    ],
)
def test_a_cell_with_no_value_is_named(bench, row, problem):
    with pytest.raises(TaskError, match=f"d.xlsx:3: {problem}"):
        read_book(bench, workbook(quiz=[["q", "a"], ["x", "yes"], row]))


def test_a_formula_gives_its_saved_result_but_not_a_placeholder(bench):
    book = workbook(quiz=[["q", "a"], ["x", "=1-1"]])
    with pytest.raises(TaskError, match="B2 has no saved result"):
        with_saved_result(bench, book, "n", 0)
    with pytest.raises(TaskError, match="B2 holds the error #DIV/0!"):
        with_saved_result(bench, book, "e", "#DIV/0!")
    book.calculation.fullCalcOnLoad = None
    assert with_saved_result(bench, book, "n", 0) == [{"q": "x", "a": "0"}]
    filled_down = workbook(quiz=[["q", "a"], ["x", "yes"], ['=""', '=""']])
    assert with_saved_result(bench, filled_down, "str", "") == [{"q": "x", "a": "yes"}]


def test_a_cell_with_no_value_does_no_harm_outside_the_task_s_columns(bench):
    rows = [["=TODAY()"], [], ["q", "a", "check"], ["x", "yes", "#N/A"], [None, None, "=B5"]]
    assert read_book(bench, workbook(quiz=rows)) == [{"q": "x", "a": "yes", "check": None}]


def test_a_merged_cell_belongs_to_each_of_its_rows(bench):
    book = workbook(quiz=[["q", "a"], ["x", "yes"], ["y"]])
    book.active.merge_cells("B2:B4")
    assert read_book(bench, book) == [{"q": "x", "a": "yes"}, {"q": "y", "a": "yes"}]


def test_the_sheet_is_the_one_with_the_task_s_columns(bench):
    book = workbook(notes=[["Read me", "first"]], empty=[], quiz=ROWS, old=ROWS[:2])
    with pytest.raises(TaskError, match="sheet_name: 'quiz', 'old'"):
        read_book(bench, book)
    assert read_book(bench, book, dataset_kwargs={"sheet_name": "old"}) == DOCS[:1]
    with pytest.raises(TaskError, match="no sheet 'quizz'; did you mean 'quiz'"):
        read_book(bench, book, dataset_kwargs={"sheet_name": "quizz"})
    book["old"].sheet_state = "hidden"
    assert read_book(bench, book) == DOCS


def test_a_workbook_that_is_damaged_or_too_large_is_refused(bench):
    with pytest.raises(TaskError, match="cannot read it as an Excel workbook"):
        read(bench, "d.xlsx", CLEAN)
    book = workbook(quiz=ROWS)
    book.active["ZZ1000000"] = "x"
    with pytest.raises(TaskError, match="spans over 5,000,000 cells"):
        read_book(bench, book)
    with (
        zipfile.ZipFile(bench.folder / "d.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out,
        out.open("xl/sharedStrings.xml", "w") as member,
    ):
        for _ in range(129):
            member.write(bytes(2**20))
    with pytest.raises(TaskError, match="unpacks to over 128 MiB"):
        read(bench, "d.xlsx")


LOAD = """
import sys
from harness_config import EvaluatorConfig
from harness_tasks import BUILTINS, Catalog, load_task
load_task(Catalog().select_file(sys.argv[1]).tasks[0], EvaluatorConfig(), BUILTINS).examples()
print(*sorted({"datasets", "openpyxl", "pandas", "pyarrow"} & sys.modules.keys()))
"""


def test_a_csv_file_needs_no_heavy_import(bench):
    bench.write("d.csv", CLEAN)
    command = [sys.executable, "-c", LOAD, bench.file(dataset_path="d.csv")]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "\n"
