"""Sound and broken models as functions, with a judge and a scorer, for test_promise.py.

It is installed as a plugin, so that every interface can name a function as `model`.
A prompt is `seed task number slice cluster`, and holds all that a function needs.
"""

import zlib
from typing import NamedTuple

import attrs

from harness_models import BACKENDS
from harness_runner import hookimpl

GARBLED = "Zzz"
"""Neither the judge nor the scorer can grade a reply that holds this."""


class Question(NamedTuple):
    seed: str
    task: str
    number: str
    slice: str
    cluster: str


def chance(*parts):
    """The same number from 0 to 1 for the same parts, in every process."""
    return zlib.crc32(str(zlib.crc32(" ".join(parts).encode()) ** 2).encode()) / 2**32


def answer(prompt, luck="baseline"):
    """Right on 90% of the documents. On a tenth it guesses, alike for a whole small cluster."""
    asked = Question(*prompt.split())
    unit = asked.seed, asked.task, asked.cluster if "small" in asked.cluster else asked.number
    is_guess = chance("hard", *unit) < 0.1
    is_right = chance(luck, *unit) < 0.5 if is_guess else chance("known", *unit) < 0.95
    return "yes" if is_right else "no"


def wrong_where(is_affected):
    return lambda prompt: "no" if is_affected(Question(*prompt.split())) else answer(prompt, "new")


def refusing(prompt):
    if chance("refuses", prompt) < 0.15:
        raise ValueError("refused")
    return answer(prompt)


SOUND = {
    "unchanged": answer,
    "reworded": lambda prompt: f"I would say {answer(prompt)}",
    "noisy": lambda prompt: answer(prompt, "new"),
}
BROKEN = {
    "all wrong": lambda prompt: "no",
    "empty": lambda prompt: "",
    "cut off": lambda prompt: f"<think>I would say {answer(prompt)}",
    "ungradable": lambda prompt: GARBLED,
    "ungradable where wrong": lambda prompt: (
        "yes" if answer(prompt) == "yes" and chance("slip", prompt) > 0.12 else GARBLED
    ),
    "fails on some documents": refusing,
    "6 points worse": lambda prompt: answer(prompt) if int(prompt.split()[2]) % 14 else "no",
    "wrong on one member": wrong_where(lambda asked: asked.task == "small"),
    "wrong on one slice": wrong_where(lambda asked: asked.slice == "rare"),
    "wrong on large clusters": wrong_where(lambda asked: "large" in asked.cluster),
}


def judge(prompt):
    """It is unclear on 2% of the replies, also when it is asked again."""
    question, _, reply = str(prompt).partition("Is [")[2].partition("]")[0].partition("|")
    if GARBLED in reply or chance("unclear", question, reply) < 0.02:
        return "Hard to say."
    return "Verdict: yes" if reply.endswith("yes") else "Verdict: no"


def right(references, predictions):
    return None if GARBLED in predictions[0] else float(predictions[0].endswith("yes"))


@hookimpl
def harness_backends():
    def backend(name, function):
        arguments = {"pretrained": function, "name": name, "revision": "1", "num_concurrent": 1}
        return lambda config: BACKENDS["python"](attrs.evolve(config, model_args=arguments))

    functions = SOUND | BROKEN | {"judge": judge}
    return {name: backend(name, function) for name, function in functions.items()}
