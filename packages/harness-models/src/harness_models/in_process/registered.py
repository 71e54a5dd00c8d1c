"""A backend that an installed lm-eval knows by name: one of its own, or one that a script added."""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from harness_config import HarnessError, Message, ModelError, Prompt
from harness_config.secrets import redact
from harness_models.in_process.arguments import PythonArguments
from harness_models.in_process.lm import LMBackend
from harness_models.protocol.backend import ModelIdentity, ModelSettings
from harness_models.protocol.requests import Request, Response

_RANK_VARIABLES = ("WORLD_SIZE", "LOCAL_WORLD_SIZE", "RANK", "LOCAL_RANK")


def lm_eval_models() -> Any:
    """lm-eval's classes by name, each imported when it is looked up. Empty without lm-eval."""
    if not importlib.util.find_spec("lm_eval"):
        return {}
    importlib.import_module("lm_eval.models")  # This registers its own.
    return importlib.import_module("lm_eval.api.registry").model_registry


class RegisteredBackend:
    """Makes the `LM` object as lm-eval would, once it is needed, and asks it as any other."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        with self._blamed():
            self._class = lm_eval_models()[settings.model]

    def identity(self) -> ModelIdentity:
        """Only the class knows what it loads, so its stored responses are checked as a server's."""
        backend, given = self._settings.model, self._settings.model_args
        named = (given.get(key) for key in ("pretrained", "model"))
        name = next((redact(name) for name in named if isinstance(name, str)), backend)
        fingerprint = {"backend": backend, "arguments": redact(given, digests=True)}
        with suppress(OSError, TypeError):  # A class that was typed at a prompt has no source.
            fingerprint["code"] = hashlib.sha256(
                inspect.getsource(self._class).encode()
            ).hexdigest()
        return ModelIdentity(name, fingerprint, remote=True, is_program=True)

    def apply_chat_template(self, messages: Sequence[Message]) -> Prompt:
        with self._blamed():
            return self._adapter.apply_chat_template(messages)

    def check(self, requests: Sequence[Request]) -> None:
        if "_adapter" in vars(self):
            self._adapter.check(requests)

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Response]]:
        with self._blamed():
            yield from self._adapter.respond(requests)

    def close(self) -> None:
        vars(self).pop("_adapter", None)

    @functools.cached_property
    def _adapter(self) -> LMBackend:
        settings, torch = self._settings, sys.modules.get("torch")
        has_gpu = bool(torch and torch.cuda.is_available())
        if torch and settings.seed.torch is not None:
            torch.manual_seed(settings.seed.torch)
        # Only lm-eval's classes are known to take "auto", and on a CPU they exhaust the memory.
        is_shipped = any(c.__module__.startswith("lm_eval.models.") for c in self._class.__mro__)
        device = ("cuda" if has_gpu else "cpu") if settings.device == "auto" else settings.device
        size = settings.batch_limit or ("auto" if has_gpu and is_shipped else 1)
        arguments = dict(settings.model_args)
        if settings.trust_remote_code:
            arguments["trust_remote_code"] = True
        others = {k: v for k, v in (("device", device), ("batch_size", size)) if k not in arguments}
        with _without_launcher():
            model = self._class.create_from_arg_obj(arguments, others)
        return LMBackend(PythonArguments(pretrained=model, name=self.identity().name))

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except HarnessError:
            raise
        except Exception as error:
            problem = f"lm-eval's backend {self._settings.model} raised {type(error).__name__}"
            raise ModelError(f"{problem}: {error}", key="model") from error


@contextmanager
def _without_launcher() -> Iterator[None]:
    """A class that saw one would wait for its other ranks, which may never make a copy."""
    hidden = {name: os.environ.pop(name) for name in _RANK_VARIABLES if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
