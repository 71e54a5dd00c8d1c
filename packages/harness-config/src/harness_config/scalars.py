"""Untyped text, from the command line or from YAML, as Python values."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

STOP_KEYS = ("until", "stop", "stop_sequences", "stop_strings")
# Values that only look like numbers: the revision 1.10 is not 1.1.
TEXT_KEYS = frozenset(
    {"api_key", "id", "model", "name", "peft", "pretrained", "revision", "subfolder", "token"}
    | {"include_path", "label", "task", "tasks", "tokenizer", "tokenizer_revision", *STOP_KEYS}
)
_WORDS = {"true": True, "false": False, "none": None, "null": None, "~": None}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30})")
_FLOAT = re.compile(r"[-+]?(((0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|[0-9]+e[-+][0-9]+)")
_PIECE = re.compile(r"""(?<=[=\[{(:,\s])(?:"(?:\\.|[^"\\])*+"?|'[^']*'?)|.""", re.DOTALL)


def parse_scalar(text: str, key: str = "") -> Any:
    """A boolean, None or a number where the text can be nothing else; otherwise the text."""
    lowered = text.lower()
    if lowered in _WORDS:
        return _WORDS[lowered]
    if key in TEXT_KEYS:
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(lowered) else text


def parse_pairs(text: str) -> dict[str, Any]:
    """`key=value,key=value`, where a value may be quoted, or a JSON or Python collection."""
    pairs = {}
    for number, pair in enumerate(filter(str.strip, split_at_outer_commas(text)), 1):
        key, equals, value = pair.partition("=")
        if not equals or not (key := key.strip()):
            # The text itself is left out: it may be a secret.
            raise ValueError(f"expected key=value,key=value or JSON; part {number} is neither")
        pairs[key] = _parse_value(key, value)
    return pairs


def split_at_outer_commas(text: str) -> list[str]:
    parts: list[list[str]] = [[]]
    depth = 0
    for piece in _PIECE.findall(text):
        depth += (piece in ("[", "{", "(")) - (piece in ("]", "}", ")"))
        if piece == "," and depth <= 0:
            parts.append([])
        else:
            parts[-1].append(piece)
    return ["".join(part) for part in parts]


def _parse_value(key: str, typed: str) -> Any:
    text = typed.strip()
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    if not quoted and not text.startswith(("[", "{", "(")):
        # A shell's $'\n' is a real newline, and part of a stop string.
        return parse_scalar(typed.strip(" ") if key in STOP_KEYS else text, key)
    with suppress(ValueError):
        return parse_literal(text)
    if text.startswith(("[", "{")):
        raise ValueError(f"{key} is neither JSON nor a Python literal; quote it if it is text")
    return text[1:-1] if quoted else text


def parse_literal(text: str) -> Any:
    """JSON, or Python's spelling of the same values, which lm-eval's command lines use."""
    with suppress(ValueError):
        return json.loads(text)
    try:
        with warnings.catch_warnings(action="ignore"):  # Of escapes such as a pattern's \d.
            return json.loads(json.dumps(ast.literal_eval(text.strip())))
    except (ValueError, SyntaxError, TypeError, MemoryError):
        raise ValueError("neither JSON nor a Python literal") from None
