"""The `harness` command. It imports a subcommand's code only to run it, so `--help` is quick."""

import argparse
import io
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from harness_config import Affects, EvaluatorConfig, HarnessError, settings_affecting
from harness_config.config import SETTINGS
from harness_config.text import printable_lines
from harness_runner.cli.exit_codes import ExitCode
from harness_runner.display.logs import showing_logs
from harness_runner.display.streams import tolerant_streams
from harness_runner.garbage import hasten_exit
from harness_runner.options import argparse_keywords, given_settings, sections_of
from harness_runner.version import __version__


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0].startswith("-") and words[0] not in ("-h", "--help", "--version"):
        words.insert(0, "run")
    arguments = _parser().parse_args([*map(_with_underscores, words)] or ["--help"])
    if isinstance(sys.stdout, io.TextIOWrapper) and argv is None:
        sys.stdout.reconfigure(errors="backslashreplace")  # A prompt may hold any character.
    with tolerant_streams() as stdout:
        code = _run(arguments)
        stdout.flush()
        if stdout.fault:
            print(f"harness: error: {stdout.fault}", file=sys.stderr)
    if argv is None:
        hasten_exit()
    return ExitCode.ERROR if stdout.fault else code


def cli_evaluate() -> None:
    """The command, under the name that lm-eval's scripts call. It exits only if the run fails."""
    if code := main(sys.argv[1:]):
        sys.exit(code)


def _run(arguments: argparse.Namespace) -> int:
    config = EvaluatorConfig()
    try:
        config = EvaluatorConfig.load(getattr(arguments, "config", None), given_settings(arguments))
        command = pkgutil.resolve_name(f"harness_runner.cli.{arguments.command}:main")
        with showing_logs(config, always=True):
            code: int = command(config, arguments)
        return code
    except HarnessError as error:
        print(f"harness: error: {printable_lines(config.scrub(str(error)))}", file=sys.stderr)
        return ExitCode.ERROR
    except KeyboardInterrupt:
        print("harness: interrupted", file=sys.stderr)
        return ExitCode.INTERRUPTED
    except Exception:
        print(config.scrub(traceback.format_exc()), file=sys.stderr)
        return ExitCode.ERROR


def _with_underscores(word: str) -> str:
    """`--batch-size` is `--batch_size`. As an alias, it would make `--batch` ambiguous."""
    flag, equals, value = word.partition("=")
    name = flag.removeprefix("--").replace("-", "_")
    return f"--{name}{equals}{value}" if flag.startswith("--") and name in SETTINGS else word


_EXAMPLES = {
    "run": (
        "--model_args pretrained=HuggingFaceTB/SmolLM2-135M --tasks babi_fresh --subset 40",
        "--model local-chat-completions -a model=NAME,base_url=URL --tasks mmlu@generate",
        "--sweep 'pretrained=out/step*' --tasks arc_easy --output_path results",
        "--config eval.yaml --baseline results/main --stop_early --report report.html",
    ),
    "validate": ("--tasks my_tasks/",),
    "ls": ("groups", "'mmlu_pro*'", "quiz --include_path my_tasks"),
    "prompts": (
        "--tasks gsm8k --limit 1",
        "--tasks ifeval --prices input=2,output=8 --file p.jsonl",
    ),
    "compare": ("results/before results/after", "results --format csv"),
    "rescore": ("results --output_path rescored",),
    "report": ("results/before results/after -o report.html",),
}


def _parser() -> argparse.ArgumentParser:
    layout = partial(argparse.RawDescriptionHelpFormatter, max_help_position=32)
    parser = argparse.ArgumentParser(
        "harness",
        description="Evaluate language models. `harness COMMAND --help` lists a command's options.",
        epilog=f"`run` may be left out:\n  harness {_EXAMPLES['run'][0]}",
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"harness-runner {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, help: str, settings: Sequence[str], operands: str = ""
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=help,
            description=help,
            usage=f"harness {name} {operands}[OPTIONS]",
            epilog="examples:" + "".join(f"\n  harness {name} {line}" for line in _EXAMPLES[name]),
            formatter_class=layout,
        )
        if settings:
            sub.add_argument(
                "--config",
                "-C",
                type=Path,
                metavar="FILE",
                help="A YAML file of settings. Flags override it.",
            )
        for title, keys in sections_of(settings).items():
            group = sub.add_argument_group(title)
            for key in keys:
                flags = filter(None, [f"--{key}", SETTINGS[key].short_flag])
                group.add_argument(*flags, **argparse_keywords(SETTINGS[key], spaced_lists=True))
        return sub

    command("run", "Evaluate a model on tasks.", [*SETTINGS])
    command("validate", "Check tasks, without a model or a network.", [*SETTINGS])
    ls = command("ls", "List tasks, groups and tags.", ["include_path"], "[PATTERN ...] ")
    about = "Part of a name, or a wildcard; or one of subtasks, groups and tags."
    ls.add_argument("what", nargs="*", metavar="PATTERN", help=about)

    about = "Write prompts and targets and estimate their cost, without loading a model."
    parts = (
        Affects.TASKS,
        Affects.DATA,
        Affects.PROMPTS,
        Affects.MODEL,
        Affects.LOADING,
        Affects.COST,
    )
    prompts = command(
        "prompts", about, [*settings_affecting(*parts), "gen_kwargs", "on_missing_data"]
    )
    prompts.add_argument("--split", help="The split to render. Default: the evaluated one.")
    prompts.add_argument("--file", type=Path, help="Write here; a .jsonl file gets JSON lines.")

    folder = "An output_path or a results file, from harness or lm-eval."
    about = "Compare two runs document by document, or many in one table."
    compare = command("compare", about, ["show_subtasks"], "RUN ... ")
    compare.add_argument("runs", nargs="+", type=Path, metavar="RUN", help=folder)
    compare.add_argument("--format", default="table", choices=["table", "markdown", "json", "csv"])
    compare.add_argument(
        "--pairs", action="store_true", help="Compare each of many runs with the first."
    )

    about = "Score saved replies again with the current filters, metrics and judge."
    keys = [
        *settings_affecting(Affects.TASKS, Affects.RESULTS, Affects.COST),
        "use_cache",
        "device",
    ]
    rescore = command("rescore", about, keys, "RUN ")
    rescore.add_argument("run", type=Path, metavar="RUN", help=folder)

    report = command("report", "Write a self-contained HTML report.", [], "RUN ... ")
    report.add_argument("runs", nargs="+", type=Path, metavar="RUN", help=folder)
    report.add_argument("--file", "-o", type=Path, default=Path("report.html"), help="Write here.")
    return parser
