"""How a setting is declared. The file's keys, all options and the reference derive from it."""

import enum
from collections.abc import Callable
from typing import Any

import attrs

from harness_config import entries, values
from harness_config.errors import ConfigError


class Affects(enum.Enum):
    """A mark in a setting's annotation. Commands, caches and gates choose settings by it."""

    TASKS = "which task files and datasets are used"
    DATA = "what a task's own code loads"
    PROMPTS = "which documents are evaluated, and their prompts"
    MODEL = "which model answers"
    LOADING = "what may run while the model or its tokenizer loads"
    RESPONSES = "how the model answers"
    COST = "what a run may spend"
    RESULTS = "how responses are scored, gated and saved"


_VALUE_NAMES: dict[Callable[[Any], Any], str] = {
    **dict.fromkeys((values.whole_number, values.count, values.limit, values.seeds), "N"),
    values.count_or_share: "N|FRACTION",
    values.mapping: "KEY=VALUE",
    values.path: "PATH",
    values.paths: "FOLDER",
    values.switch: "true|false",
    values.switch_or_name: "true|NAME",
    values.prompt_caching: "true|refresh|delete",
    values.samples: "JSON",
    values.batch_size: "N|auto",
    values.fraction: "FRACTION",
    values.amount: "MONEY",
    values.prices: "input=X,output=Y",
    values.backend: "BACKEND",
    entries.tasks: "NAME",
    entries.sweep: "KEY=A,B",
}


@attrs.frozen
class Setting:
    default: Any
    read: Callable[[Any], Any]
    help: str
    short_flag: str | None

    @property
    def is_switch(self) -> bool:
        """Its flag may stand alone, and then means true."""
        return self.read in (values.switch, values.switch_or_name, values.prompt_caching)

    @property
    def takes_many(self) -> bool:
        return self.read in (values.mapping, entries.tasks, values.paths)

    @property
    def may_nest(self) -> bool:
        others = (values.samples, values.seeds, values.prompt_caching, values.prices, entries.sweep)
        return self.takes_many or self.read in others

    @property
    def value_name(self) -> str:
        """What `--help` calls its value."""
        return _VALUE_NAMES.get(self.read) or str(getattr(self.read, "choices", "TEXT"))

    def convert(self, value: Any, field: "attrs.Attribute[Any]") -> Any:
        value = self.default if value is None else value
        try:
            return None if value is None else self.read(value)
        except ValueError as error:
            raise ConfigError(str(error), key=field.name) from None
        except RecursionError:
            raise ConfigError(values.TOO_DEEP, key=field.name) from None


def setting(default: Any, read: Callable[[Any], Any], help: str, short: str | None = None) -> Any:
    declared = Setting(default, read, help, short)
    converter = attrs.Converter(declared.convert, takes_field=True)
    return attrs.field(default=default, converter=converter, metadata={"setting": declared})
