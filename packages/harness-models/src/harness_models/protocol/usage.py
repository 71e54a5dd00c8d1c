"""Reads a call's `usage`, in OpenAI's form."""

from collections.abc import Mapping
from typing import Any

from harness_models.protocol.requests import Bill


class NoCountError(ValueError):
    """An entry is a number that no count of tokens could be."""


def bill_in(usage: Mapping[str, Any]) -> Bill:
    """OpenAI counts reasoning among the completion's tokens. Gemini and xAI count it apart."""
    read, written = count_in(usage, "prompt_tokens"), count_in(usage, "completion_tokens")
    if (reasoning := reasoning_tokens_in(usage)) > written:
        written += reasoning
    return Bill(1, read, max(written, count_in(usage, "total_tokens") - read if read else 0))


def reasoning_tokens_in(usage: Mapping[str, Any]) -> int:
    details = usage.get("completion_tokens_details") or {}
    return count_in(details, "reasoning_tokens") or count_in(usage, "reasoning_tokens")


def count_in(usage: Mapping[str, Any], name: str) -> int:
    count = float(usage.get(name) or 0)
    if not abs(count) < 2**32:
        raise NoCountError(f"usage.{name} is {count}, which is not a count of tokens")
    return max(0, int(count))
