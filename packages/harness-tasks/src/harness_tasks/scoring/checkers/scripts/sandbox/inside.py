"""Inside the sandbox: runs program.py and its tests, and reports how that ended.

The arguments are the reply's first and last line, and the folders of packages. The report goes out
on what starts as standard error. Each import here costs every program.
"""

import ast
import errno
import itertools
import os
import site
import sys

_FILE = os.path.abspath("program.py")  # noqa: PTH100
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# Refusals by Landlock and seccomp, and the limits on processes and files.
_DENIALS = (errno.EACCES, errno.EPERM, errno.EXDEV, errno.EAGAIN, errno.EFBIG, errno.EMFILE)


class Untested(Exception):
    """The program holds tests that did not run."""


class Program:
    """The tests are the code after the reply or, where there is none, the code before it."""

    def __init__(self, source: str, reply_lines: list[int]) -> None:
        self.lines = source.split("\n")
        first, last = reply_lines or (1, len(self.lines))
        self.reply = range(first, last + 1)
        after = range(last + 1, len(self.lines) + 1)
        self.tests = after if self._holds_code(after) else range(1, first)
        self.module = sys.modules["solution"] = sys.modules["__main__"] = type(sys)("solution")
        self.module.__file__ = _FILE

    def run(self) -> None:
        statements = ast.parse("\n".join(self.lines), _FILE).body
        # A reply's own imports from __future__ may stand after the prompt's code.
        futures = [one for one in statements if getattr(one, "module", "") == "__future__"]
        statements = [one for one in statements if one not in futures]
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
        tests = [*filter(self._is_test, statements)]
        reached = _reached(tests)
        collected = [one for one in tests if self._run_collected(one, one in reached)]
        # A template's own block, such as `try:`, may hold both the reply and the tests.
        acts = any(
            _acts(one)
            for one in statements
            if one.lineno not in self.reply and {one.lineno, one.end_lineno} & {*self.tests}
        )
        skips_checks = any(map(_checks, tests)) and not any(map(_checks, reached))
        if self._holds_code(self.tests) and not collected and (skips_checks or not acts):
            raise Untested("nothing calls them, or asserts")

    def _holds_code(self, numbers: range) -> bool:
        return any(self.lines[number - 1].strip()[:1] not in ("", "#") for number in numbers)

    def _is_test(self, statement: ast.stmt) -> bool:
        return statement.lineno in self.tests and statement.end_lineno in self.tests

    def _run_collected(self, statement: ast.stmt, is_reached: bool) -> bool:
        """Runs what it defines if a test runner would collect that, and says whether it did."""
        if not isinstance(statement, _DEFINITIONS):
            return False
        name, unittest = statement.name, sys.modules.get("unittest")
        test = vars(self.module).get(name)
        if unittest and isinstance(test, type) and issubclass(test, unittest.TestCase):
            # Also where unittest.main() has run it, which need not raise on a failure.
            result = unittest.TestResult()
            unittest.defaultTestLoader.loadTestsFromTestCase(test).run(result)
            for case, trace in result.errors + result.failures:
                raise AssertionError(f"{case}: {trace.strip().splitlines()[-1]}")
            return bool(result.testsRun > len(result.skipped))
        if not name.lower().startswith("test") or not callable(test) or is_reached:
            return False
        if not isinstance(test, type):
            _call(test, name)
            return True
        methods = [method for method in dir(test) if method.startswith("test")]
        for method in methods:
            instance = test()
            if hasattr(instance, "setup_method"):
                instance.setup_method(*[method][: instance.setup_method.__code__.co_argcount - 1])
            _call(getattr(instance, method), method)
        return bool(methods)

    def describe(self, error: BaseException) -> str:
        """The cause of a failure, and on the following lines, a note."""
        if isinstance(error, SystemExit):
            return f"\nexited with {error.code!r} before the end"
        if isinstance(error, Untested):
            return f"untested\nthe tests never ran: {error}"
        note = f"{type(error).__name__}: {error}".removesuffix(": ")[:400]
        for number in _lines_of(error)[-1:]:
            note += f"\nat: {''.join(self.lines[number - 1 : number]).strip()[:400]}"
        return f"{_cause_of(error)}\n{note}"


def _call(test: object, name: str) -> None:
    import inspect

    assert callable(test)
    try:
        inspect.signature(test).bind()
    except TypeError:
        raise Untested(f"{name} takes arguments, and nothing calls it") from None
    if inspect.iscoroutine(result := test()):
        import asyncio

        asyncio.run(result)
    elif inspect.isgenerator(result):
        raise Untested(f"{name} is a generator")


def _acts(statement: ast.stmt) -> bool:
    """Whether it may check something, and does not only define it."""
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Compare):
        return False  # It lacks its `assert`.
    if isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr):
        return any(isinstance(node, ast.Call) for node in ast.walk(statement))
    if isinstance(statement, ast.If):
        return any(map(_acts, statement.body + statement.orelse))
    return not isinstance(statement, (*_DEFINITIONS, ast.Import, ast.ImportFrom, ast.Pass))


def _checks(statement: ast.stmt) -> bool:
    """Whether it holds an `assert`, a `raise`, or a call such as `assert_allclose`."""
    return any(
        isinstance(node, ast.Assert | ast.Raise) or "assert" in getattr(node, "attr", _name(node))
        for node in ast.walk(statement)
    )


def _reached(statements: list[ast.stmt]) -> list[ast.stmt]:
    """All but the definitions that no running code names."""
    unnamed = {one.name: one for one in statements if isinstance(one, _DEFINITIONS)}
    reached = [one for one in statements if not isinstance(one, _DEFINITIONS)]
    for statement in reached:  # It grows as it is read.
        names = dict.fromkeys(map(_name, ast.walk(statement))) if unnamed else {}
        reached += [unnamed.pop(name) for name in names if name in unnamed]
    return reached


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else ""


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
    site.setquit()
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


if __name__ == "__main__":
    main()
