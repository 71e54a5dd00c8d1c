import argparse
import sys

from harness_config import EvaluatorConfig, HarnessError
from harness_runner import checks
from harness_runner.commands import ExitCode
from harness_runner.extensions import Extensions


def main(config: EvaluatorConfig, arguments: argparse.Namespace) -> int:
    registry, selection = Extensions().registry, checks.select(config)
    validations, faults = [], []
    for spec in selection.tasks:
        try:
            validations.append(checks.validated(spec, config, registry))
        except HarnessError as error:
            faults.append(config.scrub(str(error)))
    checks.gates_for(config, selection, registry)
    for warning in dict.fromkeys(w for validation in validations for w in validation.warnings):
        print(f"warning: {warning}", file=sys.stderr)
    for fault in dict.fromkeys(faults):
        print(f"error: {fault}", file=sys.stderr)
    print(checks.tally(validations) + f", {len(faults)} not valid" * bool(faults))
    return ExitCode.ERROR if faults else ExitCode.OK
