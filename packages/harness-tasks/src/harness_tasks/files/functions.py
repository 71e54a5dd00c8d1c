"""What `!function module.name` refers to: checked without running it, imported when called."""

import ast
import functools
import hashlib
import importlib
import importlib.machinery
import importlib.util
import os
import random
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from harness_config import HarnessError, Seeds, TaskError, suggest
from harness_tasks.files.installed import antlr_fault, is_installed, lacks
from harness_tasks.files.stand_ins import standing_in

Import = tuple[int, str]
"""The number of leading dots, and the module's name."""
# With any of these, a module may define names that its text does not show.
_DYNAMIC = frozenset({"*", "globals", "locals", "setattr", "__getattr__"})


@attrs.frozen(slots=False)
class Function:
    reference: str
    folder: Path
    """Where the YAML file that names it lies."""

    def __str__(self) -> str:
        return f"!function {self.reference}"

    @property
    def module(self) -> str:
        return self.reference.rpartition(".")[0]

    @property
    def name(self) -> str:
        return self.reference.rpartition(".")[2]

    @functools.cached_property
    def file(self) -> Path | None:
        """The module's file beside the YAML. Without one, the module is an installed one."""
        file = self.folder / f"{self.module.replace('.', '/')}.py"
        return file if os.path.isfile(file) else None

    def check(self) -> list[str]:
        """Refuse a target that does not exist, running nothing. Returns warnings."""
        if not self.module or not all(self.reference.split(".")):
            raise TaskError(f"{self}: expected module.name, such as utils.process_docs")
        if self.file is None:
            package = self.module.partition(".")[0]
            if is_installed(package) or (package == "lm_eval" and self._lm_eval_home):
                return []
            near = suggest(self.module, (file.stem for file in self.folder.glob("*.py")))
            raise TaskError(f"{self}: no {self.module}.py in {self.folder}, nor installed{near}")
        names = _outline(self.file).names
        if self.name not in names and not names & _DYNAMIC:
            near = suggest(self.name, names)
            raise TaskError(f"{self}: {self.file} does not define {self.name!r}{near}")
        if fault := antlr_fault(self.file.read_bytes()):
            raise TaskError(f"{self}: {self.file} {fault}")
        return [*dict.fromkeys(self._missing_imports(self.file))]

    @functools.cached_property
    def target(self) -> Any:
        """The object itself. This runs its module."""
        self.check()
        with self.blamed():
            if importlib.util.find_spec("lm_eval") is None and (home := self._lm_eval_home):
                # Left empty: the packages' own start-up code needs all of lm-eval's dependencies.
                _add_package("lm_eval", home)
                _add_package("lm_eval.tasks", home / "tasks")
            module = _helper_module(self.file) if self.file else self.module
            if module not in sys.modules:
                with standing_in(self.file):
                    importlib.import_module(module)
            return getattr(importlib.import_module(module), self.name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with self.blamed():
            return self.target(*args, **kwargs)

    @contextmanager
    def running(self, seeds: Seeds) -> Iterator[None]:
        """For code that may shuffle: it does so in the same way in every process."""
        _ = self.target  # Its import, which happens only once, may draw numbers too.
        with seeded(seeds), self.blamed():
            yield

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report a crash as a TaskError at the last line that ran in the function's file."""
        try:
            yield
        except HarnessError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self.file)]
            problem = f"{self.reference} raised {type(error).__name__}: {error}"
            if package := _missing_package(error):
                problem = f"{self.reference} needs {lacks(package)}"
            raise TaskError(problem, file=self.file, line=lines[-1] if lines else None) from error

    @property
    def _lm_eval_home(self) -> Path | None:
        """Helpers in an lm-eval tasks folder import the package around them, installed or not."""
        if "lm_eval" not in self.folder.parts:
            return None
        home = next(p for p in (self.folder, *self.folder.parents) if p.name == "lm_eval")
        return home if (home / "__init__.py").is_file() else None

    def _missing_imports(self, start: Path) -> Iterator[str]:
        """Also of the helpers that this one imports, from beside it or from lm-eval's folder."""
        files, home = [start], self._lm_eval_home
        for file in files:  # The list grows as it is read.
            for level, module in _outline(file).always_imports:
                package = module.partition(".")[0]
                if level or (package == "lm_eval" and home):
                    base = file.parents[level - 1] if level else (home or file).parent
                    helper = base / f"{module.replace('.', '/')}.py"
                    if helper not in files and os.path.isfile(helper):
                        files.append(helper)
                elif not is_installed(package):
                    yield f"{file} imports {lacks(package)}"


def functions_in(value: Any, keys: tuple[Any, ...] = ()) -> Iterator[tuple[Function, Any]]:
    """Each function in a tree of mappings and lists, with the keys that lead to it."""
    if isinstance(value, Function):
        yield value, keys
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if not isinstance(item, str):
                yield from functions_in(item, (*keys, key))


def with_constants(value: Any) -> Any:
    """A copy of such a tree, in which each `!function` that names a constant is that constant."""
    if isinstance(value, Function) and not callable(value.target):
        value = value.target
    if isinstance(value, dict):
        return {key: with_constants(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_constants(item) for item in value]
    return value


def _missing_package(error: BaseException | None) -> str | None:
    """A helper may catch the error of an import, and raise one of its own that has no name."""
    while isinstance(error, ImportError):
        if isinstance(error, ModuleNotFoundError) and error.name:
            package = error.name.partition(".")[0]
            return None if is_installed(package) else package
        error = error.__cause__ or error.__context__
    return None


class _Outline(NamedTuple):
    names: set[str]
    always_imports: list[Import]
    may_import: list[Import]


def _outline(file: Path) -> _Outline:
    return _read_outline(file, file.stat().st_mtime_ns)


@functools.lru_cache(1024)
def _read_outline(file: Path, _modified: int) -> _Outline:
    try:
        tree = parse_python(file.read_bytes())
    except (SyntaxError, ValueError, OSError, RecursionError, MemoryError) as error:
        line, problem = getattr(error, "lineno", None), getattr(error, "msg", error)
        raise TaskError(f"not valid Python: {problem}", file=file, line=line) from None
    nodes = list(ast.walk(tree))
    dynamic = {node.id for node in nodes if isinstance(node, ast.Name)} & _DYNAMIC
    always = imports_in(_unconditional(tree.body))
    return _Outline({*_bound_names(tree), *dynamic}, [*always], [*imports_in(nodes)])


def _unconditional(statements: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """Also those under a `try` that only rewords their errors."""
    for node in statements:
        if isinstance(node, ast.Try) and all(type(h.body[-1]) is ast.Raise for h in node.handlers):
            yield from _unconditional(node.body)
        else:
            yield node


def parse_python(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def module_files(folder: Path, module: str) -> Iterator[Path]:
    """The files under the folder that importing the module runs."""
    for name in module.split("."):
        folder /= name
        yield from filter(os.path.isfile, (folder.with_suffix(".py"), folder / "__init__.py"))


def imports_in(nodes: Iterable[ast.AST]) -> Iterator[Import]:
    """In `from a import b`, either `a` or `a.b` may be the module."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = [node.module] if node.module else []
            yield from ((node.level, name) for name in package)
            yield from ((node.level, ".".join([*package, alias.name])) for alias in node.names)


def _bound_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _bound_names(child)


def _helper_module(file: Path) -> str:
    """Its name in a package of its own, so that `from . import sibling` works.

    An edit of the file or of such a sibling gives a new package, so both are imported again.
    """
    files = [file]
    for importer in files:  # The list grows as it is read.
        with suppress(TaskError):  # Importing a broken sibling reports it.
            for level, module in _outline(importer).may_import:
                if 0 < level <= len(importer.parents):
                    found = module_files(importer.parents[level - 1], module)
                    files += [sibling for sibling in found if sibling not in files]
    digest = hashlib.sha256(bytes(file) + b"".join(map(Path.read_bytes, files))).hexdigest()
    package = f"harness_task_code_{digest[:16]}"
    _add_package(package, file.parent)
    return f"{package}.{file.stem}"


def _add_package(name: str, folder: Path) -> None:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules.setdefault(name, importlib.util.module_from_spec(spec))


@contextmanager
def seeded(seeds: Seeds) -> Iterator[None]:
    """Each task starts from the same state, whatever ran before it, and leaves no trace."""
    import numpy as np

    python_state, numpy_state = random.getstate(), np.random.get_state()
    if seeds.random is not None:
        random.seed(seeds.random)
    if seeds.numpy is not None:
        np.random.seed(seeds.numpy)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
