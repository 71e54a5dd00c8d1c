"""Inside the sandbox: runs program.py and its tests, and reports how that ended.

The arguments are the reply's first and last line, and the folders of packages. The report goes out
on what starts as standard error. Each import here costs every program.
"""

import _ast as ast
import builtins
import errno
import itertools
import os
import sys

from .checks import DEFINITIONS, NAME, Checks, Untested, parse

_FILE = os.path.abspath("program.py")  # noqa: PTH100
# Refusals by Landlock and seccomp, and the limits on processes and files.
_DENIALS = (errno.EACCES, errno.EPERM, errno.EXDEV, errno.EAGAIN, errno.EFBIG, errno.EMFILE)


class Program:
    """The tests are the code after the reply or, where there is none, the code before it."""

    def __init__(self, source: str, reply_lines: list[int]) -> None:
        self.lines = source.split("\n")
        first, last = reply_lines or (1, len(self.lines))
        self.reply = range(first, last + 1)
        after = range(last + 1, len(self.lines) + 1)
        self.tests = after if self._holds_code(after) else range(1, first)
        self.checks = Checks(self.reply, self.tests)
        self.module = sys.modules["solution"] = sys.modules["__main__"] = type(sys)("solution")
        vars(self.module).update({"__file__": _FILE, NAME: self.checks})

    def run(self) -> None:
        tree = parse("\n".join(self.lines), _FILE)
        if has_tests := len(self.reply) < len(self.lines):
            self.checks.watch(tree)
        # A reply's own imports from __future__ may stand after the prompt's code.
        futures = [one for one in tree.body if getattr(one, "module", "") == "__future__"]
        statements = [one for one in tree.body if one not in futures]
        for is_test, group in itertools.groupby(statements, self._is_test):
            # The tests' `if __name__ == "__main__":` runs, and a reply's demonstration does not.
            self.module.__name__ = "__main__" if is_test else "solution"
            part = ast.Module([*futures, *group], [])
            try:
                exec(compile(part, _FILE, "exec", dont_inherit=True), vars(self.module))
            except SystemExit as error:  # As from unittest.main(), which may close the tests.
                lines = _lines_of(error)
                is_closing = lines[0] >= statements[-1].lineno
                if error.code or not is_closing or any(line not in self.tests for line in lines):
                    raise
        called = [line for line, test in self.checks.tests.items() if test.has_started]
        for one in filter(self._is_test, statements):
            if isinstance(one, DEFINITIONS):
                lines_of_it = range(one.lineno, (one.end_lineno or 0) + 1)
                self._collect(one.name, is_called=any(line in lines_of_it for line in called))
        if has_tests:
            self.checks.confirm()

    def _holds_code(self, numbers: range) -> bool:
        return any(self.lines[number - 1].strip()[:1] not in ("", "#") for number in numbers)

    def _is_test(self, statement: ast.stmt) -> bool:
        return statement.lineno in self.tests and statement.end_lineno in self.tests

    def _collect(self, name: str, *, is_called: bool) -> None:
        """Runs what has this name, if a test runner would."""
        test, unittest = vars(self.module).get(name), sys.modules.get("unittest")
        if unittest and isinstance(test, type) and issubclass(test, unittest.TestCase):
            # Also where unittest.main() has run it, which need not raise on a failure.
            result = unittest.TestResult()
            unittest.defaultTestLoader.loadTestsFromTestCase(test).run(result)
            for case, trace in result.errors + result.failures:
                raise AssertionError(f"{case}: {trace.strip().splitlines()[-1]}")
        elif name.lower().startswith("test") and not is_called:
            if not isinstance(test, type):
                _call(test)
                return
            for method in (one for one in dir(test) if one.startswith("test")):
                instance = test()
                if set_up := getattr(instance, "setup_method", None):
                    set_up(*[method][: set_up.__code__.co_argcount - 1])
                _call(getattr(instance, method))

    def describe(self, error: BaseException) -> str:
        """The cause of a failure, and on the following lines, a note."""
        if isinstance(error, SystemExit):
            return f"\nexited with {error.code!r} before the end"
        if isinstance(error, Untested):
            return f"untested\nthe tests prove nothing: {error}"
        note = f"{type(error).__name__}: {error}".removesuffix(": ")[:400]
        for number in _lines_of(error)[-1:]:
            note += f"\nat: {''.join(self.lines[number - 1 : number]).strip()[:400]}"
        return f"{_cause_of(error)}\n{note}"


def _call(test: object) -> None:
    """A test that needs arguments is left unrun, which `Checks` reports."""
    import inspect

    if not callable(test):
        return
    try:
        inspect.signature(test).bind()
    except TypeError:
        return
    if inspect.iscoroutine(result := test()):
        import asyncio

        result = asyncio.run(result)
    if result is False:
        raise AssertionError("a test returned False")


def _lines_of(error: BaseException) -> list[int]:
    """The program's lines in the traceback, the outermost first."""
    lines, trace = [], error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == _FILE:
            lines.append(trace.tb_lineno or 0)
        trace = trace.tb_next
    return lines


def _cause_of(error: BaseException) -> str:
    # Each thread's stack counts as memory.
    if isinstance(error, MemoryError) or str(error) == "can't start new thread":
        return "memory"
    if isinstance(error, SyntaxError):
        return "syntax"
    chain = (error, error.__cause__, error.__context__)
    return "denied" if any(getattr(one, "errno", None) in _DENIALS for one in chain) else ""


def _stand_in_for_what_is_denied(source: str) -> None:
    if "shutil" in source:  # A copy does without the original's mode and times.
        import shutil

        shutil.copymode = shutil.copystat = lambda *_, **__: None
    if "pytest.main" in source:  # The tests that it would collect run at the end.
        vars(__import__("pytest"))["main"] = lambda *_, **__: 0


def main() -> None:
    channel, pid = os.dup(2), os.getpid()
    os.dup2(1, 2)
    with open(_FILE, encoding="utf-8") as file:  # noqa: PTH123
        source = file.read()
    program = Program(source, [*map(int, sys.argv[1].split())])
    sys.path += sys.argv[2:]
    sys.argv = [_FILE]
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    os.write(channel, b"\0")
    report = os.read(channel, 32).decode()  # The proof of a pass, which an early exit lacks.
    try:
        _stand_in_for_what_is_denied(source)
        program.run()
    except BaseException as error:
        report = program.describe(error)
    if os.getpid() == pid:
        os.write(channel, report.encode(errors="replace"))
        os.read(channel, 1)  # The supervisor measures it once more, and ends it.
    os._exit(0)
