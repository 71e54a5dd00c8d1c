"""Stands in for the two metrics that lm-eval's tasks download. It runs in lm-eval's process."""

import re
import statistics
import string
import subprocess
import sys
from types import SimpleNamespace

import evaluate


def stand_in_for_downloads():
    metrics = {"code_eval": _pass_at_1, "squad_v2": _squad_v2}
    evaluate.load = lambda name: SimpleNamespace(compute=metrics[name])


def _pass_at_1(references, predictions, k):
    """The programs are the datasets' own solutions, and scraps of their prompts."""
    program = f"{predictions[0][0]}\n{references[0]}"
    command = [sys.executable, *([] if "numpy" in program else ["-S"]), "-c", program]
    return {"pass@1": float(not subprocess.run(command, capture_output=True).returncode)}, None


def _squad_v2(predictions, references):
    """From the paper's definitions, and by trying every threshold. It shares no code with ours."""
    replies = [prediction["prediction_text"] for prediction in predictions]
    chances = [prediction["no_answer_probability"] for prediction in predictions]
    golds = [reference["answers"]["text"] for reference in references]
    scores = {}
    for name, compare in (("exact", lambda gold, given: gold == given), ("f1", _f1)):
        marks = [
            100 * max(compare(_words(answer), _words(reply)) for answer in answers or [""])
            for reply, answers in zip(replies, golds, strict=True)
        ]
        rows = list(zip(marks, golds, replies, chances, strict=True))
        scores[name] = statistics.fmean(marks)
        scores[f"HasAns_{name}"] = statistics.fmean(mark for mark, gold, _, _ in rows if gold)
        scores[f"NoAns_{name}"] = statistics.fmean(mark for mark, gold, _, _ in rows if not gold)
        scores[f"best_{name}"] = max(
            statistics.fmean(
                mark * (chance <= limit) if gold else 100 * (chance > limit or not reply)
                for mark, gold, reply, chance in rows
            )
            for limit in [-1, *chances]
        )
    return scores


def _words(text):
    words = re.sub(f"[{re.escape(string.punctuation)}]", "", text.lower()).split()
    return [word for word in words if word not in ("a", "an", "the")]


def _f1(gold, given):
    shared = sum(min(gold.count(word), given.count(word)) for word in set(gold))
    if not shared:
        return gold == given
    return statistics.harmonic_mean([shared / len(gold), shared / len(given)])
