"""How a task's replies are to be written: its generation settings, from all their layers."""

from collections.abc import Callable, Mapping
from typing import Any

from harness_config import EvaluatorConfig, Ruler
from harness_tasks import TaskSpec

_KEPT_FOR_THE_PROMPT = 4096


def generation_layers(
    spec: TaskSpec, config: EvaluatorConfig, starts_new_turn: bool, ruler: Callable[[], Ruler]
) -> list[Mapping[str, Any]]:
    """Each wins over the one before."""
    length, own = config.model_args.get("max_gen_toks"), spec.generation
    default = {} if length is None else {"max_gen_toks": length}
    if starts_new_turn and "until" not in (spec.generation_kwargs or {}):
        own = own | {"until": []}  # A turn ends itself, so the default stop would only cut it.
    if spec.continuation_kwargs and not starts_new_turn:
        own = {**own, **spec.continuation_kwargs}
    elif spec.fit_window and type(own.get("max_gen_toks")) is int:
        own = own | {"max_gen_toks": fitted(own["max_gen_toks"], ruler())}
    if spec.generation_kwargs is None or spec.fit_window:  # Then the task's are only defaults.
        return [own | default, config.gen_kwargs]
    return [default, own, config.gen_kwargs]


def fitted(reply_tokens: int, ruler: Ruler) -> int:
    """As many as the window leaves."""
    window = ruler.window
    return (
        min(reply_tokens, window - min(window // 2, _KEPT_FOR_THE_PROMPT))
        if window
        else reply_tokens
    )
