"""Whether a program's tests checked anything: some check ran, and no test was left unfinished."""

import _ast as ast  # `ast` itself takes as long to import as Python takes to start.

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
NAME = "__checks__"
"""By which the program reaches its `Checks`."""

_REACH = f"{NAME}.is_reached = True"
_ASSERTING = ("assert", "raises", "warns")
_EXCUSES = ("skip", "expectedFailure", "xfail")
_CATCH_ALLS = ("AssertionError", "Exception", "BaseException")


class Untested(Exception):
    """The tests could not have failed, or some of them did not run."""


class Test:
    """Records the runs of a function that holds assertions or is named as a test."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.has_started = self.has_ended = self.has_failed = False

    def __enter__(self) -> None:
        self.has_started = True

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        self.has_failed |= isinstance(error, AssertionError)
        self.has_ended |= not isinstance(error, Exception) or type(error).__name__ == "SkipTest"


class Checks:
    """Makes the task's code report to it, and then judges what ran."""

    def __init__(self, reply_lines: range, test_lines: range) -> None:
        self._reply_lines, self._test_lines = reply_lines, test_lines
        self.tests: dict[int, Test] = {}
        """By the line that defines each."""
        self.is_reached = False

    def watch(self, scope: ast.Module | ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        """Rewrites its body, and those of the functions in it."""
        start = int(bool(scope.body) and _is_docstring(scope.body[0]))
        body = scope.body[start:]
        kinds = self._watch_block(body)
        # A right program never gets to a `raise`, so the start of its scope stands for it.
        if "raise" in kinds and isinstance(scope, ast.Module):
            self.is_reached = True
        elif "raise" in kinds:
            body.insert(0, _statement(_REACH, body[0]))
        if not isinstance(scope, ast.Module) and self._is_test(scope, "assert" in kinds):
            self.tests[scope.lineno] = Test(scope.name)
            watched = _statement(f"with {NAME}.tests[{scope.lineno}]: pass", scope)
            assert isinstance(watched, ast.With)
            watched.body, body = body or watched.body, [watched]
        scope.body[start:] = body

    def confirm(self) -> None:
        """Raises unless the tests, which have ended without an error, mean a pass."""
        for test in self.tests.values():
            if test.has_failed:
                raise Untested(f"an assertion failed in {test.name}, and the tests went on")
            if not test.has_ended:
                raise Untested(f"{test.name} did not run to its end. Call it, or remove it")
        if not self.is_reached:
            raise Untested("they ran no assertion. Use `assert`")

    def _is_test(self, function: ast.FunctionDef | ast.AsyncFunctionDef, asserts: bool) -> bool:
        name = function.name.lower()
        if function.lineno not in self._test_lines or name.lstrip("_").startswith("assert"):
            return False  # A helper that many documents share may go unused in one.
        return asserts or name.startswith("test") or name == "check"

    def _is_exempt(self, statement: ast.stmt) -> bool:
        """Whether it is all the reply's, or is a test that is meant not to run."""
        if statement.lineno in self._reply_lines and statement.end_lineno in self._reply_lines:
            return True
        decorators = getattr(statement, "decorator_list", [])
        return any(_name(one).startswith(_EXCUSES) for one in decorators)

    def _watch_block(self, block: list[ast.stmt]) -> set[str]:
        """Marks its assertions, and gives the kinds of check in it, outside its functions."""
        kinds, marked = set(), []
        for statement in block:
            if statement.lineno not in self._reply_lines and (kind := _kind_of_check(statement)):
                kinds.add(kind)
                if kind == "assert":
                    marked.append(_statement(_REACH, statement))
            marked.append(statement)
            if self._is_exempt(statement):
                continue
            if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
                self.watch(statement)
            else:
                kinds.update(*map(self._watch_block, _blocks(statement)))
        block[:] = marked
        return kinds


def _blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The blocks in it from which a failed assertion gets out."""
    handlers = getattr(statement, "handlers", [])
    catches = any(
        caught is None or _name(caught) in _CATCH_ALLS
        for handler in handlers
        for caught in getattr(handler.type, "elts", [handler.type])
    )
    own = ["orelse", "finalbody"] if catches else ["body", "orelse", "finalbody"]
    clauses = handlers + getattr(statement, "cases", [])
    return [getattr(statement, field, []) for field in own] + [clause.body for clause in clauses]


def _kind_of_check(statement: ast.stmt) -> str | None:
    """`assert` where it weighs something, and `raise` where it fails whenever it is reached."""
    match statement:
        case ast.Assert(test=ast.Constant(value=value)):
            return None if value else "raise"
        case ast.Assert(test=test):
            return None if isinstance(test, ast.Tuple) else "assert"  # A tuple is always true.
        case ast.If(body=[*_, last]) if _kind_of_check(last) == "raise":
            return "assert"
        case ast.Raise():
            return "raise"
        case ast.Expr(value=ast.Call(args=arguments) as call) if _name(call) in ("exit", "fail"):
            is_success = all(getattr(one, "value", 1) in (0, None) for one in arguments)
            return None if is_success and _name(call) == "exit" else "raise"
        case (
            ast.Expr(value=ast.Call() as call)
            | ast.With(items=[ast.withitem(context_expr=call), *_])
        ):
            return "assert" if _name(call).lstrip("_").startswith(_ASSERTING) else None
    return None


def _name(node: ast.AST) -> str:
    """The last word of a name or of what is called, as `b` in `a.b(c)`."""
    node = getattr(node, "func", node)
    return str(getattr(node, "attr", getattr(node, "id", "")))


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def parse(source: str, file: str = "") -> ast.Module:
    module = compile(source, file, "exec", ast.PyCF_ONLY_AST)
    assert isinstance(module, ast.Module)
    return module


def _statement(source: str, place: ast.stmt) -> ast.stmt:
    """It has the line of `place`, so that tracebacks and the split from the reply stay true."""
    nodes: list[object] = [statement := parse(source).body[0]]
    for node in nodes:  # It grows as it is read.
        if isinstance(node, ast.AST):
            vars(node).update(lineno=place.lineno, end_lineno=place.lineno)
            nodes += vars(node).values()
        elif isinstance(node, list):
            nodes += node
    return statement
