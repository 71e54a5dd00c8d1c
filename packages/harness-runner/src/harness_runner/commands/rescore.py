import argparse

from harness_config import EvaluatorConfig
from harness_runner.commands.run import show
from harness_runner.rescoring import rescore
from harness_runner.saved import load_run


def main(config: EvaluatorConfig, arguments: argparse.Namespace) -> int:
    return show(rescore(load_run(arguments.run), config))
