import argparse
import functools
import json
import sys
from collections.abc import Iterator

from harness_config import EvaluatorConfig, Ruler, TaskError
from harness_models import ruler_of
from harness_runner.cli.exit_codes import ExitCode
from harness_runner.display.estimate import Estimate
from harness_runner.display.terminal import written_out
from harness_runner.evaluation import checks
from harness_runner.plugins.extensions import Extensions
from harness_runner.storage.files import write_atomically
from harness_runner.storage.objects import to_builtin
from harness_tasks import Hub, WindowFitting, load_task, seeded

FORMAT_VERSION = 1


def main(config: EvaluatorConfig, arguments: argparse.Namespace) -> int:
    as_json = arguments.file is not None and arguments.file.suffix == ".jsonl"
    estimate = Estimate(config)
    lines = (f"{line}\n" for line in _lines(config, arguments.split, as_json, estimate))
    if arguments.file:
        write_atomically(arguments.file, lines)
    else:
        for line in lines:
            print(line, end="")
    sys.stdout.flush()
    print(*estimate.lines(), sep="\n", file=sys.stderr)
    return ExitCode.OK


def _lines(
    config: EvaluatorConfig, split: str | None, as_json: bool, estimate: Estimate
) -> Iterator[str]:
    extensions, selection = Extensions(), checks.select(config)
    backend = functools.cache(lambda: extensions.backend(config))
    template = backend().apply_chat_template if config.apply_chat_template else None
    fitting = WindowFitting(lambda: ruler_of(backend()) if config.model_args else Ruler())
    # Nothing is scored, so no consent, judge or sandbox is needed.
    unscored = config.updated(
        {"predict_only": True, "output_path": ".", "confirm_run_unsafe_code": True}
    )
    hub = Hub()
    for spec in selection.tasks:
        try:
            with seeded(config.seed):
                task = load_task(spec, unscored, extensions.registry, fitting, hub)
                examples = task.examples(template, split=split)
        except TaskError as error:
            if not checks.is_skipped(spec, error, config):
                raise
            print(f"{spec.name}: skipped: {config.scrub(error.problem)}", file=sys.stderr)
            continue
        estimate.add(task, examples, extensions.registry)
        if not as_json:
            yield from written_out(spec.name, examples)
            continue
        for example in examples:
            record: dict[str, object] = {
                "format_version": FORMAT_VERSION,
                "task": spec.name,
                "doc_id": example.doc_id,
            }
            record |= {"queries": example.texts, "target": example.target}
            yield json.dumps(record, ensure_ascii=False, default=to_builtin)
