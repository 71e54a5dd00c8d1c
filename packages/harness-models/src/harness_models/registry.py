"""The built-in backends by name. Each is imported only when it is used."""

import pkgutil

from harness_config import EvaluatorConfig
from harness_models.backend import Backend, BackendFactory


def _lazy(target: str) -> BackendFactory:
    def build(config: EvaluatorConfig) -> Backend:
        factory: BackendFactory = pkgutil.resolve_name(f"harness_models.{target}")
        return factory(config)

    return build


BACKENDS = {
    **dict.fromkeys(("hf", "hf-auto", "huggingface"), _lazy("hf.backend:HFBackend")),
    "dummy": _lazy("dummy:DummyBackend"),
}
