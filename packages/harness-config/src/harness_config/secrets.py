"""Keeps API keys out of whatever is stored or printed."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

# People leave a password's #, / and ? unescaped. Only a port tells such a login from a host.
_LOGIN = r"[^/?#]*#\S*|[^/?#]*|[^/?#:\[]*:(?!\d+[/?])\S*"
_URL = re.compile(
    rf"\s*(?P<scheme>\w+://)((?P<login>{_LOGIN})@)?"
    r"(?P<place>[^?#\s]*+)(\?(?P<query>[^#\s]*+))?(#\S*+)?\s*"
)
_URL_WITHOUT_SCHEME = re.compile(r"(?<!\S)[^\s:/]+:(?!//)\S+@[\w.-]+(:\d|/)\S*")
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/?#@\s:]*:[^/?#@\s]+@")
_SECRET_VARIABLES = ("OPENAI_API_KEY", "HF_TOKEN", "WANDB_API_KEY")
_SHORTEST_SECRET = 6  # Masking a placeholder such as "x" would garble every message.

_WORD_BREAK = re.compile(r"[-_. ]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_PLACE_OF_ONE = re.compile(r"_(env|var|file|path|name)$")
_CREDENTIAL = re.compile(
    r"(^|_)(api|access|auth|bearer|hf|hub|private|secret|write)_?(key|token)(_|$)"
    r"|(^|_)(authorization|credentials?|pass(word|wd|phrase)|webhook|connection_string)(_|$)"
    r"|(^|_)(auth|auth_header|cookies?|jwt|pat|pwd|secrets?)$"
    r"|^(key|token)$"
)
# Any service's name may stand beside these two words, so it is the harmless uses that are listed.
_KEY_OR_TOKEN = re.compile(r"(^|_)(key|token)s?(_|$)")
_HARMLESS = re.compile(
    r"(^|_)(bos|eos|eot|pad|unk|sep|cls|mask|special|stop|start|end|prefix|suffix|think(ing)?"
    r"|reasoning|image|audio|video|max|min|answer|question|label|target|gold|choices?|context"
    r"|prompt|text|doc|input|output|column|field|sort|group|split|metric|score|primary|cache)"
    r"_(key|token)s?(_|$)|(^|_)id_key$|^key_mapping$"
)
_ONE_WORD = re.compile(r"((bearer|basic) )?[^\s<\[]\S{2,}", re.IGNORECASE)
_NO_PLAIN_WORD = re.compile(r"(?![A-Z]?[a-z_]+$)[^\s<\[]\S{5,}")
_RANDOM = re.compile(r"(?=\D*\d)[\w+/=.-]{32,}")
_ISSUED = re.compile(r"(sk-(\w+-){0,2}|hf_|gh[opsu]_|AIza)[A-Za-z0-9]{20}[\w-]*|AKIA[A-Z0-9]{16}")
_HEADER_LINE = re.compile(r"[\w-]+ ?[:=] ?\S.*|(bearer|basic) \S+|\{\s*[\"'].*", re.I | re.S)
_PAIR = re.compile(r"(?<![\w.-])([\w.-]+)=([^\s,;&]+)")


def redact(value: Any, *, digests: bool = False) -> Any:
    """A JSON-ready copy without secret keys, and without the login and query of any URL.

    With `digests`, those keys keep a digest. A cache key needs it: a name may only look secret.
    """
    if isinstance(value, Mapping):
        return {
            str(key): _digest(item) if is_secret(key, item) else redact(item, digests=digests)
            for key, item in value.items()
            if digests or not is_secret(key, item)
        }
    if isinstance(value, list | tuple):
        return [redact(item, digests=digests) for item in value]
    if isinstance(value, str):
        url = _URL.fullmatch(value)
        return url["scheme"] + url["place"] if url and (url["login"] or url["query"]) else value
    if value is None or isinstance(value, int | float):
        return value
    return os.fspath(value) if isinstance(value, os.PathLike) else f"<{type(value).__name__}>"


def scrub(text: str, settings: Mapping[str, Any]) -> str:
    """Mask in the text each secret that the settings or the environment hold, or that shows
    by its form: a URL's password, or a provider's key."""
    found = {*find(settings), *(os.environ.get(name, "") for name in _SECRET_VARIABLES)}
    for secret in sorted(found | set(map(unquote, found)), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _ISSUED.sub("***", _LOGIN_IN_URL.sub("***@", text))


def public_label(label: str) -> str:
    """A label names folders and rows, so it loses whatever shows by its form to be a secret."""
    label = re.sub(r"\b\w+://\S+", lambda url: redact(url[0]), label)
    label = _URL_WITHOUT_SCHEME.sub(lambda url: url[0].rpartition("@")[2].partition("?")[0], label)
    for secret in _packed_secrets(label):
        if len(secret) >= _SHORTEST_SECRET:
            label = label.replace(secret, "***")
    return _ISSUED.sub("***", label)


def find(value: Any, inside_secret: bool = False) -> Iterator[str]:
    """The texts that `redact` leaves out."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from find(item, inside_secret or is_secret(key, item))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find(item, inside_secret)
    elif inside_secret:
        yield from (str(value), str(value).rpartition(" ")[2])  # "Bearer KEY"
        yield from _packed_secrets(str(value))
    elif isinstance(value, str) and (url := _URL.fullmatch(value)):
        yield from (url["login"] or "").split(":")
        yield from (pair.partition("=")[2] or pair for pair in (url["query"] or "").split("&"))


def is_secret(key: object, value: object) -> bool:
    """Told by the name and, where that leaves doubt, by the value."""
    if not value or isinstance(value, bool):
        return False
    items = value if isinstance(value, list | tuple) else [value]
    return any(map(_looks_secret, items)) or _names_secret(str(key), value)


def _looks_secret(value: object) -> bool:
    return isinstance(value, str) and bool(
        _ISSUED.fullmatch(value) or _URL_WITHOUT_SCHEME.fullmatch(value) or _packed_secrets(value)
    )


def _packed_secrets(text: str) -> list[str]:
    """Those inside a value such as `model=judge,api_key=...`. A URL has its own rule."""
    if re.match(r"\s*\w+://", text) or re.search(r"(?<!,)\s", text):
        return []
    pairs = _PAIR.findall(text)
    return [value for name, value in pairs if value != "***" and _names_secret(name, value)]


def _names_secret(key: str, value: object) -> bool:
    name = _WORD_BREAK.sub("_", key).lower().rstrip("_0123456789")
    last_word = name.rpartition("_")[2]
    if _PLACE_OF_ONE.search(name):
        return False
    if _CREDENTIAL.search(name):
        return True
    items = value if isinstance(value, list | tuple) else [value]
    has_fields = any(isinstance(item, Mapping) for item in items)
    if last_word in ("header", "headers"):
        return has_fields or _holds(_HEADER_LINE, value)
    if last_word == "query":
        return has_fields or any(_PAIR.match(str(item)) for item in items)
    if last_word == "url":  # Where a malformed one's login or query ends is not known.
        texts = (item for item in items if isinstance(item, str))
        return any(re.search("[@?]", text) and not _URL.fullmatch(text) for text in texts)
    if not _KEY_OR_TOKEN.search(name):
        return False
    if _HARMLESS.search(name):
        return _holds(_RANDOM, value)
    return _holds(_ONE_WORD if last_word in ("key", "token") else _NO_PLAIN_WORD, value)


def _holds(pattern: re.Pattern[str], value: object) -> bool:
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return any(_holds(pattern, item) for item in items)
    is_long_number = isinstance(value, int) and value >= 10**7  # Too long for a count.
    return (isinstance(value, str) or is_long_number) and bool(pattern.fullmatch(str(value)))


def _digest(secret: Any) -> str:
    return hashlib.sha256(repr(secret).encode()).hexdigest()
