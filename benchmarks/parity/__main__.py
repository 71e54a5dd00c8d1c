"""Runs lm-eval and harness on the same tasks, and fails on any undocumented difference."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks import REPOSITORY
from benchmarks.parity import harness_side
from benchmarks.parity.allowances import ALLOWANCES, apply_allowances
from benchmarks.parity.cases import SUITES, Case, cases
from benchmarks.parity.differences import Comparison, Difference
from benchmarks.parity.made_up import with_made_up_data
from benchmarks.tools import processes
from benchmarks.tools.punkt import untrained_punkt
from harness_config import HarnessError

DIFFERENCES_PAGE = REPOSITORY / "docs" / "differences.md"
SHOWN_PER_CASE = 10
QUIET_AND_OFFLINE = {"HF_DATASETS_OFFLINE": "1", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}


def main() -> int:
    options = read_options()
    page = DIFFERENCES_PAGE.read_text(encoding="utf-8")
    if unlisted := [name for name in ALLOWANCES if f"| `{name}` |" not in page]:
        sys.exit(f"{DIFFERENCES_PAGE} has no row for {', '.join(unlisted)}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        chosen = list(cases(options.suites))
        real = options.dataset_root
        made_up = with_made_up_data(real, Path(scratch) / "data")
        os.environ.update(untrained_punkt(Path(scratch) / "nltk"), **QUIET_AND_OFFLINE)
        os.environ["HF_DATASETS_CACHE"] = f"{scratch}/cache"  # It would keep an earlier shuffle.
        if pending := [case for case in chosen if not (folder / case.file_name).exists()]:
            run_lm_eval(options.lm_eval or sys.executable, [real, made_up], folder, pending)
        passed = [check(case, folder, made_up if case.made_up else real) for case in chosen]
    print(f"{sum(passed)} of {len(passed)} cases have no undocumented difference")
    return 0 if all(passed) else 1


def read_options() -> argparse.Namespace:
    parser = processes.parser(__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for lm-eval's results, to reuse them")
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES)}")
    options = parser.parse_args()
    if unknown := [suite for suite in options.suites if suite not in SUITES]:
        parser.error(f"unknown suite {unknown[0]!r}; the suites are {', '.join(SUITES)}")
    return options


def run_lm_eval(python: str, roots: list[Path], folder: Path, pending: Sequence[Case]) -> None:
    print(f"Running lm-eval on {len(pending)} cases", flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    finished = subprocess.run(
        [python, "-m", "benchmarks.parity.lm_eval_side", *roots, folder.absolute()],
        input=json.dumps([vars(case) for case in pending]),
        cwd=REPOSITORY,
        env=os.environ | {"DISABLE_MULTIPROC": "1"},
        capture_output=True,
        text=True,
    )
    if finished.returncode:
        sys.exit(f"lm-eval failed:\n{finished.stderr[-3000:]}")


def check(case: Case, folder: Path, dataset_root: Path) -> bool:
    theirs = json.loads((folder / case.file_name).read_text())
    comparison = Comparison(case)
    try:
        with contextlib.chdir(dataset_root):  # RULER's helper finds its essays only there.
            comparison.compare(theirs, harness_side.evaluate(case, theirs, dataset_root))
    except HarnessError as error:
        print(f"FAIL {case.name}: {error}", flush=True)
        return False
    allowed, undocumented = apply_allowances(comparison.differences)
    report(comparison, allowed, undocumented)
    return not undocumented


def report(seen: Comparison, allowed: Counter[str], undocumented: Sequence[Difference]) -> None:
    line = f"{seen.tasks} tasks, {seen.requests:,} requests, {seen.scores:,} scores and errors"
    if seen.case.real_model:
        line += f", log-likelihoods within {seen.largest_gap:.1e}"
    print(f"{'FAIL' if undocumented else 'ok  '} {seen.case.name}: {line}")
    for name, count in allowed.items():
        print(f"  documented as {name}: {count:,}")
    # Differences are in order of cause: a task's first one usually explains its others.
    first = {difference.task: difference for difference in reversed(undocumented)}
    for task in sorted(first)[:SHOWN_PER_CASE]:
        print(f"  {first[task]}")
    if undocumented:
        print(f"  {len(undocumented):,} undocumented differences in {len(first)} tasks")
    sys.stdout.flush()


if __name__ == "__main__":
    sys.exit(main())
