"""`wandb_args`: Weights & Biases."""

import json
from typing import Any

from harness_config import ConfigError, EvaluatorConfig, require_extra
from harness_runner.plugins.tracking import flat_scores, init_arguments, run_settings
from harness_runner.results.frames import sample_rows
from harness_runner.results.runs import RunResults
from harness_runner.storage.files import file_name
from harness_runner.storage.objects import to_builtin
from harness_runner.storage.results_file import to_mapping

# W&B would otherwise record the command line, which may hold an API key.
_PRIVATE = {"x_disable_meta": True, "disable_job_creation": True}
_COLUMNS = ("Task", "Version", "Filter", "Shots", "Documents", "Metric", "Value", "Stderr")


class WeightsAndBiases:
    def __init__(self, config: EvaluatorConfig) -> None:
        require_extra("wandb", needed_by="wandb_args")
        import wandb

        self._wandb = wandb
        self._arguments, self._step = init_arguments(
            wandb.init, config.wandb_args, "wandb_args", config.step
        )
        if isinstance(self._arguments.get("tags"), str):
            self._arguments["tags"] = [self._arguments["tags"]]
        given = self._arguments.pop("settings", None) or {}
        early = {k: v for k, v in self._arguments.items() if k in ("mode", "project", "resume")}
        try:
            self._settings = wandb.Settings(**_PRIVATE | early | given)
        except (ValueError, TypeError, wandb.Error) as error:
            raise ConfigError(config.scrub(str(error)), key="wandb_args") from None

    def __call__(self, results: RunResults) -> None:
        # A training loop's run is joined, and left open.
        joined = self._wandb.run
        run = joined or self._wandb.init(**self._arguments, settings=self._settings)
        try:
            self._log(run, results)
        finally:
            if joined is None:
                run.finish()

    def _log(self, run: Any, results: RunResults) -> None:
        settings = run_settings(results)
        settings |= settings["cli_configs"]["wandb_config_args"]
        run.config.update(settings, allow_val_change=True)
        rows = [
            [t.name, t.version, s.filter, t.num_fewshot, t.documents, s.metric, s.value, s.stderr]
            for t in results.tasks.values()
            for s in t.scores
        ]
        tables = {"evaluation/eval_results": self._wandb.Table(list(_COLUMNS), rows)}
        for task in results.tasks.values():
            if results.config.log_samples and (samples := list(sample_rows(task))):
                columns = list(dict.fromkeys(key for sample in samples for key in sample))
                cells = [[sample.get(key) for key in columns] for sample in samples]
                tables[f"{file_name(task.name)}_eval_results"] = self._wandb.Table(columns, cells)
        run.log(flat_scores(results) | tables, step=self._step)

        artifact = self._wandb.Artifact("results", type="eval_results")
        with artifact.new_file("results.json", mode="w", encoding="utf-8") as file:
            json.dump(to_mapping(results), file, indent=2, default=to_builtin)
        for path in results.files:
            if path.suffix == ".jsonl":
                artifact.add_file(str(path))
        run.log_artifact(artifact)
