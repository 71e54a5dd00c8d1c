"""One reader for each kind of setting. Each takes text or a Python value, or raises ValueError."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harness_config.errors import suggest
from harness_config.scalars import parse_literal, parse_pairs, parse_scalar
from harness_config.secrets import public_label

MAX_DEPTH = 16
TOO_DEEP = f"nested over {MAX_DEPTH} deep"
MAX_SAMPLES_BYTES = 16 * 1024**2
SWITCH_WORDS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


class Seeds(NamedTuple):
    """None leaves that generator unseeded."""

    random: int | None = 0
    numpy: int | None = 1234
    torch: int | None = 1234
    fewshot: int | None = 1234


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text, got {type(value).__name__}")
    return value


def label(value: Any) -> str:
    return public_label(text(value))


def backend(value: Any) -> str:
    return text(value)


def switch(value: Any) -> bool:
    if str(value).lower() not in SWITCH_WORDS:
        raise ValueError(f"expected true or false, got {value!r}")
    return SWITCH_WORDS[str(value).lower()]


def switch_or_name(value: Any) -> bool | str:
    return SWITCH_WORDS.get(str(value).lower(), str(value))


def whole_number(value: Any, minimum: int = 0) -> int:
    if not re.fullmatch(r"[0-9]{1,20}", str(value).strip()) or int(value) < minimum:
        raise ValueError(f"expected a whole number, {minimum} or more, got {value!r}")
    return int(value)


def count(value: Any) -> int:
    return whole_number(value, minimum=1)


def one_of(*choices: str) -> Callable[[Any], Any]:
    by_lowercase = {choice.lower(): choice for choice in choices}

    def read(value: Any) -> str:
        if str(value).lower() not in by_lowercase:
            listed = ", ".join(choices)
            raise ValueError(f"expected one of {listed}, got {value!r}{suggest(value, choices)}")
        return by_lowercase[str(value).lower()]

    vars(read)["choices"] = "|".join(choices)
    return read


def path(value: Any) -> Path:
    name = os.fspath(value) if isinstance(value, os.PathLike) else text(value)
    if not name or "\0" in name:
        raise ValueError(f"expected a path, got {value!r}")
    return Path(os.path.expanduser(name))


def paths(value: Any) -> tuple[Path, ...]:
    found: list[Any] = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        is_list = isinstance(entry, str) and not os.path.exists(path(entry))
        found += entry.split(os.pathsep) if is_list else [entry]
    return tuple(map(path, found))


def prompt_caching(value: Any) -> str:
    if isinstance(value, Mapping):  # The only form that lm-eval's config files can give.
        modes = {"delete_requests_cache": "delete", "rewrite_requests_cache": "refresh"}
        modes |= {"cache_requests": "true"}
        on = {one_of(*modes)(key) for key, item in value.items() if switch(item)}
        return next((mode for key, mode in modes.items() if key in on), "false")
    mode: str = one_of("false", "true", "refresh", "delete")(switch_or_name(value))
    return mode


def mapping(value: Any) -> Mapping[str, Any]:
    if isinstance(value, list | tuple):
        return {key: item for part in value for key, item in mapping(part).items()}
    if isinstance(value, str):
        value = parse_literal(value) if value.lstrip().startswith("{") else parse_pairs(value)
    if not isinstance(value, Mapping):
        raise ValueError(f"expected a mapping, got {type(value).__name__}")
    _refuse_deep_nesting(value, MAX_DEPTH)
    return dict(value)


def _refuse_deep_nesting(value: Any, room: int) -> None:
    if isinstance(value, Mapping | list | tuple):
        if not room:
            raise ValueError(TOO_DEEP)
        for item in value.values() if isinstance(value, Mapping) else value:
            _refuse_deep_nesting(item, room - 1)


def batch_size(value: Any) -> int | str:
    if re.fullmatch(r"auto(:[1-9][0-9]*)?", str(value).lower()):
        return "auto"
    if not re.fullmatch(r"[1-9][0-9]{0,8}", str(value)):
        raise ValueError(f"expected a number, auto or auto:N, got {value!r}")
    return int(value)


def limit(value: Any) -> int | float:
    number = parse_scalar(value) if isinstance(value, str) else value
    if isinstance(number, int | float) and not isinstance(number, bool):
        if 0 < number < 1:
            return float(number)
        if number >= 1 and number % 1 == 0:
            return int(number)
    raise ValueError(f"expected a count, or a fraction between 0 and 1, got {value!r}")


def count_or_share(value: Any) -> int | float:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,2}(\.[0-9]+)? ?%", value):
        return float(value[:-1]) / 100
    number = parse_scalar(value) if isinstance(value, str) else value
    if type(number) is int and number >= 0:
        return number
    if type(number) is float and 0 <= number < 1:
        return number
    raise ValueError(f"expected a count, or a share under 1 such as 0.02, got {value!r}")


def amount(value: Any) -> float:
    number = parse_scalar(value) if isinstance(value, str) else value
    if isinstance(number, bool) or not isinstance(number, int | float) or not 0 <= number < 1e12:
        raise ValueError(f"expected a number, 0 or more, with no currency sign, got {value!r}")
    return float(number)


def prices(value: Any) -> Mapping[str, float]:
    given = mapping(value)
    if given.keys() != {"input", "output"}:
        raise ValueError("expected both prices of a million tokens, as in input=2.5,output=10")
    return {key: amount(price) for key, price in given.items()}


def fraction(value: Any) -> float:
    number = parse_scalar(value) if isinstance(value, str) else value
    if isinstance(number, bool) or not isinstance(number, int | float) or not 0 <= number < 1:
        raise ValueError(f"expected 0 or more and under 1, such as 0.05 for 5%, got {value!r}")
    return float(number)


def samples(value: Any) -> Mapping[str, tuple[int, ...]]:
    if isinstance(value, os.PathLike) or (isinstance(value, str) and not re.search("[{=]", value)):
        try:
            with path(value).open("rb") as file:
                data = file.read(MAX_SAMPLES_BYTES + 1)
            if len(data) > MAX_SAMPLES_BYTES:
                raise ValueError(f"it is over {MAX_SAMPLES_BYTES // 1024**2} MiB")
            value = json.loads(data)
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot read {value} as JSON: {error}") from None
    picked = {}
    for task, ids in mapping(value).items():
        if not isinstance(ids, list | tuple | range) or not ids:
            raise ValueError(f"expected a list of document indices for {task!r}, got {ids!r}")
        picked[task] = tuple(sorted(set(map(whole_number, ids))))
    return picked


def seeds(value: Any) -> Seeds:
    parts = value if isinstance(value, list | tuple) else str(value).strip("[]").split(",")
    if len(parts) not in (1, 3, 4):
        raise ValueError(f"expected one seed or four (random, numpy, torch, few-shot): {value!r}")
    read = [None if parse_scalar(str(p).strip()) is None else whole_number(p) for p in parts]
    if any(seed >= 2**32 for seed in filter(None, read)):
        raise ValueError(f"seeds must be below 2**32, got {value!r}")
    return Seeds(*(read * 4 if len(read) == 1 else read))
