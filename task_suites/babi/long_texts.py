"""babi_long: a simulated story's sentences, scattered through a long text about other things."""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

from harness_config import SkippedError, TaskError
from harness_tasks import WindowFitting

from . import puzzles, world
from .simulator import SKILLS, askable_story, check, numbers_in

SHORTEST, LONGEST = 512, 128 * 1024
KEPT_FREE = 160
"""Tokens for the question, a chat template and the reply."""
MOST_FILLER = 32 * 2**20
# Text with no full stop for 400 characters is broken at a space, or anywhere.
_SENTENCE = re.compile(r"\S.{0,400}?(?:[.!?](?= )|$)|\S.{0,400}(?= )|\S{1,400}")
_CAST = re.compile(rf"\b(?:{'|'.join((*world.PEOPLE, *puzzles.BYSTANDERS, *puzzles.PETS))})\b")
_FILLER = (
    (
        "Early in the year",
        "By noon",
        "For a week",
        "After the storm",
        "In those days",
        "Once again",
    ),
    ("the old", "a narrow", "the distant", "a quiet", "the busy", "a broken", "the famous"),
    ("ferry", "market", "railway", "orchard", "mill", "bridge", "harbour", "lighthouse", "canal"),
    ("was repaired", "stood empty", "drew a crowd", "changed hands", "lay in fog", "was inspected"),
    (
        "while prices rose",
        "as the river fell",
        "although it rained",
        "and nobody minded",
        "at great cost",
    ),
)


def texts(
    fitting: WindowFitting,
    lengths: object = "1k,2k,4k,8k,16k,32k,64k,128k",
    skills: object = (1, 2, 3, 4, 5),
    texts_per_skill: int = 5,
    questions_per_text: int = 4,
    story_length: int = 10,
    story_seed: int = 0,
    filler: str | None = None,
) -> dict[str, list[dict[str, str | int]]]:
    """Every length hides the same stories, so a fall in the score is due to the length alone."""
    check("texts_per_skill", texts_per_skill, 1, 200)
    check("questions_per_text", questions_per_text, 1, 50)
    check("story_length", story_length, 3, 2_000)
    check("story_seed", story_seed, 0, 2**64)
    ruler = fitting.ruler()
    fit = _within_window(numbers_in("lengths", lengths, SHORTEST, LONGEST), ruler.window, fitting)
    sentences = _read_filler(filler) if filler else _made_filler(Random(story_seed))
    size_of = functools.cache(lambda sentence: ruler.count(f" {sentence}"))
    docs: list[dict[str, str | int]] = []
    for skill in numbers_in("skills", skills, 1, len(SKILLS)):
        for number in range(texts_per_skill):
            name = f"{story_seed} {skill} {number}"
            events, questions = _story(skill, story_length, questions_per_text, Random(name))
            for length in fit:
                passage = _hidden(events, sentences, length, size_of, Random(f"{name} {length}"))
                shared: dict[str, str | int] = {
                    "passage": passage,
                    "task": skill,
                    "story": name,
                    "length": _named(length),
                }
                docs += [
                    shared | {"question": question, "answer": answer}
                    for question, answer in questions
                ]
    return {"test": docs}


def _within_window(lengths: list[int], window: int | None, fitting: WindowFitting) -> list[int]:
    fit = [length for length in lengths if length <= (window or length)]
    if beyond := ", ".join(map(_named, lengths[len(fit) :])):
        reason = f"the model's window of {window:,} tokens is too short for {beyond}"
        if not fit:
            raise SkippedError(reason)
        fitting.notes.append(f"lengths skipped: {reason}.")
    return fit


def _named(length: int) -> str:
    return str(length) if length % 1024 else f"{length // 1024}k"


def _story(
    skill: int, length: int, count: int, random: Random
) -> tuple[list[str], list[world.Question]]:
    """With up to `count` different questions."""
    story, first = askable_story(skill, length, random)
    asked = dict.fromkeys(filter(None, [first, *(story.ask() for _ in range(10 * count))]))
    return [event.replace("\n", " ") for event in story.events], [*asked][:count]


def _hidden(
    events: Sequence[str],
    filler: Sequence[str],
    length: int,
    size_of: Callable[[str], int],
    random: Random,
) -> str:
    room = length - KEPT_FREE - sum(map(size_of, events))
    if room < 0:
        raise TaskError(f"the story does not fit in {length:,} tokens", key="story_length")
    start, text = random.randrange(len(filler)), []
    for place in itertools.count(start):
        sentence = filler[place % len(filler)]
        if (room := room - max(size_of(sentence), 1)) < 0:
            break
        text.append(sentence)
    places = sorted(random.randint(0, len(text)) for _ in events)
    for place, event in reversed([*zip(places, events, strict=True)]):
        text.insert(place, event)
    return " ".join(text) + "\n"


def _made_filler(random: Random) -> list[str]:
    every = [f"{when}, {' '.join(rest)}." for when, *rest in itertools.product(*_FILLER)]
    return random.sample(every, len(every))


def _read_filler(name: str) -> list[str]:
    """Its sentences, without those about a namesake of the story's people."""
    try:
        with Path(name).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(MOST_FILLER)
    except (OSError, UnicodeError) as error:
        raise TaskError(f"cannot read {name} as UTF-8 text: {error}", key="filler") from None
    sentences = [one for one in _SENTENCE.findall(" ".join(text.split())) if not _CAST.search(one)]
    if not sentences:
        raise TaskError(f"{name} has no text", key="filler")
    return sentences
