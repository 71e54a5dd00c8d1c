"""lm-eval's side of the parity check. It runs in a process that imports nothing of harness.

Its arguments are the two dataset roots and a folder for the results. The cases come on stdin.
"""

import copy
import functools
import json
import os
import sys
from collections import Counter
from pathlib import Path
from random import Random
from typing import Any

import datasets
from lm_eval import evaluator, tasks
from lm_eval.api.model import LM

from benchmarks.parity.cases import MODEL_ARGS, Case, stand_in_chat
from benchmarks.parity.downloads import stand_in_for_downloads

KEPT = ("results", "samples", "versions", "n-shot", "n-samples", "group_subtasks")
_LISTED = ("longbench", "niah", "ruler", "triviaqa")
WORDINGS = (
    "{gold}",
    " {gold}",
    "{bare}",
    " The answer is {gold}.",
    "{noise} So the answer is {gold}.",
    "The final answer is {gold}",
    "{gold} {noise}",
    "{noise}",
    " The answer is {number}.",
    "",
)


class Catalog(tasks.TaskManager):
    """Keeps the tasks that it last loaded, for the stand-in to read their targets."""

    def load(self, task_list: Any) -> Any:
        self.loaded = super().load(task_list)
        return self.loaded


class StandIn(LM):
    """Answers at once, and is right often enough that no filter or metric goes untried."""

    tokenizer_name = "stand-in"

    def __init__(self, catalog: Catalog) -> None:
        super().__init__()
        self.catalog = catalog
        self.replies: dict[str, str] = {}

    def apply_chat_template(self, chat_history: Any, add_generation_prompt: bool = True) -> str:
        return stand_in_chat(chat_history, open_new_turn=add_generation_prompt)

    def loglikelihood(self, requests: Any) -> list[tuple[float, bool]]:
        draws = (Random(repr(request.args)).random() for request in requests)
        return [(-5 * draw, draw < 0.3) for draw in draws]

    def loglikelihood_rolling(self, requests: Any) -> list[float]:
        return [-Random(text).random() * len(text) for (text,) in (r.args for r in requests)]

    def generate_until(self, requests: Any) -> list[str]:
        draws: Counter[int] = Counter()
        replies = []
        for request in requests:
            draws[id(request)] += 1
            prompt, settings = request.args
            key = repr((prompt, settings["until"], draws[id(request)]))
            # Like a real model, it gives one reply to a prompt that two documents share.
            replies.append(self.replies.setdefault(key, self._reply(request, Random(key))))
        return replies

    def _reply(self, request: Any, random: Random) -> str:
        prompt, settings = request.args
        gold = self.catalog.loaded["tasks"][request.task_name].doc_to_target(request.doc)
        if request.task_name == "drop":  # its target is not its answer
            gold = request.doc["answers"][0][0]
        elif isinstance(gold, list) and request.task_name.startswith(_LISTED):
            gold = " ".join(gold[: random.randint(1, 2)])
        start = random.randrange(len(prompt))
        if solution := request.doc.get("canonical_solution") or request.doc.get("code"):
            gold = solution
        elif request.task_name.endswith("ifeval"):
            gold = random.choice([str.upper, str.lower, str])(request.doc["prompt"])
        elif request.task_name.startswith("aime"):
            gold = random.choice(["\\boxed{%s}", "$x = %s$", "\\boxed{%s^\\circ}", "%s"]) % gold
        elif request.task_name == "truthfulqa_gen":
            gold = random.choice(request.doc["correct_answers"] + request.doc["incorrect_answers"])
        elif "_math_" in request.task_name:
            gold = f"Final Answer: The final answer is ${gold}$. I hope it is correct."
        elif request.task_name.startswith("mmlu_pro"):
            gold = random.choice(["(%s)", "%s"]) % gold
        noise, number = prompt[start : start + 40], random.randrange(3)
        wording = random.choice(WORDINGS)
        reply = wording.format(gold=gold, bare=str(gold).strip(), noise=noise, number=number)
        for stop in filter(None, settings["until"]):
            reply = reply.partition(stop)[0]
        return reply


@functools.cache
def real_model() -> LM:
    from lm_eval.models.huggingface import HFLM

    return HFLM(**MODEL_ARGS, device="cpu", batch_size=1)


def skip_repeated_work() -> None:
    """Each dataset loads once, and no evaluation lists the installed packages."""
    load = datasets.load_dataset
    loaded: dict[str, Any] = {}

    def load_once(*args: Any, **kwargs: Any) -> Any:
        if str(kwargs.get("path")).endswith("/mbpp"):
            # In a copy whose prompt split has an untyped empty column, `datasets` refuses the rest.
            return load("parquet", data_files={"test": f"{kwargs['path']}/test.parquet"})
        where = Path(kwargs.get("path") or args[0]).resolve()
        if (key := repr((where, args, kwargs))) not in loaded:
            loaded[key] = load(*args, **kwargs)
        return copy.copy(loaded[key])

    datasets.load_dataset = load_once
    evaluator.add_env_info = lambda results: None


def mend_members(catalog: Catalog) -> None:
    """0.4.13 cannot run `openllm`: `task: NAME` gives every task of that group or tag the name."""
    build = catalog._factory._build_group_members

    def mended(member: Any, registry: Any) -> list[Any]:
        entry = registry.get(member.get("task")) if isinstance(member, dict) else None
        keys = {key: value for key, value in member.items() if key != "task"} if entry else {}
        if entry and entry.kind.name == "GROUP":
            return [keys | {"group": entry.name}]
        if entry and entry.kind.name == "TAG":
            return [keys | {"task": name} for name in sorted(entry.tags)]
        return [member]

    catalog._factory._build_group_members = lambda members, group, overrides, registry: build(
        [one for member in members for one in mended(member, registry)], group, overrides, registry
    )


def plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else str(value)


def main(real: Path, made_up: Path, out: Path) -> None:
    skip_repeated_work()
    stand_in_for_downloads()
    catalog = Catalog()
    mend_members(catalog)
    for case in [Case(**fields) for fields in json.load(sys.stdin)]:
        os.chdir(made_up if case.made_up else real)  # There it finds each dataset_path as a folder.
        catalog.metadata = catalog._factory._meta = case.settings.get("metadata", {})
        results = evaluator.simple_evaluate(
            model=real_model() if case.real_model else StandIn(catalog),
            tasks=list(case.tasks),
            task_manager=catalog,
            **case.settings,
        )
        kept = {key: results[key] for key in KEPT} | {"task_folder": tasks.__path__[0]}
        (out / case.file_name).write_text(json.dumps(kept, default=plain))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
