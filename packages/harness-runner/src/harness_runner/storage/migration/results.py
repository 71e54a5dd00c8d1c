"""Brings the JSON of a results file of format 1, which 0.2.0 and 0.3.0 wrote, to format 2."""

from collections.abc import Mapping
from typing import Any

from harness_runner.results.outcome import THE_JUDGE


def results_in_format_2(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    if stored["format_version"] > 1:
        return stored
    tasks = [_task(task, stored["config"]) for task in stored["harness"]["tasks"]]
    return {**stored, "harness": {**stored["harness"], "tasks": tasks}}


def _task(stored: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    # 0.2.0 marked a rescored run of lm-eval's only by leaving out the hash of its prompts.
    is_theirs = stored["status"] == "complete" and stored["prompts_hash"] is None
    task = {"asked_by": "lm-eval" if is_theirs else "harness", **stored}
    generation = task["task_config"].get("generation_kwargs") or {}
    is_greedy = not generation.get("temperature", generation.get("do_sample"))
    task["draws_differ"] = not is_greedy or task["asked_by"] == "lm-eval"
    if not (config.get("expect") or config.get("baseline")):
        task["verdict"] = None  # Rescoring kept the verdict on the old scores.
    judge, backend = task.get("judge"), config.get("judge_model") or "hf"
    if judge and not judge["revision"] and backend in ("hf", "vllm", "python"):
        # Its digest held a function's run, or the times of a folder's files. Its name still counts.
        hashes = task["scoring_hashes"]
        task["scoring_hashes"] = {name: hashes[name] for name in hashes.keys() - {THE_JUDGE}}
    return task
