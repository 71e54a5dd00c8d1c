"""Seeded stories of people, places and objects, with questions in the manner of bAbI."""

from collections.abc import Callable
from random import Random

import attrs

from harness_config import TaskError

# No bAbI story has these people, so no story here can repeat one.
PEOPLE = ("Alice", "Omar", "Nina", "Victor")
PLACES = ("bathroom", "bedroom", "garden", "hallway", "kitchen", "office")
OBJECTS = ("apple", "football", "milk")
MOVES = ("went to", "moved to", "travelled to", "journeyed to", "went back to")
TAKES = ("got", "took", "grabbed", "picked up")
DROPS = ("dropped", "discarded", "put down", "left")
COUNTS = ("none", "one", "two", "three")
TRAINING_QUESTIONS_PER_SKILL = 25

Question = tuple[str, str]
"""A question and its answer."""


@attrs.define
class World:
    """What a reader knows so far. An event returns its sentence, or None if it cannot happen."""

    random: Random
    possible: dict[str, tuple[str, ...]] = attrs.Factory(dict)
    """Where each person may be."""
    ruled_out: dict[str, str] = attrs.Factory(dict)
    """For the people of whom a reader knows only where they are not."""
    holder: dict[str, str] = attrs.Factory(dict)
    trail: dict[str, list[str]] = attrs.Factory(dict)
    """The places that each object has been in, in order."""
    handlers: list[str] = attrs.Factory(list)
    """Who has picked something up."""

    def place_of(self, person: str) -> str | None:
        places = self.possible.get(person, ())
        return places[0] if len(places) == 1 else None

    def load_of(self, person: str) -> list[str]:
        return [thing for thing, holder in self.holder.items() if holder == person]

    def pick_handler(self) -> str | None:
        """A coin decides if their hands are full, or long stories would mostly end in "none"."""
        full = self.random.random() < 0.5
        people = [person for person in self.handlers if bool(self.load_of(person)) == full]
        return self.random.choice(people) if people else None

    def move(self, person: str) -> str | None:
        place = self.random.choice(PLACES)
        if place == self.place_of(person):
            return None
        self._put(person, place)
        for thing in self.load_of(person):
            self.trail[thing].append(place)
        return f"{person} {self.random.choice(MOVES)} the {place}."

    def take(self, person: str) -> str | None:
        thing, place = self.random.choice(OBJECTS), self.place_of(person)
        if not place or thing in self.holder or self.trail.setdefault(thing, [place])[-1] != place:
            return None
        self.holder[thing] = person
        if person not in self.handlers:
            self.handlers.append(person)
        return f"{person} {self.random.choice(TAKES)} the {thing}."

    def drop(self, person: str) -> str | None:
        if not (load := self.load_of(person)):
            return None
        thing = self.random.choice(load)
        del self.holder[thing]
        return f"{person} {self.random.choice(DROPS)} the {thing}."

    def locate(self, person: str) -> str:
        place = self.random.choice(PLACES)
        self._put(person, place)
        return f"{person} is in the {place}."

    def deny(self, person: str) -> str:
        known = self.place_of(person)
        self._put(person)
        self.ruled_out[person] = place = known or self.random.choice(PLACES)
        return f"{person} is {'no longer' if known else 'not'} in the {place}."

    def waver(self, person: str) -> str:
        first, second = self.random.sample(PLACES, 2)
        self._put(person, first, second)
        return f"{person} is either in the {first} or the {second}."

    def _put(self, person: str, *places: str) -> None:
        self.possible[person] = places
        self.ruled_out.pop(person, None)


def where_is_person(world: World) -> Question:
    person = world.random.choice(list(world.possible))
    return f"Where is {person}?", world.possible[person][0]


def where_is_object(world: World) -> Question | None:
    if not world.trail:
        return None
    thing = world.random.choice(list(world.trail))
    return f"Where is the {thing}?", world.trail[thing][-1]


def where_was_object(world: World) -> Question | None:
    if not (moved := [thing for thing, trail in world.trail.items() if len(trail) > 1]):
        return None
    thing = world.random.choice(moved)
    before, now = world.trail[thing][-2:]
    return f"Where was the {thing} before the {now}?", before


def is_person_in(world: World) -> Question:
    person = world.random.choice(list(world.possible))
    possible = world.possible[person]
    if person in world.ruled_out:
        place, answer = world.ruled_out[person], "no"
    elif world.random.random() < 0.5:
        place, answer = world.random.choice([p for p in PLACES if p not in possible]), "no"
    else:
        place, answer = world.random.choice(possible), "yes" if len(possible) == 1 else "maybe"
    return f"Is {person} in the {place}?", answer


def how_many(world: World) -> Question | None:
    if not (person := world.pick_handler()):
        return None
    return f"How many objects is {person} carrying?", COUNTS[len(world.load_of(person))]


def what_is_carried(world: World) -> Question | None:
    if not (person := world.pick_handler()):
        return None
    return f"What is {person} carrying?", ",".join(world.load_of(person)) or "nothing"


@attrs.frozen
class Skill:
    events: tuple[Callable[[World, str], str | None], ...]
    ask: Callable[[World], Question | None]


HANDLING = (World.move, World.take, World.take, World.drop)
SKILLS = {
    1: Skill((World.move,), where_is_person),
    2: Skill(HANDLING, where_is_object),
    3: Skill(HANDLING, where_was_object),
    6: Skill(HANDLING, is_person_in),
    7: Skill(HANDLING, how_many),
    8: Skill(HANDLING, what_is_carried),
    9: Skill((World.move, World.move, World.locate, World.deny), is_person_in),
    10: Skill((World.move, World.locate, World.waver), is_person_in),
}


def stories(
    story_length: int, story_seed: int, questions_per_skill: int, **_: object
) -> dict[str, list[dict[str, str | int]]]:
    """A train and a test split in bAbI's columns, ordered by skill, one story to a question."""
    _check("story_length", story_length, 3, 2_000)  # skill 3 takes three sentences
    _check("story_seed", story_seed, 0, 2**64)
    _check("questions_per_skill", questions_per_skill, 1, 10_000)
    splits: dict[str, list[dict[str, str | int]]] = {"train": [], "test": []}
    for split, size in (("train", TRAINING_QUESTIONS_PER_SKILL), ("test", questions_per_skill)):
        for number in SKILLS:
            # A stream each, so that asking for more questions keeps the earlier ones.
            random = Random(f"{story_seed} {split} {number}")
            splits[split] += [_document(number, story_length, random) for _ in range(size)]
    return splits


def _document(number: int, length: int, random: Random) -> dict[str, str | int]:
    """Tells stories until one has something to ask about."""
    skill = SKILLS[number]
    while True:
        world, passage = World(random), list[str]()
        while len(passage) < length:
            if sentence := random.choice(skill.events)(world, random.choice(PEOPLE)):
                passage.append(sentence + "\n")
        if asked := skill.ask(world):
            question, answer = asked
            story = "".join(passage)
            return {"passage": story, "question": question, "answer": answer, "task": number}


def _check(key: str, value: object, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise TaskError(f"expected a whole number from {least} to {most:,}, not {value!r}", key=key)
