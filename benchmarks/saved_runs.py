"""Times `harness compare`, `rescore` and `report` on large saved runs, and opening the report.

python benchmarks/saved_runs.py [--samples 20000 200000]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import chromium
from processes import measure
from tabulate import tabulate

COMMANDS = {
    "compare, two runs": "compare a b",
    "rescore": "rescore a",
    "rescore and save": "rescore a --output_path again",
    "report, two runs": "report a b --file report.html",
}
SKILLS = 20


def harness(words, folder):
    return measure([sys.executable, "-m", "harness_runner", *words.split()], folder)


def save_runs(samples, folder):
    """Two dummy models that each know one answer, so that many documents flip."""
    for name, reply in (("a", "garden"), ("b", "kitchen")):
        task = f"--tasks babi_fresh --metadata questions_per_skill={samples // SKILLS}"
        model = f"--model dummy --model_args reply={reply}"
        harness(f"run {task} {model} --num_fewshot 2 --log_samples --output_path {name}", folder)


def seconds_to_open(file):
    """From the start of navigation until the first samples are drawn."""
    with chromium.Chromium() as browser:
        browser.open(file)
        assert browser.run("document.querySelectorAll('summary').length")
        return browser.run("performance.now()") / 1000


def rows(samples, folder):
    save_runs(samples, folder)
    for name, words in COMMANDS.items():
        measured = harness(words, folder)
        yield samples, name, measured.seconds, measured.peak_gb
    if chromium.PROGRAM:
        file = folder / "report.html"
        yield samples, f"open it ({file.stat().st_size / 1e6:.0f} MB)", seconds_to_open(file), None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=[20_000, 200_000])
    table = []
    for samples in parser.parse_args().samples:
        with tempfile.TemporaryDirectory() as folder:
            table += rows(samples, Path(folder))
    headers = ["Samples in each run", "Job", "Seconds", "Peak GB"]
    print(tabulate(table, headers, "pipe", floatfmt=".2f", intfmt=","))


if __name__ == "__main__":
    main()
