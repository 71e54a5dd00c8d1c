"""Filters that a task's helper, or the running script, registers with lm-eval."""

import functools
import re
import sys
from typing import Any

import attrs

from harness_tasks.files.functions import Function
from harness_tasks.files.spec import TaskSpec

_REGISTRY = "lm_eval.api.registry"
_LM_EVALS_OWN = (
    *("regex", "multi_choice_regex", "regex_pos", "format_span", "map", "remove_whitespace"),
    *("take_first", "take_first_k", "majority_vote", "lowercase", "uppercase"),
)


@attrs.frozen(slots=False)
class RegisteredFilter(Function):
    """The class that lm-eval has under a name, once this function's module has run."""

    registered_as: str

    @functools.cached_property
    def target(self) -> Any:
        _ = Function(self.reference, self.folder).target
        with self.blamed():
            return sys.modules[_REGISTRY].get_filter(self.registered_as)


def registered_filter(spec: TaskSpec, name: str) -> RegisteredFilter | None:
    """It wins over a filter of ours whose name is free in lm-eval. Finding it runs no code."""
    if name in _LM_EVALS_OWN:
        return None
    registers = re.compile(rb"register_filter\(\s*['\"]%s['\"]" % re.escape(name.encode()))
    for function, _ in spec.functions:
        if function.file and registers.search(function.file.read_bytes()):
            return RegisteredFilter(function.reference, function.folder, name)
    if name in getattr(sys.modules.get(_REGISTRY), "filter_registry", ()):
        return RegisteredFilter(f"{_REGISTRY}.get_filter", spec.path.parent, name)
    return None
