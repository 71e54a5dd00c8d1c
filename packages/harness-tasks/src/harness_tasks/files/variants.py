"""Variants, as in `name@generate`. Each is a function from a task's spec to another spec."""

from collections.abc import Callable
from typing import Any

import attrs

from harness_tasks.files.spec import FewshotSpec, MetricSpec, PipelineSpec, StepSpec, TaskSpec

PROMPT, CHOICES, ANSWER = "lettered_prompt", "lettered_choices", "lettered_answer"
"""The columns that each document gains."""
_READING = (
    StepSpec(function="answer_letter", options={"column": CHOICES}),
    StepSpec(function="take_first"),
)


def _generate(spec: TaskSpec) -> TaskSpec:
    """Asks for the letter alone. The reply may be long, since a reasoning model thinks first."""
    return attrs.evolve(
        _lettered(spec, "generate", reply_tokens=8192),
        letter_instruction="Reply with the letter of the best choice.\nAnswer:",
        continuation_kwargs={"until": ["\n\n"], "max_gen_toks": 64},  # A base model never stops.
    )


def _cot(spec: TaskSpec) -> TaskSpec:
    """Asks for reasoning, and then the letter."""
    lettered, solved = _lettered(spec, "cot", reply_tokens=16384), f"Answer: {{{{{ANSWER}[0]}}}}"
    return attrs.evolve(
        lettered,
        letter_instruction='Think it through, then end with the line "Answer: X", where X is the'
        " letter of the best choice.",
        fewshot_config=attrs.evolve(
            lettered.fewshot_config, doc_to_target=solved, target_delimiter="\n"
        ),
    )


VARIANTS: dict[str, Callable[[TaskSpec], TaskSpec]] = {"generate": _generate, "cot": _cot}


def split_variant(name: str) -> tuple[str, str | None]:
    base, _, variant = name.rpartition("@")
    return (base, variant) if base and variant in VARIANTS else (name, None)


def _lettered(spec: TaskSpec, variant: str, reply_tokens: int) -> TaskSpec:
    """An ordinary generation task, over documents that hold their lettered question."""
    if not spec.kind.has_choices:
        problem = f"@{variant} needs a multiple_choice task, and {spec.name} is {spec.output_type}"
        raise spec.error(problem, "output_type")
    if spec.process_results:
        problem = f"{spec.name} scores log-likelihoods in its own code, so it has no @{variant}"
        raise spec.error(problem, "process_results")
    layout: dict[str, Any] = attrs.asdict(FewshotSpec(doc_to_text=PROMPT, doc_to_target=ANSWER))
    layout = {key: value for key, value in layout.items() if hasattr(spec, key)}
    return attrs.evolve(
        spec,
        **layout,
        task=f"{spec.name}@{variant}",
        task_alias=spec.alias and f"{spec.alias}@{variant}",
        where=None,
        output_type="generate_until",
        fewshot_config=attrs.evolve(spec.fewshot_config, **layout),
        generation_kwargs={"until": [], "max_gen_toks": reply_tokens},
        fit_window=True,
        filter_list=(PipelineSpec(name="none", filter=_READING),),
        metric_list=(MetricSpec(metric="exact_match", options={"name": "acc"}),),
        original=spec,
    )
