"""Gathers what the built-in and installed plugins provide."""

import difflib
import importlib
import inspect
from collections.abc import Iterable
from typing import Any

import pluggy

from harness_config import ConfigError, EvaluatorConfig, suggest
from harness_models import Backend, BackendFactory
from harness_models.registry import lm_eval_backends
from harness_runner.plugins import builtin, hooks
from harness_tasks import Registry

_HOOKS = [name for name in vars(hooks) if name.startswith("harness_")]


class _PluginManager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        """As in pytest, a function with a hook's name needs no decorator."""
        marked = super().parse_hookimpl_opts(plugin, name)
        if marked is not None or not name.startswith("harness_"):
            return marked
        near = difflib.get_close_matches(name, _HOOKS, n=1, cutoff=0.9)
        if near and near != [name] and inspect.isroutine(getattr(plugin, name)):
            raise ConfigError(f"unknown hook{suggest(name, near)}", key=name)
        return {} if near == [name] else None


class Extensions:
    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self.added: list[object] = []
        self._manager = _PluginManager("harness")
        self._manager.add_hookspecs(hooks)
        self._manager.register(builtin)
        try:
            self._manager.load_setuptools_entrypoints("harness")
        except (ImportError, pluggy.PluginValidationError) as error:
            raise ConfigError(f"an installed plugin does not load: {error}") from error
        for plugin in plugins:
            self.add(plugin)

    def add(self, plugin: object) -> None:
        """A module, its name, or an object."""
        try:
            plugin = importlib.import_module(plugin) if isinstance(plugin, str) else plugin
            if not self._manager.is_registered(plugin):
                name = getattr(plugin, "__name__", type(plugin).__name__)
                self._manager.register(plugin, name=f"{name} ({id(plugin):x})")
                self.added.append(plugin)
            self._manager.check_pending()
        except (ImportError, pluggy.PluginValidationError) as error:
            raise ConfigError(str(error), key="plugins") from None

    @property
    def registry(self) -> Registry:
        hook = self._manager.hook
        return Registry(
            metrics=_merged(hook.harness_metrics()),
            aggregations=_merged(hook.harness_aggregations()),
            filters=_merged(hook.harness_filters()),
        )

    def backend(self, config: EvaluatorConfig) -> Backend:
        factories: dict[str, BackendFactory] = _merged(self._manager.hook.harness_backends())
        if config.model not in factories:
            factories |= {k: v for k, v in lm_eval_backends().items() if k not in factories}
        if config.model not in factories:
            hint = suggest(config.model, factories) or f"; the backends are {', '.join(factories)}"
            raise ConfigError(f"unknown backend {config.model!r}{hint}", key="model")
        if config.replicas > 1 or config.ray_address:
            from harness_models.replicas.backend import Replicated

            return Replicated(factories[config.model], config)
        return factories[config.model](config)

    @property
    def has_own_sinks(self) -> bool:
        """Whether a plugin other than the built-in one may want the run's samples."""
        return len(self._manager.hook.harness_sinks.get_hookimpls()) > 1

    def sinks(self, config: EvaluatorConfig) -> list[hooks.Sink]:
        return [sink for sinks in self._manager.hook.harness_sinks(config=config) for sink in sinks]


def _merged(answers: list[Any]) -> dict[str, Any]:
    """pluggy calls the latest plugin first, and that one wins."""
    return {name: value for answer in reversed(answers) for name, value in answer.items()}
