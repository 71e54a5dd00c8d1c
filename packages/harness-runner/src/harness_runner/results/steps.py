"""A run's step and its training, as labels and paths tell them."""

import re
from pathlib import PurePath

from harness_config import EvaluatorConfig

_STEP = re.compile(
    r"(?:\A(?=\d+\Z)|(step|checkpoint|ckpt|iter|epoch)[a-z]*[-_=]?)(\d{1,15})(k(?![a-z]))?", re.I
)


def step_in(label: str) -> int | None:
    """The step in a label such as step1000, checkpoint-500 or step-50k. An epoch comes second."""
    found = _STEP.findall(label)
    if not found:
        return None
    _, number, thousands = ([one for one in found if one[0].lower() != "epoch"] or found)[-1]
    return int(number) * (1000 if thousands else 1)


def training_of(config: EvaluatorConfig) -> str:
    """What the checkpoints of one training have in common: their path or name, less the step."""
    arguments = config.to_public_dict()["model_args"]
    revision = arguments.pop("revision", None)
    names = [value for _, value in sorted(arguments.items()) if isinstance(value, str)]
    places = [place for place in map(without_step, names) if place is not None]
    if places:
        return " ".join(dict.fromkeys(places))
    name = str(arguments.get("peft") or arguments.get("pretrained") or arguments.get("model") or "")
    # `out/final` belongs with `out/checkpoint-500`.
    return name if revision else "/".join(PurePath(name).parts[:-1])


def without_step(path: str) -> str | None:
    """The path less its part that tells the step, or None if no part does."""
    parts = PurePath(path).parts
    for place, part in reversed([*enumerate(parts)]):
        if found := _STEP.search(part):
            return "/".join(
                filter(None, (*parts[:place], part[: found.start()], *parts[place + 1 :]))
            )
    return None
