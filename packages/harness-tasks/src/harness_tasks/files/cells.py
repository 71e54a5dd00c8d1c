"""Text that was typed as a number or a truth value: it prints as typed, and compares as meant."""

import functools
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from harness_tasks.kinds.examples import Document as Document

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,2})?")
_LONGEST = 40
_BOOLEANS = {"true": True, "false": False}
TRUTH_WORDS = _BOOLEANS | {"yes": True, "no": False, "on": True, "off": False}


def meaning(value: Any) -> float | None:
    """The number or boolean that a value is or spells."""
    if isinstance(value, str):
        return _parse(str(value)) if len(value) <= _LONGEST else None
    return value if isinstance(value, int | float) else None


@functools.lru_cache(4096)
def _parse(text: str) -> float | None:
    text = text.strip().lower()
    if not _NUMBER.fullmatch(text):
        return _BOOLEANS.get(text)
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_not_finite(value: Any) -> bool:
    return type(value) is float and not math.isfinite(value)


def _operator(apply: Callable[[Any, Any], Any], swap: bool = False) -> Callable[..., Any]:
    def method(cell: "Cell", other: Any) -> Any:
        if isinstance(other, Cell) and apply is operator.add:
            raise TypeError(f"{cell!r} + {other!r} may add or join two cells; convert them first")
        # Two cells are equal only as typed, but 9 sorts before 10.
        if isinstance(other, Cell) and apply not in (operator.eq, operator.ne):
            other = other.value
        own = cell.value if isinstance(other, int | float) else str(cell)
        return apply(other, own) if swap else apply(own, other)

    return method


class Cell(str):
    """Text beside other text, and its value beside a number or as an index."""

    __slots__ = ()

    @property
    def value(self) -> Any:
        return TRUTH_WORDS.get(self.lower(), meaning(self))

    def __index__(self) -> int:
        if self.value % 1:
            raise TypeError(f"{self!r} is not a whole number")
        return int(self.value)

    # Without these two, int() and float() would go through __index__.
    def __int__(self) -> int:
        return int(str(self))

    def __float__(self) -> float:
        return float(str(self))

    __hash__ = str.__hash__  # One hash cannot serve both kinds of key, so a key is text.
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __add__, __radd__ = _operator(operator.add), _operator(operator.add, swap=True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, swap=True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, swap=True)


class _CellInCode(Cell):
    """Unlike a template, Python does not show what `if cell` asks."""

    __slots__ = ()

    def __bool__(self) -> bool:
        if not self.value:
            raise TypeError(
                f"the cell {self!r} is false as a value and true as text; "
                f"compare it with {self.value!r} or with ''"
            )
        return True


def for_template(doc: Document) -> Document:
    """For a document from a file with no types, such as CSV."""
    return {column: Cell(value) if _is_cell(value) else value for column, value in doc.items()}


def for_code(doc: Document, all_text: bool) -> Document:
    """`all_text` means such a file. Without it, only few-shot samples from YAML hold cells."""
    if not all_text and Cell not in map(type, doc.values()):
        return doc
    return {
        column: _CellInCode(value) if _is_cell(value, all_text) else value
        for column, value in doc.items()
    }


def batch_for_code(batch: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    """As `for_code`, in the form that `Dataset.with_transform` takes."""
    return {
        column: [_CellInCode(text) if meaning(text) is not None else text for text in texts]
        if all(type(text) is str for text in texts)
        else texts
        for column, texts in batch.items()
    }


def plain(value: Any) -> Any:
    """What code gave back, with each cell as ordinary text again."""
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    if type(value) is dict:
        return {key: plain(item) for key, item in value.items()}
    return str(value) if isinstance(value, Cell) else value


def _is_cell(value: Any, all_text: bool = True) -> bool:
    spells_value = all_text and type(value) is str and meaning(value) is not None
    return spells_value or isinstance(value, Cell)
