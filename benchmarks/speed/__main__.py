"""Times lm-eval and harness in turn on the same workloads, and checks that their outputs agree.

Without --lm-eval it times harness alone.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from tabulate import tabulate

from benchmarks import REPOSITORY
from benchmarks.speed.agreement import DIFFER, agreement
from benchmarks.speed.workloads import RANDOM, TODAYS, TUNED, UNTUNED
from benchmarks.tools import processes
from benchmarks.tools.punkt import untrained_punkt

TASKS = Path(__file__).resolve().parent / "tasks"
SETS = {"standing": TUNED, "todays": TODAYS, "untuned": UNTUNED}
WORKLOADS = TUNED | TODAYS | UNTUNED
_DOWNLOAD = """
import sys, transformers
for kind in ("AutoTokenizer", sys.argv[2]):
    getattr(transformers, kind).from_pretrained(sys.argv[1])
"""


def main():
    options = read_options()
    rows = []
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(untrained_punkt(Path(folder) / "nltk"))
            rows.append({"Workload": name} | measure(WORKLOADS[name], options, Path(folder)))
        print(json.dumps(rows[-1]), file=sys.stderr, flush=True)
    print(tabulate(rows, "keys", "pipe", floatfmt=".2f"))
    if not options.lm_eval:
        return 0
    for title, names in SETS.items():
        if gains := [row["Speed-up"] for row in rows if row["Workload"] in names]:
            print(
                f"Geometric mean of {len(gains)} {title}: {statistics.geometric_mean(gains):.2f}x"
            )
    return 1 if any(row["Outputs"].startswith(DIFFER) for row in rows) else 0


def read_options():
    parser = processes.parser(__doc__)
    parser.add_argument(
        "names", nargs="*", default=["standing", "todays"], help=f"Workloads, or {', '.join(SETS)}."
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument(
        "--model", help="One model for every workload, such as a larger one on a GPU."
    )
    parser.add_argument("--batch-sizes", type=int, nargs="+", help="lm-eval's, for every workload.")
    parser.add_argument("--no-sweep", action="store_true", help="Only its first batch size.")
    parser.add_argument("--via", nargs="+", choices=processes.INTERFACES, default=["pytest"])
    options = parser.parse_args()
    options.names = [name for given in options.names for name in SETS.get(given, [given])]
    if unknown := [name for name in options.names if name not in WORKLOADS]:
        parser.error(f"unknown workload {unknown[0]!r}; the workloads are {', '.join(WORKLOADS)}")
    return options


def measure(workload, options, folder):
    """The workload's row of the table."""
    model = options.model or workload.model
    if model.startswith(RANDOM):
        kind, model = model.removeprefix(RANDOM), str(folder / "model")
        command = [sys.executable, "-m", "benchmarks.tools.random_models", kind, model]
        subprocess.run(command, check=True, capture_output=True, cwd=REPOSITORY)
    is_random = Path(model).is_relative_to(folder)
    is_seq2seq = not is_random and download(model)
    settings = workload.settings | {
        "model_args": {"pretrained": model, "dtype": options.dtype},
        "tasks": [workload.task],
        "device": options.device,
        "log_samples": True,
    }
    if (TASKS / f"{workload.task}.yaml").exists():
        settings["include_path"] = TASKS

    own = settings | {"dataset_root": options.dataset_root, "verbosity": "INFO"}
    runs = {
        via: processes.run_harness(via, folder / via, own | {"output_path": folder / via})
        for via in options.via
    }
    ours, output = runs[options.via[0]], folder / options.via[0]
    inference = inference_seconds(ours, output)
    row = {f"{via} s": run.seconds for via, run in runs.items()}
    row |= {"Inference s": inference, "GiB": ours.peak_gib}
    if not options.lm_eval:
        return row

    theirs, size = fastest_lm_eval(workload, options, folder, settings)
    their_file, our_file = samples_file(folder / str(size)), samples_file(output)
    return row | {
        "lm-eval s": theirs.seconds,
        "Batch": size,
        "lm-eval GiB": theirs.peak_gib,
        "Speed-up": theirs.seconds / ours.seconds,
        "Target": workload.target,
        "Of best rate": ""
        if is_seq2seq or is_random
        else share_of_best(model, our_file, inference, options),
        "Outputs": agreement(their_file, our_file, workload, model, options.dtype),
    }


def download(model):
    """Before any timing, and in a process of its own. Says whether it is an encoder-decoder."""
    config = json.loads(Path(hf_hub_download(model, "config.json")).read_bytes())
    is_seq2seq = config.get("is_encoder_decoder")
    kind = "AutoModelForSeq2SeqLM" if is_seq2seq else "AutoModelForCausalLM"
    subprocess.run([sys.executable, "-c", _DOWNLOAD, model, kind], check=True, capture_output=True)
    return is_seq2seq


def fastest_lm_eval(workload, options, folder, settings):
    """Its best run, and that run's batch size. A run is stopped once it cannot be the best."""
    best, best_size = None, None
    sizes = options.batch_sizes or workload.batch_sizes
    for size in sizes[:1] if options.no_sweep else sizes:
        sized = settings | {"batch_size": size, "output_path": folder / str(size)}
        if run := processes.run_lm_eval(options, folder, sized, best.seconds if best else None):
            best, best_size = run, size
    return best, best_size


def inference_seconds(run, output):
    [task] = json.loads(next(output.rglob("results_*.json")).read_bytes())["harness"]["tasks"]
    loading = float(re.search(r"Loaded the model in ([\d.]+)", run.output)[1])
    return task["seconds"]["model"] - loading


def samples_file(output):
    return next(output.rglob("samples_*.jsonl"))


def share_of_best(model, samples, seconds, options):
    words = ["-m", "benchmarks.speed.useful_work", model, samples, options.device, options.dtype]
    operations, rate = json.loads(subprocess.check_output([sys.executable, *words], cwd=REPOSITORY))
    share = operations / seconds / rate
    return f"{share:.0%} ({operations / 1e12:.2f} TFLOP, {rate / 1e9:.0f} G/s)"


if __name__ == "__main__":
    sys.exit(main())
