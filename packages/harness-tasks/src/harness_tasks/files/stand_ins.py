"""Modules of ours that a task's helper gets in place of the ones that it imports."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

_SQUAD_PACKAGE = "transformers.data.metrics"


@contextmanager
def standing_in(helper: Path | None) -> Iterator[None]:
    """They hold while the helper is imported, so no other code meets them."""
    modules = _stand_ins(helper.read_bytes()) if helper else {}
    before = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(before)


def _stand_ins(source: bytes) -> dict[str, Any]:
    modules: dict[str, Any] = {}
    if b'load("code_eval"' in source.replace(b"'", b'"'):  # It has no sandbox.
        modules["evaluate"] = _ours("code_eval")
    if _SQUAD_PACKAGE.encode() in source and not importlib.util.find_spec(_SQUAD_PACKAGE):
        squad = modules[f"{_SQUAD_PACKAGE}.squad_metrics"] = _ours("squad")
        modules[_SQUAD_PACKAGE] = SimpleNamespace(squad_metrics=squad)
    return modules


def _ours(name: str) -> ModuleType:
    return importlib.import_module(f"harness_tasks.ports.{name}")
