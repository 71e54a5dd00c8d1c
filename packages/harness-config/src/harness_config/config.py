"""Every setting of a run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import attrs

from harness_config import entries, secrets, values
from harness_config.errors import ConfigError, suggest
from harness_config.settings import Affects, Setting, setting
from harness_config.values import Seeds


@attrs.frozen(kw_only=True, repr=False)
class EvaluatorConfig:
    """The settings of a run. Each field also takes the text that a command line would give it."""

    model: Annotated[str, Affects.MODEL] = setting(
        "hf",
        values.backend,
        "hf, vllm, local-completions, local-chat-completions, openai-completions,"
        " openai-chat-completions, dummy, or a plugin's.",
        "-M",
    )
    model_args: Annotated[Mapping[str, Any], Affects.MODEL] = setting(
        {}, values.mapping, "The backend's arguments, such as pretrained and dtype.", "-a"
    )
    sweep: entries.Sweep | None = setting(
        None, entries.sweep, "Run once for each value of a model argument, or each labelled model."
    )
    label: str | None = setting(None, values.label, "The run's name in tables and charts.")
    step: int | None = setting(
        None, values.whole_number, "Its training step, for charts and trackers."
    )
    tasks: Annotated[tuple[entries.TaskEntry, ...], Affects.TASKS] = setting(
        (),
        entries.tasks,
        "Task, group or tag names, wildcards, YAML paths, globs or folders.",
        "-t",
    )
    include_path: Annotated[tuple[Path, ...], Affects.TASKS] = setting(
        (), values.paths, "Folders of task files. They win over built-in tasks of that name."
    )
    dataset_root: Annotated[Path | None, Affects.TASKS] = setting(
        None, values.path, "A folder of datasets, searched before the Hugging Face Hub."
    )
    on_missing_data: Literal["fail", "skip"] = setting(
        "fail", values.one_of("fail", "skip"), "When a task's data is out of reach: fail or skip."
    )
    metadata: Annotated[Mapping[str, Any], Affects.DATA] = setting(
        {}, values.mapping, "Arguments for a task's custom_dataset, on top of model_args."
    )

    limit: Annotated[int | float | None, Affects.PROMPTS] = setting(
        None, values.limit, "Evaluate each task's first documents: a count or a fraction.", "-L"
    )
    subset: Annotated[int | None, Affects.PROMPTS] = setting(
        None, values.count, "Evaluate a seeded random sample of this many documents per task."
    )
    samples: Annotated[Mapping[str, tuple[int, ...]] | None, Affects.PROMPTS] = setting(
        None, values.samples, "Each task's document indices: a mapping or a JSON file.", "-E"
    )

    num_fewshot: Annotated[int | None, Affects.PROMPTS] = setting(
        None, values.whole_number, "Examples per prompt, unless the task's file sets 0.", "-f"
    )
    apply_chat_template: Annotated[bool | str, Affects.PROMPTS] = setting(
        False, values.switch_or_name, "Use the model's chat template: true or a template's name."
    )
    system_instruction: Annotated[str | None, Affects.PROMPTS] = setting(
        None, values.text, "Text that opens every prompt; the system message in a chat."
    )
    fewshot_as_multiturn: Annotated[bool | None, Affects.PROMPTS] = setting(
        None, values.switch, "Give each example its own chat turns. On by default in a chat."
    )
    gen_kwargs: Annotated[Mapping[str, Any], Affects.RESPONSES] = setting(
        {}, values.mapping, "Generation settings that override each task's generation_kwargs."
    )
    truncation: Annotated[Literal["left", "error"], Affects.RESPONSES] = setting(
        "left", values.one_of("left", "error"), "If a prompt is too long: cut its left, or error."
    )
    seed: Annotated[Seeds, Affects.PROMPTS] = setting(
        Seeds(), values.seeds, "One seed, or one each for random, numpy, torch and few-shot."
    )
    bootstrap_iters: Annotated[int, Affects.RESULTS] = setting(
        100_000, values.whole_number, "Bootstrap resamples; 0 turns standard errors off."
    )

    judge_model: Annotated[str | None, Affects.RESULTS] = setting(
        None, values.backend, "The backend that answers for the metric judge."
    )
    judge_model_args: Annotated[Mapping[str, Any], Affects.RESULTS] = setting(
        {}, values.mapping, "The judge's arguments, as in model_args."
    )
    prices: Annotated[Mapping[str, float] | None, Affects.COST] = setting(
        None, values.prices, "What a million of the model's input and output tokens cost."
    )
    judge_prices: Annotated[Mapping[str, float] | None, Affects.COST] = setting(
        None, values.prices, "The same for the judge."
    )
    max_cost: Annotated[float | None, Affects.COST] = setting(
        None, values.amount, "Stop at this spending. The same command then resumes."
    )
    max_failed: Annotated[int | float, Affects.RESULTS] = setting(
        0,
        values.count_or_share,
        "How many of a task's documents may get no response, and be wrong.",
    )
    device: str = setting("auto", values.text, "auto, cpu, cuda, cuda:N or another torch device.")
    batch_size: int | Literal["auto"] = setting(
        "auto", values.batch_size, "The most sequences to run at once, or auto.", "-b"
    )
    max_batch_size: int | None = setting(
        None, values.count, "An upper bound on batch_size, also when that is auto."
    )
    replicas: int = setting(1, values.count, "Copies of the model to run in parallel, on Ray.")
    ray_address: str | None = setting(None, values.text, "The Ray cluster that runs the replicas.")

    output_path: Annotated[Path | None, Affects.RESULTS] = setting(
        None, values.path, "The folder for results. An interrupted run resumes from it.", "-o"
    )
    log_samples: bool | None = setting(
        None,
        values.switch,
        "Save every prompt, reply and score under output_path. On by default in a paid run.",
        "-s",
    )
    predict_only: bool = setting(
        False, values.switch, "Save the replies without scoring them. Implies log_samples.", "-x"
    )
    use_cache: Path | None = setting(
        None, values.path, "An SQLite file that keeps responses across runs.", "-c"
    )
    stored_responses: Literal["check", "reuse", "refresh"] = setting(
        "check",
        values.one_of("check", "reuse", "refresh"),
        "Responses stored from a server: check a few first, reuse all, or refresh all.",
    )
    cache_requests: Literal["false", "true", "refresh", "delete"] = setting(
        "false",
        values.prompt_caching,
        "Keep built prompts across runs (true), rebuild them (refresh) or delete them.",
    )

    expect: Annotated[Mapping[str, Any], Affects.RESULTS] = setting(
        {}, values.mapping, "Bounds that scores must meet, by task or group and then by metric."
    )
    baseline: Annotated[Path | None, Affects.RESULTS] = setting(
        None, values.path, "An earlier run, saved with log_samples, to test for regressions."
    )
    tolerance: Annotated[float, Affects.RESULTS] = setting(
        0.05, values.fraction, "The drop that a pass must rule out. One point of accuracy is 0.01."
    )
    stop_early: bool = setting(
        False, values.switch, "Stop each task or group as soon as its gate's verdict is settled."
    )
    report: Annotated[Path | None, Affects.RESULTS] = setting(
        None, values.path, "Write an HTML report to this file."
    )

    wandb_args: Mapping[str, Any] = setting({}, values.mapping, "Arguments for wandb.init.")
    wandb_config_args: Mapping[str, Any] = setting(
        {}, values.mapping, "Entries added to the Weights & Biases run's config."
    )
    trackio_args: Mapping[str, Any] = setting({}, values.mapping, "Arguments for trackio.init.")
    hf_hub_log_args: Mapping[str, Any] = setting(
        {}, values.mapping, "Where on the Hugging Face Hub to upload results."
    )

    trust_remote_code: Annotated[bool, Affects.LOADING] = setting(
        False, values.switch, "Let a model's repository run its own code."
    )
    confirm_run_unsafe_code: Annotated[bool, Affects.TASKS] = setting(
        False, values.switch, "Allow tasks marked unsafe_code, which run what the model writes."
    )
    check_integrity: bool = setting(
        False, values.switch, "Before running, build the prompt of every document of every task."
    )
    write_out: bool = setting(
        False, values.switch, "Print each task's first prompts and targets.", "-w"
    )
    show_subtasks: Annotated[bool, Affects.RESULTS] = setting(
        False, values.switch, "List the tasks of each group, and not only its total."
    )
    job_summary: Annotated[bool, Affects.RESULTS] = setting(
        True, values.switch, "Under GitHub Actions, add the table and verdicts to the job summary."
    )
    show_config: bool = setting(False, values.switch, "Print every setting and where it was set.")
    verbosity: str = setting(
        "WARNING",
        values.one_of("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"),
        "The log level: DEBUG, INFO, WARNING, ERROR or CRITICAL.",
        "-v",
    )

    origins: Mapping[str, str] = attrs.field(factory=dict, eq=False)
    """The layer that set each key, where `load` built the config."""

    def __attrs_post_init__(self) -> None:
        if self.predict_only:
            object.__setattr__(self, "log_samples", True)
        if self.model.endswith("-chat-completions") and not self.apply_chat_template:
            object.__setattr__(self, "apply_chat_template", True)  # It takes nothing but chats.
        if self.max_cost is not None:
            self._check_cap()
        if self.log_samples and not self.output_path:
            key = "predict_only" if self.predict_only else "log_samples"
            raise ConfigError("needs output_path", key=key)
        if self.fewshot_as_multiturn and not self.apply_chat_template:
            raise ConfigError("needs apply_chat_template", key="fewshot_as_multiturn")
        if len(chosen := [key for key in _DOCUMENT_CHOICES if getattr(self, key)]) > 1:
            raise ConfigError(f"cannot be combined with {chosen[0]}", key=chosen[1])
        if self.predict_only and (self.expect or self.baseline):
            raise ConfigError("leaves no scores for expect or baseline", key="predict_only")
        if self.wandb_config_args and not self.wandb_args:
            raise ConfigError("needs wandb_args", key="wandb_config_args")

    def _check_cap(self) -> None:
        if not (self.output_path or self.use_cache):
            raise ConfigError("needs output_path or use_cache, to resume from", key="max_cost")
        if self.has_judge and not self.judge_prices:
            raise ConfigError(
                "needs judge_prices; for a free judge, input=0,output=0", key="max_cost"
            )
        if not (self.prices or self.judge_prices):
            raise ConfigError("needs prices", key="max_cost")

    @property
    def has_judge(self) -> bool:
        return bool(self.judge_model or self.judge_model_args)

    @property
    def multiturn(self) -> bool:
        """Whether few-shot examples become turns of a chat."""
        return bool(self.apply_chat_template) and self.fewshot_as_multiturn is not False

    @property
    def batch_limit(self) -> int | None:
        """The most sequences that a backend may run at once, if the user set a bound."""
        bounds = (self.batch_size, self.max_batch_size)
        return min((bound for bound in bounds if isinstance(bound, int)), default=None)

    def failures_allowed(self, documents: int) -> int:
        """`max_failed` as a count. A task needs at least one response."""
        is_share = isinstance(self.max_failed, float)
        allowed = round(self.max_failed * documents, 6) if is_share else self.max_failed
        return min(int(allowed), documents - 1)

    @classmethod
    def from_config(cls, path: Path | str) -> Self:
        return cls.load(path, {})

    @classmethod
    def load(cls, path: Path | str | None, flags: Mapping[str, Any]) -> Self:
        """Merge the command line over a YAML file over the defaults. Mappings merge by key."""
        from_file: dict[str, Any] = {}
        lines: dict[str, int] = {}
        if path is not None:
            from harness_config.yaml_file import read_config_file

            from_file, lines = read_config_file(Path(path), SETTINGS)
        flags = {key: None if _means_unset(key, value) else value for key, value in flags.items()}
        merged = _merge(from_file, flags)
        origins = {key: "command line" if key in flags else str(path) for key in merged}
        origins |= {k: f"command line over {path}" for k in flags if merged[k] is not flags[k]}
        try:
            return cls(**merged, origins=origins)
        except ConfigError as error:
            if error.key in from_file and error.key not in flags:
                error.file, error.line = path, lines[error.key]
            raise

    def updated(self, settings: Mapping[str, Any]) -> Self:
        """These settings over this config's, by the rules of `load`."""
        origins = {key: layer for key, layer in self.origins.items() if key not in settings}
        return type(self)(**_merge(self._values(), settings), origins=origins)

    def to_public_dict(self) -> dict[str, Any]:
        """Every setting as JSON values, with secrets left out."""
        return dict(secrets.redact(self._values()))

    def to_yaml(self) -> str:
        """A config file that gives these settings again, less their secrets."""
        public = self.to_public_dict()
        if self.samples:  # As one string, which is quick to read back however long it is.
            public["samples"] = json.dumps(self.samples, separators=(",", ":"))
        lines = []
        for key, value in public.items():
            note = "  # Secrets left out." if any(secrets.find(getattr(self, key))) else ""
            lines.append(f"{key}: {_yaml_value(value)}{note}\n")
        return "".join(lines)

    def describe(self) -> str:
        """The settings, each with the layer that set it."""
        defaults = EvaluatorConfig()
        lines = []
        for key, value in self.to_public_dict().items():
            unset = "default" if getattr(self, key) == getattr(defaults, key) else "Python"
            lines.append(f"{key}: {_yaml_value(value)}  # {self.origins.get(key, unset)}")
        return "\n".join(lines)

    def scrub(self, text: str) -> str:
        """The text with this config's secrets masked."""
        return secrets.scrub(text, self._values())

    def _values(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in SETTINGS}

    def __repr__(self) -> str:
        listed = ", ".join(f"{key}={value!r}" for key, value in self.to_public_dict().items())
        return f"EvaluatorConfig({listed})"


_FIELDS = [field for field in attrs.fields(EvaluatorConfig) if "setting" in field.metadata]
SETTINGS: dict[str, Setting] = {field.name: field.metadata["setting"] for field in _FIELDS}
SECTIONS = {
    "model": "The model",
    "tasks": "Tasks and documents",
    "num_fewshot": "Prompts and decoding",
    "judge_model": "A judge, and cost",
    "device": "Hardware",
    "output_path": "Saving and resuming",
    "expect": "Gates and the report",
    "wandb_args": "Trackers",
    "trust_remote_code": "Consent",
    "check_integrity": "Checks and output",
}
"""The headings in `--help`, each by its first setting."""
_DOCUMENT_CHOICES = ("limit", "subset", "samples")


def settings_affecting(*parts: Affects) -> list[str]:
    return [field.name for field in _FIELDS if any(part in get_args(field.type) for part in parts)]


def _merge(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(lower)
    if any(upper.get(key) for key in _DOCUMENT_CHOICES):
        # One choice of documents replaces another, however each is spelt.
        merged = {key: value for key, value in lower.items() if key not in _DOCUMENT_CHOICES}
    if lower.get("tasks") and isinstance(lower["tasks"], list | tuple):
        merged["tasks"] = [_overruled(entry, upper) for entry in lower["tasks"]]
    for key, value in upper.items():
        if key not in SETTINGS:
            raise ConfigError(f"unknown key{suggest(key, SETTINGS)}", key=key)
        by_key = SETTINGS[key].read is values.mapping and lower.get(key)
        merged[key] = [lower[key], value or {}] if by_key else value
    return merged


def _overruled(entry: Any, upper: Mapping[str, Any]) -> Any:
    """A later layer also wins over a task's own settings."""
    if not isinstance(entry, Mapping):
        return entry
    beaten = {"num_fewshot"} if upper.get("num_fewshot") is not None else set()
    if upper.keys() & _DOCUMENT_CHOICES:
        beaten.update(_DOCUMENT_CHOICES)
    kept = {key: value for key, value in entry.items() if key not in beaten}
    if kept.get("gen_kwargs") and upper.get("gen_kwargs"):
        kept["gen_kwargs"] = [kept["gen_kwargs"], upper["gen_kwargs"]]
    return kept


def _means_unset(key: str, value: Any) -> bool:
    optional = key in SETTINGS and SETTINGS[key].default is None
    return optional and isinstance(value, str) and value.lower() in ("none", "null")


def _yaml_value(value: Any) -> str:
    """JSON, which is YAML once the characters that YAML treats specially are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
