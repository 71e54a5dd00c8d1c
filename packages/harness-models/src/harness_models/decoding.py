"""Generation settings, which mean the same on every backend."""

from collections.abc import Mapping
from typing import Any, Self

import attrs

from harness_config import ConfigError

_LENGTH_KEYS = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")
_NUMBER_RANGES = {"temperature": (0, 1000), "top_p": (0, 1), "min_p": (0, 1), "top_k": (-1, 2**31)}
SETTING_NAMES = ("until", "do_sample", *_LENGTH_KEYS, *_NUMBER_RANGES)


@attrs.frozen(kw_only=True, cache_hash=True)
class Decoding:
    until: tuple[str, ...] = ()
    max_tokens: int = 256
    temperature: float = 0.0
    """0 is greedy."""
    top_p: float = 1.0
    top_k: int = 0
    """0 is no bound."""
    min_p: float = 0.0
    extra: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    """Settings that only some backends have. A backend refuses those that it lacks."""

    @classmethod
    def from_kwargs(cls, *layers: Mapping[str, Any]) -> Self:
        """Read `generation_kwargs` mappings, each one over the one before."""
        kwargs: dict[str, Any] = {}
        for layer in layers:
            given = {key: value for key, value in layer.items() if value is not None}
            if lengths := [given.pop(key) for key in _LENGTH_KEYS if key in given]:
                given["max_gen_toks"] = lengths[0]
            if given.get("temperature"):
                # An earlier layer's `do_sample: false` must not cancel a later temperature.
                kwargs.pop("do_sample", None)
            kwargs |= given

        until = kwargs.pop("until", ())
        until = tuple(until) if isinstance(until, list | tuple) else (until,)
        if not all(isinstance(stop, str) for stop in until):
            raise ConfigError(f"expected text, got {until!r}", key="until")
        max_tokens = _number("max_gen_toks", kwargs.pop("max_gen_toks", 256), 1, 2**31)
        do_sample = kwargs.pop("do_sample", None)
        if not isinstance(do_sample, bool | None):
            raise ConfigError(f"expected true or false, got {do_sample!r}", key="do_sample")
        kwargs.setdefault("temperature", 1.0 if do_sample else 0.0)
        sampling = {
            key: _number(key, kwargs.pop(key), *bounds)
            for key, bounds in _NUMBER_RANGES.items()
            if key in kwargs
        }
        if do_sample is False or not sampling["temperature"]:
            sampling = {}
        return cls(
            until=tuple(filter(None, until)),
            max_tokens=int(max_tokens),
            temperature=sampling.get("temperature", 0.0),
            top_p=sampling.get("top_p", 1.0),
            top_k=max(0, int(sampling.get("top_k", 0))),
            min_p=sampling.get("min_p", 0.0),
            extra=kwargs,
        )


def _number(key: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise ConfigError(f"expected a number from {low} to {high}, got {value!r}", key=key)
    return float(value)
