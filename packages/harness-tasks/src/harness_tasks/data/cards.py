"""A dataset card: the YAML atop README.md that lists a dataset's configs, files and columns.

huggingface_hub's reader of cards would add a tenth of a second to every start, and `datasets`'
reader of their columns a whole second. The tests compare this one with both.
"""

import functools
import re
from pathlib import Path
from typing import Any

import attrs
import yaml

from harness_config import MissingDataError, TaskError, suggest
from harness_tasks.files import yaml_file
from harness_tasks.files.sources import as_list
from harness_tasks.files.spec import TaskSpec

_FRONT_MATTER = re.compile(r"\s*---\n(.*?)\n---[ \t]*$", re.DOTALL | re.MULTILINE)


@attrs.frozen
class Card:
    configs: dict[str, dict[str, Any]] = attrs.field(factory=dict)
    features: dict[str, Any] = attrs.field(factory=dict)
    """By config, the columns that `datasets` casts its files to."""

    @property
    def default_config(self) -> str | None:
        defaults = (
            name
            for name, config in self.configs.items()
            if len(self.configs) == 1 or name == "default" or config.get("default")
        )
        return next(defaults, None)

    def config_name(self, spec: TaskSpec) -> str | None:
        return spec.dataset_name or self.default_config

    def patterns(self, name: str | None) -> dict[str, list[str]]:
        """Each split's file patterns; none if the config takes more than that to read."""
        config = self.configs.get(name or "", {})
        listed = config.get("data_files")
        if config.keys() - {"config_name", "data_files", "default"} or not isinstance(listed, list):
            return {}
        if not all(isinstance(entry, dict) and {"split", "path"} <= set(entry) for entry in listed):
            return {}
        return {str(entry["split"]): list(map(str, as_list(entry["path"]))) for entry in listed}

    def checked_config_name(self, spec: TaskSpec, folder: Path) -> str:
        name = self.config_name(spec)
        listed = f"; it has {', '.join(list(self.configs)[:20])}"
        if name is None:
            raise spec.error(f"{folder} needs a dataset_name{listed}", "dataset_path")
        if name not in self.configs:
            problem = f"{folder} has no config {name!r}{suggest(name, self.configs) or listed}"
            raise spec.error(problem, "dataset_name", kind=MissingDataError)
        return name

    def needs_cast(self, name: str, file: Path) -> bool:
        """Whether it gives the columns other types than this Parquet file does."""
        import pyarrow.parquet

        if name not in self.features:
            return False
        try:
            stored = pyarrow.struct(pyarrow.parquet.read_schema(file))
            return bool(stored != _arrow_type(self.features[name]))
        except (ValueError, TypeError, KeyError, OSError):
            return True


def read_card(folder: Path) -> Card | None:
    """None unless its README.md describes it as a dataset on the Hub, and is not just notes."""
    readme = folder / "README.md"
    return _read_card(readme, readme.stat().st_mtime_ns) if readme.is_file() else None


@functools.lru_cache(64)
def _read_card(readme: Path, _modified: int) -> Card | None:
    try:
        front_matter = _FRONT_MATTER.match(readme.read_text("utf-8-sig"))
        metadata = yaml_file.load(front_matter[1].encode(), readme) if front_matter else None
        if metadata is None:
            return None
        return Card(
            {str(config["config_name"]): config for config in metadata.get("configs") or []},
            {
                str(info.get("config_name", "default")): info["features"]
                for info in as_list(metadata.get("dataset_info") or [])
                if info.get("features")
            },
        )
    except UnicodeDecodeError:
        return None
    except (yaml.YAMLError, TaskError, ValueError, TypeError, KeyError, AttributeError):
        return Card()  # `datasets` gets the folder, and says what is wrong with it.


def _arrow_type(feature: Any) -> Any:
    """Raises ValueError for those that `datasets` decodes, such as images and JSON."""
    import pyarrow

    match feature:
        case str():
            return pyarrow.type_for_alias(feature)
        case [*fields]:
            return pyarrow.struct({f["name"]: _arrow_type(f) for f in fields})
        case {"sequence": [*fields]}:
            return pyarrow.struct({f["name"]: pyarrow.list_(_arrow_type(f)) for f in fields})
        case {"sequence": inner} | {"list": inner}:
            return pyarrow.list_(_arrow_type(inner))
        case {"dtype": inner} | {"struct": inner}:
            return _arrow_type(inner)
        case {"class_label": _}:
            return pyarrow.int64()
    raise ValueError(feature)
