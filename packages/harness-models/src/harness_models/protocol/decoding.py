"""Generation settings, which mean the same on every backend."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs

from harness_config import STOP_KEYS, ConfigError

_LENGTH_KEYS = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")
_NUMBER_RANGES = {"temperature": (0, 1000), "top_p": (0, 1), "min_p": (0, 1), "top_k": (-1, 2**31)}
SETTING_NAMES = (*STOP_KEYS, "do_sample", *_LENGTH_KEYS, *_NUMBER_RANGES)
# Other programs' settings, with the values that ask for nothing but what is done here anyway.
_ALREADY_SO = {
    **dict.fromkeys(("n", "best_of", "num_return_sequences"), (1,)),
    **dict.fromkeys(("stream", "ignore_eos", "include_stop_str_in_output"), (False,)),
    "spaces_between_special_tokens": (False,),
    "skip_special_tokens": (True, False),  # False is given to keep think tags, which always stay.
}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_BACKSLASHES = re.compile(r"(\\+)([nrt])([a-z]*)")
# LaTeX's commands that start as a newline does. Any word after \r or \t is taken for one.
_LATEX = re.compile(
    r"n(abla|atural|e|earrow|eg|eq|ew[a-z]+|exists|[gl]eq|i|mid|u|warrow"
    r"|o(indent|limits|number|rm|rmalsize|t|tag|tin))|[rt][a-z]+"
)
# Between double quotes, JSON and YAML make control characters of \boxed, \end and \frac.
_CONTROLS = {"\a": "a", "\b": "b", "\x1b": "e", "\f": "f", "\v": "v"}
_CONTROL_WORD = re.compile(f"[{''.join(_CONTROLS)}](?=[a-z])")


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
        """Read `generation_kwargs` mappings, each one over the one before. None unsets."""
        kwargs = _merged(layers)
        until = tuple(kwargs.pop("until", ()))
        template_kwargs_in(kwargs)
        if type(seed := kwargs.get("seed", 0)) is not int:
            raise ConfigError(f"expected a whole number, got {seed!r}", key="seed")
        max_tokens = int(_number("max_gen_toks", kwargs.pop("max_gen_toks", 256), 1, 2**31))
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
        top_k = max(0, int(sampling.pop("top_k", 0)))
        return cls(until=until, max_tokens=max_tokens, top_k=top_k, extra=kwargs, **sampling)

    def for_engine(self) -> Self:
        """Without the settings that go into the draw's seed and the prompt."""
        spent = ("seed", "chat_template_kwargs")
        return attrs.evolve(self, extra={k: v for k, v in self.extra.items() if k not in spent})


def template_kwargs_in(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    kwargs = settings.get("chat_template_kwargs") or {}
    if not isinstance(kwargs, Mapping):
        raise ConfigError(f"expected a mapping, got {kwargs!r}", key="chat_template_kwargs")
    return kwargs


def _merged(layers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Each setting under one name."""
    merged: dict[str, Any] = {}
    for layer in layers:
        given = dict(layer)
        if stops := [_read_stops(given.pop(key), key) for key in STOP_KEYS if key in given]:
            given["until"] = [stop for some in stops for stop in some]
        if lengths := [given.pop(key) for key in _LENGTH_KEYS if key in given]:
            lengths.append(layers[0].get("max_gen_toks"))  # The model's default.
            given["max_gen_toks"] = next((n for n in lengths if n is not None), None)
        if given.get("temperature"):
            # An earlier layer's `do_sample: false` must not cancel a later temperature.
            merged.pop("do_sample", None)
        merged |= given
    return {k: v for k, v in merged.items() if v not in (None, *_ALREADY_SO.get(k, ()))}


def _number(key: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise ConfigError(f"expected a number from {low} to {high}, got {value!r}", key=key)
    return float(value)


def _read_stops(value: Any, key: str) -> list[str]:
    """As people type them: with escapes that no shell or parser has read, or in LaTeX."""
    stops = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(stop, str) for stop in stops):
        raise ConfigError(f"expected text, got {value!r}", key=key)
    return [_as_meant(stop) for stop in stops if stop]


def _as_meant(stop: str) -> str:
    stop = _BACKSLASHES.sub(_unescaped, stop)
    return _CONTROL_WORD.sub(lambda control: "\\" + _CONTROLS[control[0]], stop)


def _unescaped(found: re.Match[str]) -> str:
    backslashes, letter, rest = found.groups()
    if _LATEX.fullmatch(letter + rest):
        return found[0]
    if len(backslashes) % 2 == 0:
        return found[0][1:]  # Doubled, it stands for itself.
    return backslashes[:-1] + _ESCAPES[letter] + rest
