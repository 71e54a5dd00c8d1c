"""Measures the readers of replies against the verdicts that were published with those replies.

`--show N` also prints N disagreements of each set, drawn at random, for a person to read.
"""

import argparse
import ast
import os
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pyarrow import parquet

from harness_tasks import BUILTIN_SUITES, BUILTINS, Function, Outcome, Unextracted, read_letter
from harness_tasks.scoring.readers.verdicts import Verdicts

Row = dict[str, Any]


class Reading(NamedTuple):
    """One reply, as harness and its publisher scored it."""

    reply: str
    answer: Any
    """None where harness read nothing."""
    target: Any
    ours: float | None
    theirs: float | None


def rows(path: Path) -> list[Row]:
    return list(parquet.read_table(path).to_pylist())


def letter(reply: str, choices: list[str], target: str, theirs: bool, asked: Any) -> Reading:
    answer = read_letter(reply, choices, asked)
    return Reading(reply, answer, target, answer == target, theirs)


def formulas(cases: list[tuple[str, str, bool]]) -> list[Reading]:
    scored = BUILTINS.metrics["math_verify"].score([Outcome({}, (t,), r) for r, t, _ in cases])
    return [
        Reading(r, None if isinstance(s.answer, Unextracted) else s.note, t, s.value, theirs)
        for (r, t, theirs), s in zip(cases, scored, strict=True)
    ]


def letter_sets(hub: Path, replies: Path) -> Iterator[tuple[str, list[Reading]]]:
    questions = {q["question_id"]: q for q in rows(hub / "TIGER-Lab/MMLU-Pro/test.parquet")}
    recorded = rows(replies / "mmlu_pro_five_models.parquet") + [
        row | {"model": "Llama-3-70B", "filed_letter": row["published_letter"]}
        for row in rows(replies / "mmlu_pro_llama3_70b.parquet")
    ]
    for model in dict.fromkeys(row["model"] for row in recorded):
        own = [(row, questions[row["question_id"]]) for row in recorded if row["model"] == model]
        yield (
            f"MMLU-Pro, {model}",
            [
                letter(
                    r["reply"],
                    q["options"],
                    q["answer"],
                    r["filed_letter"] == q["answer"],
                    "sentence",
                )
                for r, q in own
            ],
        )
    yield (
        "MMMU-Pro, GPT-4o",
        [
            letter(
                r["response"], ast.literal_eval(r["options"]), r["answer"], r["if_right"], "line"
            )
            for r in rows(replies / "mmmu_pro_gpt4o.parquet")
        ],
    )
    yield (
        "MATH-Vision's choices, Qwen-VL-Max",
        [
            letter(r["response"], r["options"], r["answer"], r["correct"], "box")
            for r in rows(replies / "mathvision_qwen_vl.parquet")
            if r["options"]
        ],
    )


def formula_sets(replies: Path) -> Iterator[tuple[str, list[Reading]]]:
    recorded = rows(replies / "math_qwen.parquet")
    yield (
        "MATH, Qwen2.5-Math",
        formulas([(r["reply"], r["answer"], r["published_verdict"]) for r in recorded]),
    )
    recorded = rows(replies / "mathvision_qwen_vl.parquet")
    yield (
        "MATH-Vision's others, Qwen-VL-Max",
        formulas(
            [(r["response"], r["answer"], r["correct"]) for r in recorded if not r["options"]]
        ),
    )


def bbh(replies: Path) -> list[Reading]:
    """Only each task's score was published. The benchmark's own rule gives each reply's."""
    with_form, read = (
        Function(f"answers.{name}", BUILTIN_SUITES / "bbh_chat") for name in ("with_form", "read")
    )
    readings = []
    for row in rows(replies / "bbh_codex_cot.parquet"):
        doc, reply, target = {"input": row["question"], **row}, row["reply"], row["target"]
        [[answer]] = read([[reply]], [doc | with_form(doc)])
        theirs = reply.rpartition("So the answer is ")[2].strip().removesuffix(".") == target
        found = None if isinstance(answer, Unextracted) else answer
        readings.append(Reading(reply, found, target, answer.lower() == target.lower(), theirs))
    return readings


def verdict_sets(replies: Path) -> Iterator[tuple[str, list[Reading]]]:
    def verdict(verdicts: Verdicts, judgement: str, reply: str, theirs: float | None) -> Reading:
        value = verdicts.read(judgement, reply)
        return Reading(judgement, value, theirs, value, theirs)

    def opening(judgement: str) -> float | None:
        return {"Yes": 1, "No": 0}.get(re.split(r"\W", judgement)[0])

    words, scale = Verdicts.of({"yes": 1, "no": 0}, None), Verdicts.of({}, (1, 10))
    yield (
        "Natural Questions, GPT-4's yes or no",
        [
            verdict(words, r["gpt4_judgement"], r["reply"], opening(r["gpt4_judgement"]))
            for r in rows(replies / "nq301_judged.parquet")
        ],
    )
    yield (
        "MT-Bench, GPT-4's ratings",
        [
            verdict(scale, r["judgment"], r["answer"], r["score"] if r["score"] > 0 else None)
            for r in rows(replies / "mt_bench_judged.parquet")
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", type=int, default=0, metavar="N")
    shown = parser.parse_args().show
    hub = Path(os.environ["HARNESS_DATASET_ROOT"])
    replies = hub.parent / "replies"
    print("| Replies | Count | Published | harness | Agree | Unread | Higher | Lower |")
    print("|---|" + "---:|" * 7)
    for name, readings in (
        *letter_sets(hub, replies),
        ("BBH, code-davinci-002", bbh(replies)),
        *formula_sets(replies),
        *verdict_sets(replies),
    ):
        count = len(readings)
        differing = [one for one in readings if one.ours != one.theirs]
        higher = sum((one.ours or 0) > (one.theirs or 0) for one in differing)
        theirs, ours = (
            sum(values) / len(values)
            for side in ("theirs", "ours")
            if (values := [v for one in readings if (v := getattr(one, side)) is not None])
        )
        unread = sum(one.answer is None for one in readings)
        print(
            f"| {name} | {count:,} | {theirs:.3f} | {ours:.3f} | {1 - len(differing) / count:.1%} "
            f"| {unread / count:.1%} | {higher} | {len(differing) - higher} |"
        )
        for one in random.Random(0).sample(differing, min(shown, len(differing))):
            print(f"    read {one.answer}, target {one.target}: {one.reply[-400:]!r}")


if __name__ == "__main__":
    main()
