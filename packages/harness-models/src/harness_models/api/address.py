"""Where a server is, and the secrets that it is sent."""

import base64
import hashlib
import json
import os
import re
from typing import Self
from urllib.parse import parse_qsl, quote_plus, unquote, urlsplit

import attrs

from harness_config import ConfigError
from harness_config.secrets import is_secret, scrub
from harness_models.api.arguments import ServerArguments

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SIGNATURE = re.compile(r"sig|code|.*signature")  # Of a signed URL, or an Azure function.
_CHOICE_OF_MODEL = re.compile(r"\b(model|deployment|route|routing|virtual)\b")


@attrs.frozen
class Address:
    root: str
    """Such as `http://host:8000/v1`. It holds no secret."""
    query: dict[str, str] = attrs.field(repr=False)
    headers: dict[str, str] = attrs.field(repr=False)
    login: tuple[str, ...] = attrs.field(repr=False)

    @classmethod
    def of(cls, arguments: ServerArguments, endpoint: str) -> Self:
        """`endpoint` is the last part of the URL, which `base_url` may leave out."""
        try:
            url = urlsplit(arguments.base_url.strip())
            usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            usable = False
        if not usable or "@" in url.fragment:
            problem = "expected the server's address, such as http://127.0.0.1:8000/v1"
            if "@" in arguments.base_url:
                problem += "; in a password, write # as %23, / as %2F and ? as %3F"
            raise ConfigError(problem, key="model_args.base_url")

        path = url.path.rstrip("/") or "/v1"
        if suffix := re.search(r"/((chat/)?completions)$", path):
            if suffix[1] != endpoint:
                problem = f"ends in /{suffix[1]}, but this backend calls /{endpoint}"
                raise ConfigError(problem, key="model_args.base_url")
            path = path[: suffix.start()]
        login = (unquote(url.username or ""), unquote(url.password or ""))
        root = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}"
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        return cls(root, query, _headers(arguments, login), login)

    def beside_api(self, path: str) -> str:
        """The URL of one of the server's own paths, which lie outside `/v1`."""
        return f"{self.root.removesuffix('/v1')}/{path}"

    def deployment(self, *, hosted: bool) -> str | None:
        """A digest of the headers and query fields that may choose the model that answers."""
        lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines() if hosted else []
        ambient = [line.partition(":")[::2] for line in lines]
        fields = [*ambient, *self.headers.items(), *self.query.items()]
        choosing = sorted(field for field in fields if not _is_credential(*field))
        if not choosing:
            return None
        # A password's hash, since a secret may go by any name.
        text = json.dumps(choosing).encode()
        return hashlib.scrypt(text, salt=self.root.encode(), n=2**14, r=8, p=1).hex()

    def scrub(self, text: str) -> str:
        """Unlike the config's own, this knows the secrets that came from the environment."""
        query = [*self.query.values(), *map(quote_plus, self.query.values())]
        return scrub(text, {"headers": self.headers, "password": [*self.login, *query]})


def _is_credential(name: str, value: str) -> bool:
    """Whether it only says who calls. `x-routing-key` looks like one, but says what is called."""
    words = name.lower().replace("_", "-")
    if _CHOICE_OF_MODEL.search(words):
        return False
    return is_secret(name, value.strip()) or bool(_SIGNATURE.fullmatch(words))


def _headers(arguments: ServerArguments, login: tuple[str, str]) -> dict[str, str]:
    key = arguments.api_key
    if arguments.api_key_env and not (key := os.environ.get(arguments.api_key_env, "").strip()):
        # Someone may have put the key itself here, so only a variable's usual spelling is shown.
        named = re.fullmatch(r"[A-Z_]{1,40}", arguments.api_key_env)
        variable = named[0] if named else "that api_key_env names"
        raise ConfigError(f"the environment variable {variable} is not set", key="model_args")
    if key and any(login):
        problem = "holds a login, which cannot be sent together with an API key"
        raise ConfigError(problem, key="model_args.base_url")

    headers = {}
    if key:
        headers["authorization"] = f"Bearer {key.strip()}"
    if any(login):
        headers["authorization"] = f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"
    for name, value in arguments.header.items():
        if str(name).lower() in headers:
            raise ConfigError("would replace the API key or login", key="model_args.header")
        headers[str(name).lower()] = str(value).strip()
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            problem = "the API key or a header holds a line break or a character outside ASCII"
            raise ConfigError(problem, key="model_args")
    return headers
