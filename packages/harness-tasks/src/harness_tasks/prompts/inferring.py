"""Infers what a task file leaves unsaid from whole columns, whichever documents are evaluated."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import attrs

from harness_config import TaskError
from harness_tasks.files import cells, templates
from harness_tasks.files.cells import Document
from harness_tasks.files.functions import Function
from harness_tasks.files.sources import as_list
from harness_tasks.files.spec import TEMPLATE_KEYS, TaskSpec, each_document
from harness_tasks.prompts.choice_matching import (
    MATCHERS,
    Label,
    LabelKind,
    as_index,
    as_text,
    names_a_choice,
)
from harness_tasks.prompts.fields import Fields

_FIRST_ROWS = 50
_MOST = 0.75
"""The share of a column that a kind of label must fit. The rest is then taken for mistakes."""
_TOO_UNLIKELY = 0.005
_RIGHT_OR_WRONG = ("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match")
"""The metrics that can score a document with no right choice."""
_COUNTS_FROM_ZERO = re.compile(r"\.index\(|[-+] *[0-9]")
_GIVES_INDEX = re.compile(r"\| *int\b")


def fields_for(spec: TaskSpec, docs: Sequence[Document], own_format: str | None = None) -> Fields:
    """The task's fields, read as these documents show. Refuses columns that are ambiguous."""
    fields = Fields(spec, own_format=own_format or spec.own_format)
    if fields.all_text:
        _check_conditions(fields, docs)
    if spec.doc_to_choice is None:
        # As in lm-eval, the first document decides.
        (target,) = each_document(spec, fields.target, [(0, docs[0])])
        return attrs.evolve(fields, list_targets=isinstance(target, list))
    (text,) = each_document(spec, fields.text, [(0, docs[0])])
    if isinstance(text, int) and spec.kind.has_choices:
        # A number is a question like any other, where it is the target that names the choice.
        named = [names_a_choice(label) for label in _labels(fields, docs[:_FIRST_ROWS])]
        if sum(named) <= len(named) / 2:
            return attrs.evolve(fields, choices_are_contexts=True)
    if not spec.has_own_data:
        # Published data keeps lm-eval's reading where that works, and its few faulty rows.
        first, literal = docs[:_FIRST_ROWS], attrs.evolve(fields, literal_targets=True)
        sound = sum(map(names_a_choice, _labels(fields, first)))
        counts_right = all(metric.kind in _RIGHT_OR_WRONG for metric in spec.metrics)
        fields = attrs.evolve(fields, allows_strays=counts_right and sound >= _MOST * len(first))
        if all(_names_its_choice(literal, doc) for doc in first):
            return attrs.evolve(fields, literal_targets=True)
    return attrs.evolve(fields, label_kind=_label_kind(fields, docs))


def example_fields(fields: Fields) -> Fields:
    """Few-shot examples are too few to judge, so they follow the documents where they can."""
    spec, own = fields.spec, fields.spec.fewshot_config
    alike = (own.doc_to_target, own.doc_to_choice) == (spec.doc_to_target, spec.doc_to_choice)
    if alike and not (own.samples is not None and fields.label_kind == "index"):
        return attrs.evolve(fields, fewshot=True)
    return attrs.evolve(fields, fewshot=True, label_kind=None)


def _names_its_choice(fields: Fields, doc: Document) -> bool:
    """A boolean does not: as an index, true would pick "False" from ["True", "False"]."""
    try:
        fields.gold_indices(target := fields.target(doc), fields.choices(doc))
    except TaskError:
        return False
    return not isinstance(target, bool)


def _labels(fields: Fields, docs: Sequence[Document]) -> list[Label]:
    found = []
    for doc in docs:
        with suppress(TaskError):  # A faulty document is refused only if it is evaluated.
            value, choices = fields.label(doc)
            found += [Label(one, choices) for one in as_list(value) if not cells.is_blank(one)]
    return found


def _label_kind(fields: Fields, docs: Sequence[Document]) -> LabelKind | None:
    """None for a column of mixed kinds."""
    field = fields.spec.doc_to_target
    if fields.spec.process_results or not isinstance(field, str | Function):
        return None
    # Most columns show at once that they can only be indices, which saves reading the rest.
    first = _labels(fields, docs[:_FIRST_ROWS])
    if _has_zero(first) and _fits(as_index, first) == len(first) and not _fits(as_text, first):
        return "index"
    labels = _labels(fields, docs)
    is_typed = isinstance(field, Function) or (field in docs[0] and not fields.all_text)
    template = field if isinstance(field, str) and templates.is_template(field) else ""
    from_zero = _COUNTS_FROM_ZERO.search(template)
    stated = None
    if is_typed and all(isinstance(label.value, str) for label in labels):
        stated = "text"
    elif from_zero or _GIVES_INDEX.search(template) or isinstance(field, Function):
        stated = "index"
    fits = {kind: _fits(match, labels) for kind, match in MATCHERS.items()}
    best = max(fits, key=lambda kind: (fits[kind], kind == stated))
    from_one = 0 if _has_zero(labels) else _fits(functools.partial(as_index, first=1), labels)
    if best == "text" and fits["text"] >= max(from_one, 1):
        if stated != "text" and fits["text"] in (fits["index"], from_one):
            _refuse_ambiguity(fields, labels, first=0 if fits["text"] == fits["index"] else 1)
    elif from_one and not from_zero and (evidence := _evidence_of_counting_from_one(labels)):
        name = _variable(fields)
        problem = (
            f"indices start at 0, but no target is 0, and {evidence}; if they count from 1, write "
            f'"{{{{{name}|int - 1}}}}", and otherwise "{{{{{name}|int + 0}}}}"'
        )
        raise fields.error(f"{fields.spec.name}: {problem}", "doc_to_target")
    return best if fits[best] else None


def _has_zero(labels: Sequence[Label]) -> bool:
    return any(cells.meaning(label.value) == 0 for label in labels)


def _fits(match: Callable[..., int | None], labels: Sequence[Label]) -> int:
    """How many labels name a choice this way; 0, and quickly, unless that is most of them."""
    misses = 0
    for label in labels:
        misses += match(*label) is None
        if misses > (1 - _MOST) * len(labels):
            return 0
    return len(labels) - misses


def _refuse_ambiguity(fields: Fields, labels: Sequence[Label], first: int) -> None:
    for value, choices in labels:
        index, text = as_index(value, choices, first), as_text(value, choices)
        if index is not None and text is not None and choices[index] != choices[text]:
            name, listed = _variable(fields), _choices_expression(fields)
            problem = (
                f"{value} is an index and also a choice, as the other targets are; write "
                f'"{{{{{listed}.index({name}|string)}}}}" for the choice, or "{{{{{name}|int}}}}" '
                f'for an index from 0, or "{{{{{name}|int - 1}}}}" for one from 1'
            )
            raise fields.error(f"{fields.spec.name}: {problem}", "doc_to_target")


def _evidence_of_counting_from_one(labels: Sequence[Label]) -> str | None:
    for value, choices in labels:
        if cells.meaning(value) == len(choices):
            return f"one is {value} with {len(choices)} choices"
    chance = math.prod(1 - 1 / len(label.choices) for label in labels)
    # A column of one value is a set with one class, or with the right choice always in one place.
    varies = len({cells.meaning(label.value) for label in labels}) > 1
    return f"there are {len(labels):,}" if varies and chance < _TOO_UNLIKELY else None


def _variable(fields: Fields) -> str:
    """What a template would call the column of targets."""
    field = fields.spec.doc_to_target
    if not isinstance(field, str):
        return "COLUMN"
    names = list(templates.variables(field)) if templates.is_template(field) else [field]
    return re.sub(r"\W+", "_", names[0]) if len(names) == 1 else "COLUMN"


def _choices_expression(fields: Fields) -> str:
    field = fields.spec.doc_to_choice
    if isinstance(field, list | dict):
        return repr(fields.choices({}))
    if isinstance(field, str) and (inner := re.fullmatch(r"\{\{([^{}]*)\}\}", field.strip())):
        return f"({inner[1].strip()})"
    return field if isinstance(field, str) and field.isidentifier() else "CHOICES"


def _check_conditions(fields: Fields, docs: Sequence[Document]) -> None:
    """In a column that holds more than numbers, `{% if c %}` may only ask whether c is filled."""
    for key in TEMPLATE_KEYS:
        field = getattr(fields.spec, key)
        for name in sorted(templates.conditions(field)) if isinstance(field, str) else ():
            meanings = [cells.meaning(doc.get(name)) for doc in docs]
            if None in meanings and 0 in meanings:
                doc_id = meanings.index(0)
                problem = (
                    f"{fields.spec.name}, document {doc_id}: `if {name}` is ambiguous for the cell "
                    f"{docs[doc_id][name]!r}, as other cells of {name} are empty or text; "
                    f"write `if {name} != ''` or `if {name} == 1`"
                )
                raise fields.error(problem, key)
