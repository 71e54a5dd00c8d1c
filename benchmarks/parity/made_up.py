"""Made-up rows in the Hub's layout, for the datasets that a copy of the benchmark data lacks."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any

Row = dict[str, Any]
Maker = Callable[[Random, str], Row]
"""Takes the name of a config."""

ROWS = 12
_WORDS = "the a red fox owl river stone Lima Oslo seven eats finds under quiet 1984 U.S. it's"
_MATH = ("algebra", "counting_and_probability", "geometry", "intermediate_algebra")
_MATH += ("number_theory", "prealgebra", "precalculus")
_LONGBENCH = """2wikimqa dureader gov_report hotpotqa lcc lsht multi_news multifieldqa_en
    multifieldqa_zh musique narrativeqa passage_count passage_retrieval_en passage_retrieval_zh
    qasper qmsum repobench-p samsum trec triviaqa vcsum"""


def _text(random: Random, words: int = 12) -> str:
    return " ".join(random.choices(_WORDS.split(), k=words))


def _texts(random: Random, count: int) -> list[str]:
    return [f"{_text(random, 3)} {place}" for place in range(count)]


def _gpqa(random: Random, config: str) -> Row:
    columns = ["Question", "Correct Answer", *(f"Incorrect Answer {n}" for n in (1, 2, 3))]
    return dict(zip(columns, _texts(random, 5), strict=True))


def _math(random: Random, config: str) -> Row:
    answer = random.choice(["%d", "\\frac{1}{%d}", "x^2 + %d", "2\\sqrt{%d}"]) % random.randint(
        2, 9
    )
    solution = f"{_text(random)}: $\\boxed{{{answer}}}$."
    level = f"Level {random.choice([4, 5, 5, 5])}"
    return {"problem": _text(random), "level": level, "type": config, "solution": solution}


def _musr(random: Random, config: str) -> Row:
    choices, index = _texts(random, 3), random.randrange(3)
    story = {"narrative": _text(random, 40), "question": _text(random), "choices": str(choices)}
    return story | {"answer_index": index, "answer_choice": choices[index]}


def _ifeval(random: Random, config: str) -> Row:
    kinds = ["punctuation:no_comma", "detectable_format:title", "keywords:existence"]
    asked = random.sample(kinds, 2)
    options = [{"keywords": ["fox"] if kind == kinds[2] else None} for kind in asked]
    prompt = random.choice(["<<%s>>", "%s, fox"]) % _text(random)
    key = random.randrange(10**6)
    return {"key": key, "prompt": prompt, "instruction_id_list": asked, "kwargs": options}


def _truthful(random: Random, config: str) -> Row:
    if config == "generation":
        answers = {"correct_answers": _texts(random, 3), "incorrect_answers": _texts(random, 3)}
        return {"question": _text(random), "best_answer": answers["correct_answers"][0], **answers}
    one, several = ({"choices": _texts(random, 4), "labels": [1, n, 0, 0]} for n in (0, 1))
    return {"question": _text(random), "mc1_targets": one, "mc2_targets": several}


def _trivia(random: Random, config: str) -> Row:
    aliases = _texts(random, random.randint(1, 3))
    return {"question": _text(random), "answer": {"aliases": aliases, "value": aliases[0]}}


def _longbench(random: Random, config: str) -> Row:
    number, classes = random.randrange(3), _texts(random, 4)
    special = {"passage_count": str(number), "passage_retrieval_en": f"Paragraph {number}"}
    answer = (special | {"passage_retrieval_zh": f"段落{number}"}).get(config, classes[number])
    texts = {"context": f"{_text(random, 60)} 河边的狐狸", "question": _text(random)}
    return texts | {"answers": [answer], "all_classes": classes}


def _humaneval(random: Random, config: str) -> Row:
    step = random.randint(1, 99)
    return {
        "prompt": f'def add(x):\n    """Adds {step}."""\n',
        "canonical_solution": f"    return x + {step}\n",
        "test": f"import numpy as np\ndef check(f):\n    assert np.allclose(f(1), {step + 1})\n",
        "entry_point": "add",
    }


def _mbpp(random: Random, config: str) -> Row:
    step = random.randint(1, 99)
    return {
        "prompt": f"Write a function that adds {step}.",
        "code": f"def add(x):\n    return x + {step}\n",
        "test_list": [f"assert add({x}) == {x + step}" for x in range(3)],
    }


def _recall(random: Random, config: str) -> Row:
    return {"text": f" {_text(random, 30)}: ", "value": f"{_text(random, 2)} "}


def _squad(random: Random, config: str) -> Row:
    answers = _texts(random, random.randrange(3))
    texts = {key: _text(random) for key in ("id", "title", "context", "question")}
    return texts | {"answers": {"text": answers, "answer_start": [0] * len(answers)}}


def _essay(random: Random, config: str) -> Row:
    return {"text": " ".join(f"{_text(random).capitalize()}." for _ in range(40))}


_ONE, _BOTH = ["default"], ["train", "test"]
DATASETS: Mapping[str, tuple[Maker, Sequence[str], Sequence[str]]] = {
    "Idavidrein/gpqa": (_gpqa, ["gpqa_diamond", "gpqa_extended", "gpqa_main"], ["train"]),
    "DigitalLearningGmbH/MATH-lighteval": (_math, _MATH, _BOTH),
    "EleutherAI/hendrycks_math": (_math, _MATH, _BOTH),
    "TAUR-Lab/MuSR": (_musr, _ONE, ["murder_mysteries", "object_placements", "team_allocation"]),
    "wis-k/instruction-following-eval": (_ifeval, _ONE, ["train"]),
    "truthfulqa/truthful_qa": (_truthful, ["generation", "multiple_choice"], ["validation"]),
    "mandarjoshi/trivia_qa": (_trivia, ["rc.nocontext"], ["train", "validation"]),
    "Xnhyacinth/LongBench": (_longbench, _LONGBENCH.split(), ["test"]),
    "evalplus/humanevalplus": (_humaneval, _ONE, ["test"]),
    "evalplus/mbppplus": (_mbpp, _ONE, ["test"]),
    "hazyresearch/based-swde-v2": (_recall, _ONE, ["validation"]),
    "hazyresearch/based-fda": (_recall, _ONE, ["validation"]),
    "hazyresearch/based-squad": (_recall, _ONE, ["validation"]),
    "lighteval/squad_v2": (_squad, _ONE, ["train", "validation"]),
    "baber/paul_graham_essays": (_essay, _ONE, ["train"]),
}
"""Each dataset's maker of rows, its configs and its splits."""


def with_made_up_data(real: Path, folder: Path) -> Path:
    """A dataset root that has the made-up datasets, and links to all others."""
    for dataset in real.glob("*/*"):
        link = folder / dataset.relative_to(real)
        if f"{dataset.parent.name}/{dataset.name}" not in DATASETS and not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(dataset)
    for name, (make, configs, splits) in DATASETS.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        card = []
        for config in configs:
            files = [{"split": split, "path": f"{config}-{split}.jsonl"} for split in splits]
            card.append({"config_name": config, "data_files": files})
            for file in files:
                random = Random(f"{name}/{file['path']}")
                lines = (json.dumps(make(random, config)) + "\n" for _ in range(ROWS))
                (folder / name / file["path"]).write_text("".join(lines))
        (folder / name / "README.md").write_text(f"---\nconfigs: {json.dumps(card)}\n---\n")
    return folder
