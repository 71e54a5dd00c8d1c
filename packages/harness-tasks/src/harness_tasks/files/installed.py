"""What this environment has installed, and the command that adds what it lacks."""

import functools
import importlib.util
import sys
from pathlib import Path

LM_EVAL = "lm-eval[api,ifeval,longbench,math,ruler]==0.4.13"
"""The extra `lm-eval`. A command cannot name that, since our packages are on no index."""
_ANTLR = "antlr4-python3-runtime"
_FROM_THE_EXTRA = {
    *("lm_eval", "evaluate", "sklearn", "rouge_score", "word2number", "more_itertools", "nltk"),
    *("langdetect", "immutabledict", "jieba", "fuzzywuzzy", "rouge", "wonderwords"),
}
_REQUIREMENTS = dict.fromkeys(_FROM_THE_EXTRA, LM_EVAL) | {
    # Those of lm-eval's helpers that PyPI does not have under the name that is imported.
    "PIL": "pillow",
    "bleurt": "git+https://github.com/google-research/bleurt",
    "tinyBenchmarks": "git+https://github.com/felipemaiapolo/tinyBenchmarks",
    "jsonschema": "jsonschema[format]",
    **dict.fromkeys(("tarski", "kstar_planner", "pddl"), "lm-eval[acpbench]==0.4.13"),
    **dict.fromkeys(("emoji", "neologdn", "fugashi"), "lm-eval[japanese_leaderboard]==0.4.13"),
}


@functools.cache
def is_installed(package: str) -> bool:
    return package in sys.modules or (
        package.isidentifier() and importlib.util.find_spec(package) is not None
    )


def install_command(package: str) -> str:
    return f'pip install "{_REQUIREMENTS.get(package, package)}"'


def lacks(package: str) -> str:
    """The end of a message about a package that is needed."""
    return f"{package}, which is not installed: {install_command(package)}"


def antlr_fault(source: bytes) -> str | None:
    """With another version, sympy parses no LaTeX, and lm-eval's helpers score that as wrong."""
    if f"{_ANTLR}==4.11".encode() not in source or not is_installed("antlr4"):
        return None
    from importlib.metadata import version

    fault = f"needs {_ANTLR} 4.11, not {version(_ANTLR)}: {install_command('lm_eval')}"
    return None if version(_ANTLR).startswith("4.11") else fault


def lm_eval_tasks() -> Path | None:
    """The task folder of the installed lm-eval, found without importing it."""
    spec = importlib.util.find_spec("lm_eval")
    return Path(spec.origin).resolve().parent / "tasks" if spec and spec.origin else None
