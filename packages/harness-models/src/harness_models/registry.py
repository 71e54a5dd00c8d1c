"""The backends by name. Each is imported only when it is used."""

import pkgutil

from harness_config import EvaluatorConfig
from harness_models.protocol.backend import Backend, BackendFactory, ModelSettings

_SERVER = "api.backend:server_backend"


def _lazy(target: str, **options: bool) -> BackendFactory:
    def build(config: EvaluatorConfig) -> Backend:
        factory = pkgutil.resolve_name(f"harness_models.{target}")
        backend: Backend = factory(ModelSettings.of(config), **options)
        return backend

    return build


BACKENDS = {
    **dict.fromkeys(("hf", "hf-auto", "huggingface"), _lazy("hf.backend:HFBackend")),
    "vllm": _lazy("vllm.backend:VLLMBackend"),
    "local-completions": _lazy(_SERVER, hosted=False, chat=False),
    "local-chat-completions": _lazy(_SERVER, hosted=False, chat=True),
    "openai-completions": _lazy(_SERVER, hosted=True, chat=False),
    "openai-chat-completions": _lazy(_SERVER, hosted=True, chat=True),
    "python": _lazy("in_process.backend:python_backend"),
    "dummy": _lazy("dummy:DummyBackend"),
}


def lm_eval_backends() -> dict[str, BackendFactory]:
    """Those of an installed lm-eval, with any that the running script has registered there."""
    from harness_models.in_process.registered import lm_eval_models

    return dict.fromkeys(lm_eval_models(), _lazy("in_process.registered:RegisteredBackend"))
