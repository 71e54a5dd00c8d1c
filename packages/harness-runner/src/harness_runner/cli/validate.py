import argparse
import sys

from harness_config import EvaluatorConfig, HarnessError
from harness_runner.cli.exit_codes import ExitCode
from harness_runner.evaluation import checks
from harness_runner.evaluation.sweeps import runs_of
from harness_runner.plugins.extensions import Extensions
from harness_tasks import Hub


def main(config: EvaluatorConfig, arguments: argparse.Namespace) -> int:
    if config.show_config:
        print(config.describe())
    registry, selection, hub = Extensions().registry, checks.gather(config), Hub()
    validations, faults = {}, [config.scrub(str(fault)) for fault in selection.faults]
    if not faults:
        checks.check_settings(config, selection)
        runs_of(config)
        checks.gates_for(config, selection, registry)
    for spec in selection.tasks:
        try:
            validations[spec.name] = checks.validated(spec, config, registry, hub)
        except HarnessError as error:
            faults.append(config.scrub(str(error)))
    for warning in checks.warnings_of(validations):
        print(config.scrub(f"warning: {warning}"), file=sys.stderr)
    for fault in dict.fromkeys(faults):
        print(f"error: {fault}", file=sys.stderr)
    tally = checks.tally([*validations.values()])
    print(f"{tally}, {len(faults)} not valid" if faults else tally)
    return ExitCode.ERROR if faults else ExitCode.OK
