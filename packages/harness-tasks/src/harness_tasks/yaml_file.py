"""Reads one YAML file, within limits, and finds the line of a key."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from harness_config import TaskError
from harness_tasks.functions import Function

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_KEYS = 200
MAX_VALUES = 200_000
MAX_CHARACTERS = 16 * MAX_BYTES


class _Loader(yaml.CSafeLoader):
    def __init__(self, text: bytes, path: Path) -> None:
        super().__init__(text)
        self.path, self.depth = path, 0

    # The parser recurses in C and calls these two around each node; it has no limit of its own.
    def descend_resolver(self, *_: Any) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise TaskError(f"nested over {MAX_DEPTH} deep", file=self.path)

    def ascend_resolver(self) -> None:
        self.depth -= 1


def _construct_function(loader: _Loader, node: Any) -> Function:
    return Function(loader.construct_scalar(node), loader.path.parent)


_Loader.add_constructor("!function", _construct_function)


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # Asking for the limit at once would allocate it for each of thousands of files.
            text = file.read(8192)
            text += file.read(MAX_BYTES) if len(text) == 8192 else b""
    except OSError as error:
        raise TaskError(f"cannot read the file: {error.strerror}", file=path) from None
    if len(text) > MAX_BYTES:
        raise TaskError(f"over {MAX_BYTES >> 20} MiB; keep documents in a data file", file=path)
    return text


def parse(text: bytes, path: Path) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The mapping in the text, and a warning for each repeated key."""
    loader = _Loader(text, path)
    try:
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise TaskError("expected a mapping of keys, such as 'task: my_task'", file=path)
        warnings = _inspect(root, path)
        values = loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, path) from None
    except yaml.reader.ReaderError as error:
        raise TaskError(f"not UTF-8 text ({error.reason}); save it as UTF-8", file=path) from None
    except (ValueError, LookupError, AttributeError, OverflowError) as error:
        raise TaskError(f"not valid YAML: {error}; quote the value", file=path) from None
    if not isinstance(values, dict) or len(values) > MAX_KEYS:
        raise TaskError(f"expected a mapping of at most {MAX_KEYS} keys", file=path)
    return {str(key): value for key, value in values.items()}, warnings


def line_of(path: Path, keys: Sequence[str | int]) -> int | None:
    """The line of the innermost of these nested keys that the file has."""
    try:
        node, line = _Loader(read_bytes(path), path).get_single_node(), None
    except (TaskError, yaml.YAMLError):
        return None
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            found = [pair for pair in node.value if pair[0].value == str(key)]
        elif isinstance(node, yaml.SequenceNode) and isinstance(key, int):
            found = [(item, item) for item in node.value[key : key + 1]]
        else:
            break
        if not found:
            break
        line, node = found[-1][0].start_mark.line + 1, found[-1][1]
    return line


def _inspect(root: yaml.Node, path: Path) -> tuple[str, ...]:
    """Walk the tree as its aliases expand, before anything is built from it."""
    warnings: dict[str, None] = {}
    level, values, characters = [root], 0, 0
    for _ in range(MAX_DEPTH):
        below: list[yaml.Node] = []
        for node in level:
            if isinstance(node, yaml.ScalarNode):
                characters += len(node.value)
            elif isinstance(node, yaml.SequenceNode):
                below += node.value
            else:
                below += [part for pair in node.value for part in pair]
                warnings |= dict.fromkeys(_repeated_keys(node, path))
            if values + len(below) > MAX_VALUES or characters > MAX_CHARACTERS:
                problem = f"over {MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MiB"
                raise TaskError(f"{problem} once its aliases are expanded", file=path)
        if not below:
            return tuple(warnings)
        level, values = below, values + len(below)
    raise TaskError(f"nested over {MAX_DEPTH} deep", file=path)


def _repeated_keys(mapping: yaml.Node, path: Path) -> list[str]:
    seen, warnings = set(), []
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                place = f"{path}:{key.start_mark.line + 1}"
                warnings.append(f"{place}: {key.value}: the key is repeated; the last one wins")
            seen.add(key.value)
    return warnings


def _syntax_error(error: yaml.MarkedYAMLError, text: bytes, path: Path) -> TaskError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    shown = b"".join(text.splitlines()[line - 1 : line])
    problem = f"not valid YAML: {error.problem} {error.context or ''}".rstrip()
    if shown.lstrip(b" ").startswith(b"\t"):
        problem += "; indent with spaces, not tabs"
    elif b": {{" in shown or shown.count(b": ") > 1:
        problem += "; put the value in quotes"
    return TaskError(problem, file=path, line=line)
