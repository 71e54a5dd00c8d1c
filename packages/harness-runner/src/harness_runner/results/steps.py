"""A run's step and its training, as labels and paths tell them."""

import re
from pathlib import PurePath

from harness_config import EvaluatorConfig

_STEP = re.compile(
    r"(?:\A(?=\d+\Z)|(?P<word>step|checkpoint|ckpt|iter|epoch)[a-z]*[-_=]?)"
    r"(?:(?P<short>\d{1,9}(?:\.\d{1,6})?)(?P<unit>[km])(?![a-z])"
    r"|(?P<whole>\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d{1,15}))",
    re.IGNORECASE,
)
_UNITS = {"k": 10**3, "m": 10**6}


def step_in(label: str) -> int | None:
    """The step in a label such as step1000, checkpoint-500 or step-1.5k. An epoch comes second."""
    found = [*_STEP.finditer(label)]
    steps = [one for one in found if (one["word"] or "").lower() != "epoch"] or found
    return _number(steps[-1]) if steps else None


def with_plain_steps(path: str) -> str:
    """The path with step2M as step2000000, so that it sorts after step500k."""
    return _STEP.sub(lambda step: f"{step['word'] or ''}{_number(step)}", path)


def _number(step: re.Match[str]) -> int:
    if step["whole"]:
        return int(step["whole"].replace(",", ""))
    return round(float(step["short"]) * _UNITS[step["unit"].lower()])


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
