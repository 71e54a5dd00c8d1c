"""A document's text, target and choices, as doc_to_* define them."""

import ast
import functools
import numbers
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import attrs

from harness_config import TaskError, suggest
from harness_tasks.data.text_files import TypedFloat
from harness_tasks.files import cells, templates
from harness_tasks.files.cells import Document
from harness_tasks.files.functions import Function
from harness_tasks.files.schema import Invalid
from harness_tasks.files.sources import as_list
from harness_tasks.files.spec import TEXT_FORMATS, DocumentLayout, TaskSpec
from harness_tasks.prompts.choice_matching import (
    MATCHERS,
    Label,
    LabelKind,
    as_index,
    names_a_choice,
)

_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")
_NOT_A_LITERAL = (SyntaxError, ValueError, TypeError, MemoryError, RecursionError)
_QUESTION = re.compile(r"q|(question|query|prompt|problem)_?(text)?", re.IGNORECASE)
_GAP = "(an empty cell)"
_CLASS_METRICS = ("f1", "mcc")


@attrs.frozen
class Fields:
    """`inferring.fields_for` fills in what depends on whole columns."""

    spec: TaskSpec
    fewshot: bool = False
    """Use the layout of few-shot examples."""
    list_targets: bool = True
    """Read a rendered target such as ['a', 'b'] as several targets, and not as text."""
    choices_are_contexts: bool = False
    label_kind: LabelKind | None = None
    """How targets name their choices. With None, each target's own type says."""
    literal_targets: bool = False
    """Each target is an index or a choice's very text, so none needs translating."""
    allows_strays: bool = False
    """A document whose target names no choice is wrong, and is not refused."""
    own_format: str | None = attrs.Factory(lambda self: self.spec.own_format, takes_self=True)

    @functools.cached_property
    def _has_own_data(self) -> bool:
        return self.spec.has_own_data

    @functools.cached_property
    def layout(self) -> DocumentLayout:
        return self.spec.fewshot_config if self.fewshot else self.spec

    @functools.cached_property
    def all_text(self) -> bool:
        return self.own_format in TEXT_FORMATS

    @functools.cached_property
    def _target_column(self) -> str | None:
        field = self.layout.doc_to_target
        return templates.column_of(field) if isinstance(field, str) else None

    def text(self, doc: Document, *, may_be_label: bool = True) -> Any:
        """The question; or, where the choices are contexts, the index of the right one."""
        value, rendered = self._value("doc_to_text", doc)
        if not may_be_label:
            return str(value) if isinstance(value, int | float) else value
        if rendered and self.spec.doc_to_choice and _INDEX.fullmatch(value):
            return int(value)
        return value

    def target(self, doc: Document) -> Any:
        """As the data has it; but its choice's index, where `gold_indices` would misread that."""
        value, rendered = self._target_value(doc)
        if self.spec.doc_to_choice is None and self.layout.doc_to_choice is None:
            return value
        has_digits = isinstance(value, str) and _INDEX.fullmatch(value)
        if has_digits and rendered and self.spec.doc_to_choice is not None:
            value = int(value)
        if self.layout.doc_to_choice is None or self.choices_are_contexts or self.literal_targets:
            return value
        if self.label_kind == "index" and type(value) is int and not self._with_cells_filled(doc):
            return value  # The usual case, which needs no look at the choices.
        try:
            choices = self.choices(doc)
        except TaskError:
            return value  # Whatever needs the choices reports this.
        label = self._with_gaps(doc, Label(value, choices))
        if isinstance(value, list):
            golds = [self._gold(one, label.choices) for one in label.value]
            return [_unless_misread(*pair, choices) for pair in zip(value, golds, strict=True)]
        gold = self._gold(label.value, label.choices)
        if has_digits and self.spec.own_format in TEXT_FORMATS:
            value = int(value)
        return _unless_misread(value, gold, choices)

    def label(self, doc: Document) -> Label:
        """The target as the data has it, and the choices that it counts."""
        return self._with_gaps(doc, Label(self._target_value(doc)[0], self.choices(doc)))

    def choices(self, doc: Document) -> list[str]:
        is_constant = isinstance(self.layout.doc_to_choice, list)
        return list(self._constant_choices) if is_constant else self._read_choices(doc)

    @functools.cached_property
    def _constant_choices(self) -> list[str]:
        return self._read_choices({})

    def _read_choices(self, doc: Document) -> list[str]:
        value, rendered = self._value("doc_to_choice", doc)
        if isinstance(value, str):
            try:
                value = ast.literal_eval(value.strip())
            except _NOT_A_LITERAL:
                hint = "; build one inside the braces, as in {{[a, b]}}" if rendered else ""
                problem = f"expected a list, got {value[:80]!r}{hint}"
                raise self.error(problem, "doc_to_choice") from None
        value = list(value.values()) if isinstance(value, dict) else value
        if not isinstance(value, list | tuple) or not value:
            raise self.error(f"expected a list of choices, got {value!r:.80}", "doc_to_choice")
        for choice in value:
            if not isinstance(choice, str):
                problem = f"the choice {choice!r:.60} is not text; in YAML, put it in quotes"
                raise self.error(problem, "doc_to_choice")
            if self.own_format and not choice.strip():
                problem = "a choice is empty; leave such cells out with {{[a, b, c]|select|list}}"
                raise self.error(problem, "doc_to_choice")
        return list(value)

    def prefix(self, doc: Document) -> str:
        return self._value("gen_prefix", doc)[0] or ""

    def description(self, doc: Document) -> str:
        return self._value("description", doc)[0] or ""

    def gold_indices(self, target: Any, choices: list[str]) -> tuple[int, ...]:
        if type(target) is int and 0 <= target < len(choices):
            return (target,)
        indices = [_index_of(gold, choices) for gold in as_list(target)]
        # `in range` also accepts True and 1.0, as lm-eval's comparison does.
        if not indices or not all(
            isinstance(index, numbers.Real) and index in range(len(choices)) for index in indices
        ):
            raise self.error(_no_choice(target, choices), "doc_to_target")
        return tuple(map(int, indices))

    def answers(self, doc: Document, target: Any) -> tuple[Any, ...]:
        """Every reply that would be right."""
        if self.layout.doc_to_choice is not None:
            choices = self.choices(doc)
            return tuple(choices[index] for index in self.gold_indices(target, choices))
        if target is None or target == [] or (self.own_format and not str(target).strip()):
            raise self.error("the target is missing", "doc_to_target")
        cell = doc.get(self._target_column) if self._target_column else None
        if isinstance(target, str) and not isinstance(cell, (bool, float)):
            return (target,)
        targets = tuple(as_list(target))
        return _spellings(self.spec, targets, cell) if self._has_own_data else targets

    def check_question(self, doc: Document) -> None:
        """An empty cell in the user's own file still gives a prompt, which asks nothing."""
        field = self.layout.doc_to_text
        if not self.own_format or not isinstance(field, str):
            return
        names = {field} if field in doc else templates.variables(field) & doc.keys()
        empty = sorted(name for name in names if cells.is_blank(doc[name]))
        if len(empty) < len(names):  # The others, such as a passage or a hint, may be optional.
            empty = [name for name in empty if _QUESTION.fullmatch(name) and field.count(name) == 1]
        if empty:
            raise self.error(f"the question is missing: {empty[0]!r} is empty", "doc_to_text")

    def check_literals(self, doc: Document) -> list[str]:
        """One word that is no column is taken literally, which hides a typo. Returns warnings."""
        warnings = []
        for key in ("doc_to_text", "doc_to_target", "doc_to_choice"):
            word = getattr(self.layout, key)
            if not isinstance(word, str) or not word.isidentifier() or word in doc:
                continue
            problem = templates.no_column(word, doc)
            if key == "doc_to_target" and self.layout.doc_to_choice and word in self.choices(doc):
                continue
            unused = key == "doc_to_target" and self.spec.process_results and not self.fewshot
            if key != "doc_to_target" or (suggest(word, map(str, doc)) and not unused):
                raise self.error(f"{problem} (for the word itself, write {{{{'{word}'}}}})", key)
            warnings.append(f"{key} is the word {word!r} for every document: there is {problem}")
        return warnings

    def error(self, problem: str, key: str) -> TaskError:
        own = self.fewshot and key in (self.spec.source.values.get("fewshot_config") or {})
        keys = ("fewshot_config", key) if own else (key,)
        return self.spec.error(problem, *keys)

    def _value(self, key: str, doc: Document) -> tuple[Any, bool]:
        """The field's value, and whether a template made it."""
        field = getattr(self.layout, key)
        if isinstance(field, Function):
            value = cells.plain(field(cells.for_code(doc, self.all_text)))
            return (value.item() if getattr(value, "ndim", None) == 0 else value), False
        if not isinstance(field, str):
            return field, False
        if field in doc:
            left_to_code = key == "doc_to_target" and self.spec.process_results
            if self.own_format and cells.is_not_finite(doc[field]) and not left_to_code:
                raise self.error(f"{field!r} is {doc[field]}, which is not a finite number", key)
            may_hold_cells = self.fewshot or self.all_text
            return (cells.plain(doc[field]) if may_hold_cells else doc[field]), False
        try:
            render = templates.compile_template(field, self.own_format is None)
            return render(cells.for_template(doc) if self.all_text else doc), True
        except Invalid as error:
            raise self.error(str(error), key) from None

    def _target_value(self, doc: Document) -> tuple[Any, bool]:
        value, rendered = self._value("doc_to_target", doc)
        if rendered and self.list_targets and value.startswith("[") and value.endswith("]"):
            with suppress(*_NOT_A_LITERAL):
                value = ast.literal_eval(value)
        return (str(value) if isinstance(value, TypedFloat) else value), rendered

    def _with_gaps(self, doc: Document, label: Label) -> Label:
        """An index also counts the empty options that doc_to_choice leaves out.

        Filling the empty cells shows where they were, however they are left out.
        """
        if not cells.is_blank(label.value) and (filled := self._with_cells_filled(doc)):
            with suppress(TaskError):
                slots = self.choices(filled)
                kept = [slot for slot in slots if _GAP not in slot]
                if kept == label.choices and len(kept) < len(slots):
                    is_text = label.value in label.choices
                    return Label(label.value if is_text else self._target_value(filled)[0], slots)
        return label

    def _with_cells_filled(self, doc: Document) -> Document | None:
        """None unless doc_to_choice could be leaving out an empty cell."""
        field = self.layout.doc_to_choice
        if not isinstance(field, Function | str) or field in doc:
            return None
        filled = {column: _filled(value) for column, value in doc.items()}
        return filled if any(filled[column] is not doc[column] for column in doc) else None

    def _gold(self, value: Any, slots: Sequence[str]) -> int | None:
        """The index of the value's choice, among those slots that are not empty."""
        index = MATCHERS[self.label_kind](value, slots) if self.label_kind else None
        if index is None and cells.meaning(value) is not None:
            if self.label_kind and not self.fewshot:
                if self.allows_strays and not names_a_choice(Label(value, slots)):
                    return None
                raise self.error(_wrong_kind(value, slots, self.label_kind), "doc_to_target")
            index = self._number_alone(value, slots)
        if index is None:
            return None
        if _GAP in slots[index]:
            raise self.error(f"the target {value!r:.80} names an empty choice", "doc_to_target")
        return sum(_GAP not in slot for slot in slots[:index])

    def _number_alone(self, value: Any, choices: Sequence[str]) -> int | None:
        index = as_index(value, choices)
        if value not in choices:
            return index
        if self.all_text and index is not None and choices[index] != value:
            problem = f"{value} is an index and also a choice, in a column that holds both kinds"
            raise self.error(problem, "doc_to_target")
        return choices.index(value)


class _JsonBoolean(int):
    """Still a number, for a filter that maps replies to 0 and 1."""

    def __str__(self) -> str:
        return "true" if self else "false"


def _spellings(spec: TaskSpec, targets: tuple[Any, ...], cell: Any) -> tuple[Any, ...]:
    """Adds `true` to True, and 3 to 3.0. `cell` is what a target's text may have been made of."""
    others: list[Any] = []
    for target in targets:
        value = cell if isinstance(cell, bool | float) and target == str(cell) else target
        if isinstance(value, bool):
            others.append(_JsonBoolean(value))
        elif isinstance(value, float) and value.is_integer():
            others.append(int(value))
    if len(others) == len(targets) == 1 and any(m.name in _CLASS_METRICS for m in spec.metrics):
        return tuple(others)  # A document has one class.
    return (*targets, *others)


def _index_of(target: Any, choices: list[str]) -> Any:
    return choices.index(target) if isinstance(target, str) and target in choices else target


def _unless_misread(target: Any, gold: int | None, choices: list[str]) -> Any:
    return target if gold is None or _index_of(target, choices) == gold else gold


def _filled(value: Any) -> Any:
    if isinstance(value, list) and any(map(cells.is_blank, value)):
        return [_filled(item) for item in value]
    return _GAP if cells.is_blank(value) else value


def _no_choice(target: Any, choices: Sequence[str]) -> str:
    problem = f"the target {target!r:.80} is neither one of the choices {choices!r:.200}"
    return f"{problem} nor an index from 0 to {len(choices) - 1}"


def _wrong_kind(target: Any, choices: Sequence[str], kind: LabelKind) -> str:
    if not names_a_choice(Label(target, choices)):
        return _no_choice(target, choices)
    name = {"index": "an index from 0", "text": "one of its choices", "letter": "a letter"}[kind]
    return f"the target {target!r:.80} is not {name}, as the other documents' targets are"
