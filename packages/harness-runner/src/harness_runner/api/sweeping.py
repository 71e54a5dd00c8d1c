"""A sweep from Python. The `harness` command runs through it too."""

from collections.abc import Iterable
from typing import Any

from harness_config import ConfigError, EvaluatorConfig
from harness_runner.api.running import run_all
from harness_runner.results.runs import Runs


def sweep(
    config: EvaluatorConfig | None = None,
    *,
    plugins: Iterable[object] = (),
    keep_samples: bool = True,
    **settings: Any,
) -> Runs:
    """Evaluate each run of the config's `sweep`. One that breaks raises only after the others."""
    config = (config or EvaluatorConfig()).updated(settings)
    if config.sweep is None:
        raise ConfigError("name what to sweep, as in revision=step1000,step2000", key="sweep")
    return run_all(config, plugins, keep_samples)
