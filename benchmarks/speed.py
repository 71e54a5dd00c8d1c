"""Times lm-eval and harness in turn on the same workloads, and checks that their outputs agree."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import processes
from huggingface_hub import hf_hub_download
from tabulate import tabulate
from workloads import PYTHIA, TUNED, UNTUNED

HERE = Path(__file__).parent.resolve()
FLIPS_ALLOWED = 1 / 200
_DOWNLOAD = """
import sys, transformers
for kind in ("AutoTokenizer", sys.argv[2]):
    getattr(transformers, kind).from_pretrained(sys.argv[1])
"""


def main():
    parser = processes.parser(__doc__)
    parser.add_argument(
        "names", nargs="*", help="Workloads, or `untuned`. Default: the tuned ones."
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument(
        "--model", help="One model for every workload, such as a larger one on a GPU."
    )
    parser.add_argument("--batch-sizes", type=int, nargs="+", help="lm-eval's, for every workload.")
    parser.add_argument("--no-sweep", action="store_true", help="Only its first batch size.")
    parser.add_argument("--via", nargs="+", choices=processes.INTERFACES, default=["pytest"])
    arguments = parser.parse_args()
    names = [*UNTUNED] if arguments.names == ["untuned"] else arguments.names or [*TUNED]

    rows = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(
                {"Workload": name} | compare((TUNED | UNTUNED)[name], arguments, Path(folder))
            )
        print(json.dumps(rows[-1]), file=sys.stderr, flush=True)
    print(tabulate(rows, "keys", "pipe", floatfmt=".2f"))
    print(f"\nGeometric mean: {statistics.geometric_mean(row['Speed-up'] for row in rows):.2f}x")
    return any(row["Outputs"].startswith("DIFFER") for row in rows)


def compare(workload, arguments, folder):
    model = arguments.model or workload.model
    is_seq2seq = download(model)
    settings = workload.settings | {
        "model_args": {"pretrained": model, "dtype": arguments.dtype},
        "tasks": [workload.task],
        "device": arguments.device,
        "log_samples": True,
    }
    if (HERE / "tasks" / f"{workload.task}.yaml").exists():
        settings["include_path"] = HERE / "tasks"

    theirs, best_size = None, None
    sizes = arguments.batch_sizes or workload.batch_sizes
    for size in sizes[:1] if arguments.no_sweep else sizes:
        own = {"batch_size": size, "output_path": folder / str(size)}
        if faster := processes.lm_eval(
            arguments, folder, settings | own, theirs and theirs.seconds
        ):
            theirs, best_size = faster, size

    settings |= {"dataset_root": arguments.dataset_root, "verbosity": "INFO"}
    runs = {
        via: processes.harness(via, folder / via, settings | {"output_path": folder / via})
        for via in arguments.via
    }
    ours, output = runs[arguments.via[0]], folder / arguments.via[0]
    [task] = json.loads(next(output.rglob("results_*.json")).read_bytes())["harness"]["tasks"]
    loading = float(re.search(r"Loaded the model in ([\d.]+)", ours.output)[1])
    inference = task["seconds"]["model"] - loading
    samples = [next(path.rglob("samples_*.jsonl")) for path in (folder / str(best_size), output)]
    return {
        "lm-eval s": theirs.seconds,
        "Batch": best_size,
        **{f"{via} s": run.seconds for via, run in runs.items()},
        "Speed-up": theirs.seconds / ours.seconds,
        "Target": workload.target,
        "Inference s": inference,
        "Of best rate": ""
        if is_seq2seq
        else share_of_best(model, samples[1], inference, arguments),
        "lm-eval GiB": theirs.peak_gib,
        "GiB": ours.peak_gib,
        "Outputs": agreement(*samples, workload, model, arguments.dtype),
    }


def download(model):
    """Before any timing, and in a process of its own. Says whether it is an encoder-decoder."""
    is_seq2seq = json.loads(Path(hf_hub_download(model, "config.json")).read_bytes()).get(
        "is_encoder_decoder"
    )
    kind = "AutoModelForSeq2SeqLM" if is_seq2seq else "AutoModelForCausalLM"
    subprocess.run([sys.executable, "-c", _DOWNLOAD, model, kind], check=True, capture_output=True)
    return is_seq2seq


def share_of_best(model, samples, seconds, arguments):
    command = [
        sys.executable,
        HERE / "useful_work.py",
        model,
        samples,
        arguments.device,
        arguments.dtype,
    ]
    operations, rate = json.loads(subprocess.check_output(command))
    return (
        f"{operations / seconds / rate:.0%} ({operations / 1e12:.2f} TFLOP, {rate / 1e9:.0f} G/s)"
    )


def agreement(their_file, our_file, workload, model, dtype):
    theirs, ours = read(their_file), read(our_file)
    if {i: s["prompt_hash"] for i, s in theirs.items()} != {
        i: s["prompt_hash"] for i, s in ours.items()
    }:
        return "DIFFER: the prompts"
    if workload.unlike:
        return f"same prompts; see {', '.join(workload.unlike)}"
    pairs = [
        pair
        for doc_id, sample in theirs.items()
        for queries in zip(sample["resps"], ours[doc_id]["resps"], strict=True)
        for pair in zip(*queries, strict=True)
    ]
    # In half precision, lm-eval differs from itself between batch sizes.
    is_exact = dtype == "float32"
    if "text" in next(iter(ours.values()))["harness"]["responses"][0][0]:
        same = sum(a == b for a, b in pairs)
        agrees = len(pairs) - same <= FLIPS_ALLOWED * len(pairs)
        text = f"{same} of {len(pairs)} replies"
    else:
        numbers = [
            [float(one[0] if isinstance(one, list) else one) for one in pair] for pair in pairs
        ]
        tolerance = 5e-2 if model == PYTHIA else 1e-3  # pythia-160m is badly conditioned.
        # lm-eval sums a long text in float32.
        agrees = all(abs(a - b) <= max(tolerance, 1e-6 * abs(a)) for a, b in numbers)
        text = f"within {max(abs(a - b) for a, b in numbers):.0e}"
    return text if agrees or not is_exact else f"DIFFER: {text}"


def read(file):
    return {sample["doc_id"]: sample for sample in map(json.loads, file.read_bytes().splitlines())}


if __name__ == "__main__":
    sys.exit(main())
