"""How a setting is declared. The YAML schema, all options and the reference derive from it."""

from collections.abc import Callable
from typing import Any

import attrs

from harness_config import values
from harness_config.errors import ConfigError


@attrs.frozen
class Setting:
    name: str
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
        return self.read in (values.mapping, values.names, values.paths)

    @property
    def may_nest(self) -> bool:
        return self.takes_many or self.read in (values.samples, values.seeds, values.prompt_caching)


def setting(default: Any, read: Callable[[Any], Any], help: str, short: str | None = None) -> Any:
    def convert(value: Any, field: "attrs.Attribute[Any]") -> Any:
        value = default if value is None else value
        try:
            return None if value is None else read(value)
        except ValueError as error:
            raise ConfigError(str(error), key=field.name) from None
        except RecursionError:
            raise ConfigError(values.TOO_DEEP, key=field.name) from None

    return attrs.field(
        default=default,
        converter=attrs.Converter(convert, takes_field=True),
        metadata={"setting": (default, read, help, short)},
    )


def settings_of(cls: type) -> dict[str, Setting]:
    fields = [field for field in attrs.fields(cls) if "setting" in field.metadata]
    return {field.name: Setting(field.name, *field.metadata["setting"]) for field in fields}
