"""The `model_args` of a function or an object."""

import functools
import hashlib
import inspect
import uuid
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import attrs

from harness_config import ConfigError
from harness_models.protocol.backend import ModelIdentity


@attrs.frozen(kw_only=True)
class PythonArguments:
    pretrained: Any
    name: str | None = None
    revision: str | None = None
    """The caller's word for the state of its code. Only with it are responses ever reused."""
    num_concurrent: int = 16
    max_gen_toks: int | None = None

    def __attrs_post_init__(self) -> None:
        if self.num_concurrent < 1:
            raise ConfigError("expected 1 or more", key="model_args.num_concurrent")

    @property
    def model_name(self) -> str:
        return self.name or getattr(self.pretrained, "__name__", type(self.pretrained).__name__)

    def identity(self, *, starts_afresh: bool) -> ModelIdentity:
        version = {"revision": self.revision} if self.revision else {"run": uuid.uuid4().hex}
        if not self.revision:
            version["code"] = hashlib.sha256(
                repr(_definition(self.pretrained)).encode()
            ).hexdigest()
        fingerprint = {"backend": "python", **version}
        return ModelIdentity(self.model_name, fingerprint, self.revision, starts_afresh)


def _definition(model: Any) -> list[Any]:
    """Its source and its fixed texts. They tell another judge from the same one in a new run."""
    if isinstance(model, functools.partial):
        return [*_definition(model.func), *_fixed([*model.args, *model.keywords.values()])]
    found: list[Any] = []
    with suppress(OSError, TypeError, ValueError):
        if getattr(model, "__name__", "") == "<lambda>":  # Its source is all the line around it.
            code = model.__code__
            found += [code.co_code, code.co_names, *_fixed(code.co_consts)]
        else:
            found.append(inspect.getsource(model if inspect.isroutine(model) else type(model)))
        found += _fixed(inspect.getclosurevars(model).nonlocals.values())
    return found


def _fixed(values: Iterable[object]) -> list[object]:
    """A whole number may be a count of calls, and any other object may hold one."""
    return [value for value in values if isinstance(value, str | bool)]
