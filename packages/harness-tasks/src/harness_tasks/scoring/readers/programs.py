"""Reads the Python program in a reply, without the reply's own tests and examples."""

import ast
import contextlib
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence

from harness_tasks.scoring.readers.claims import LONGEST_REPLY, MOST_CLAIMS

_LONGEST_PROGRAM, _MOST_CUTS = 100_000, 5
_PYTHON = re.compile(r"(?:py(?:thon)?3?\b|\Z)", re.IGNORECASE)
_DEFINITION = re.compile(r"^(?:(?:async )?def|class) +(\w+)", re.MULTILINE)
_CODE_START = re.compile(r"^(?:(?:async )?def |class |import |from \S+ import |@\w|\w+ = )", re.M)
_TEST_NAME = re.compile(r"_?test.*|.*tests?|check|main", re.IGNORECASE)
_TEST_LIBRARIES = {"unittest", "pytest", "doctest"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DECLARATIONS = (ast.Import, ast.ImportFrom, *_DEFINITIONS)


def read_program(reply: str, function: str | None = None) -> str:
    """The last block that defines the function, with what the other blocks declare or correct."""
    if len(reply) > LONGEST_REPLY:
        return ""
    # A fence inside a program's own string is no fence.
    fenced = [] if _statements(reply) else _fenced(reply)
    blocks = [textwrap.dedent(code) for code in fenced]
    if not _solutions(blocks, function) or any(map(_ends_in_a_string, blocks)):
        blocks = [*_unfenced(reply)]
    if not (solutions := _solutions(blocks, function)):
        return fenced[-1] if fenced else reply
    main = solutions[-1]
    place = len(blocks) - 1 - blocks[::-1].index(main)
    later = [block for block in blocks[place + 1 :] if _DEFINITION.search(block)]
    defined = {name for block in blocks for name in _DEFINITION.findall(block)}
    borrowed = [
        statement
        for block in blocks[:place] + later
        if not _is_test(block)
        for statement in _statements(block)
        if isinstance(statement, _DECLARATIONS) or _is_constant(statement, defined)
    ]
    own = _DEFINITION.findall(main)
    corrections = [
        statement
        for block in later
        for statement in _statements(block)
        if isinstance(statement, _DEFINITIONS) and statement.name in own
    ]
    return _optional(borrowed) + _without_trials(main, function) + _optional(corrections)


def _fenced(reply: str) -> list[str]:
    from markdown_it import MarkdownIt

    # Models indent fences freely, and put them inside tags.
    parser = MarkdownIt().disable(["code", "html_block", "reference", "inline"])
    fences = [token for token in parser.parse(reply) if token.type == "fence"]
    python = [fence for fence in fences if _PYTHON.match(fence.info.strip())]
    return [fence.content for fence in (python or fences)[-MOST_CLAIMS:]]


def _ends_in_a_string(block: str) -> bool:
    error = _parsed(block)
    return isinstance(error, SyntaxError) and "unterminated triple-quoted" in str(error)


def _unfenced(reply: str) -> Iterator[str]:
    """Each stretch of whole statements that stands in the prose."""
    rest = reply[-_LONGEST_PROGRAM:].replace("```", "\n```")
    for _ in range(MOST_CLAIMS):
        if not (start := _CODE_START.search(rest)):
            return
        lines = rest[start.start() :].split("\n")
        end = _whole_lines(lines)
        yield "\n".join(lines[:end]) + "\n"
        rest = "\n".join(lines[max(end, 1) :])


def _whole_lines(lines: list[str]) -> int:
    """How many of the first lines are whole statements."""
    end = len(lines)
    for _ in range(_MOST_CUTS):
        error = _parsed("\n".join(lines[:end]))
        if not isinstance(error, SyntaxError):
            return end
        end = min(error.lineno or 1, end) - 1
        while end and not lines[end][:1].strip():  # Back to the start of that statement.
            end -= 1
    return 0


def _solutions(blocks: list[str], function: str | None) -> list[str]:
    if function:
        return [block for block in blocks if function in _DEFINITION.findall(block)]
    defining = [block for block in blocks if _DEFINITION.search(block)]
    return [block for block in defining if not _is_test(block)] or defining[:1]


def _is_test(block: str) -> bool:
    names = _DEFINITION.findall(block)
    return bool(names) and all(map(_TEST_NAME.fullmatch, names))


def _is_constant(statement: ast.stmt, defined: set[str]) -> bool:
    return isinstance(statement, ast.Assign | ast.AnnAssign) and not _names(statement) & defined


def _names(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


def _optional(statements: Sequence[ast.stmt]) -> str:
    """Code in which each statement may fail, since a draft's import may be why it was discarded."""
    code = []
    for one in statements:
        passes = ast.ExceptHandler(ast.Name("Exception"), None, [ast.Pass()])
        is_future = isinstance(one, ast.ImportFrom) and one.module == "__future__"
        with contextlib.suppress(RecursionError):
            code.append(ast.unparse(one if is_future else ast.Try([one], [passes], [], [])) + "\n")
    return "".join(code)


def _without_trials(block: str, function: str | None) -> str:
    """Drops assertions, and all but declarations once the block starts to try its code out."""
    tried = {function, *_TEST_LIBRARIES, *filter(_TEST_NAME.fullmatch, _DEFINITION.findall(block))}
    statements = _statements(block)
    last_definition = max(
        (s.lineno for s in statements if isinstance(s, _DEFINITIONS)),
        default=0,
    )
    dropped, has_started = [], False
    for one in statements:
        if isinstance(one, _DECLARATIONS) or one.col_offset:
            continue
        is_trial = not isinstance(one, ast.Assign | ast.AnnAssign) and bool(_names(one) & tried)
        has_started |= is_trial and one.lineno > last_definition
        if has_started or is_trial or isinstance(one, ast.Assert):
            dropped.append(one)
    return _without(block, dropped)


def _without(block: str, statements: list[ast.stmt]) -> str:
    dropped = {n for one in statements for n in range(one.lineno, (one.end_lineno or 0) + 1)}
    return "\n".join(line for n, line in enumerate(block.split("\n"), 1) if n not in dropped)


def _statements(code: str) -> list[ast.stmt]:
    parsed = _parsed(code)
    return [] if isinstance(parsed, SyntaxError) else parsed.body


def _parsed(code: str) -> ast.Module | SyntaxError:
    if len(code) > _LONGEST_PROGRAM:
        return SyntaxError()
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):  # A null byte, or too deep a nesting.
        return SyntaxError()
