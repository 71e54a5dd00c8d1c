"""The simulator's answers are checked by a solver that shares nothing with it but the text."""

import re
from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_config import TaskError

SKILLS = {1, 2, 3, 6, 7, 8, 9, 10}


class Reader:
    def __init__(self, passage):
        self.places = defaultdict(list)
        self.denied = {}
        self.carried = defaultdict(list)
        self.visited = defaultdict(list)
        for sentence in passage.splitlines():
            self.read(*sentence.rstrip(". ").removesuffix(" there").split(" ", 1))

    def read(self, person, rest):
        nouns = re.findall(r"the (\w+)", rest)
        if re.match("is (not|no longer) in", rest):
            self.places[person], self.denied[person] = [], nouns[0]
        elif re.match("is |went |moved |travelled |journeyed ", rest):
            self.places[person] = nouns
        elif re.match("got |took |grabbed |picked up ", rest):
            self.carried[person] += nouns
        elif re.match("dropped |discarded |put down |left ", rest):
            self.carried[person].remove(nouns[0])
        else:
            assert re.match("gave |handed |passed ", rest)
            self.carried[person].remove(nouns[0])
            self.carried[rest.split()[-1]] += nouns
        for thing in self.carried[person]:
            if self.visited[thing][-1:] != self.places[person]:
                self.visited[thing] += self.places[person]

    def answer(self, question):
        match question.rstrip("? ").split():
            case ["Where", "is", "the", thing]:
                return self.visited[thing][-1]
            case ["Where", "is", person]:
                (place,) = self.places[person]
                return place
            case ["Where", "was", "the", thing, "before", "the", place]:
                latest_first = self.visited[thing][::-1]
                return latest_first[latest_first.index(place) + 1]
            case ["Is", person, "in", "the", place] if place in self.places[person]:
                # bAbI answers "maybe" even to "either in the park or the park".
                return "yes" if len(self.places[person]) == 1 else "maybe"
            case ["Is", person, "in", "the", place]:
                return "no" if self.places[person] or self.denied[person] == place else "unknown"
            case ["How", "many", "objects", "is", person, "carrying"]:
                return ["none", "one", "two", "three"][len(self.carried[person])]
            case ["What", "is", person, "carrying"]:
                return ",".join(self.carried[person]) or "nothing"


def unsolved(docs):
    def solved(doc):
        answer = Reader(doc["passage"]).answer(doc["question"])
        return sorted(answer.split(",")) == sorted(doc["answer"].split(","))

    return [doc for doc in docs if not solved(doc)]


@pytest.fixture(scope="module")
def stories(helpers):
    simulate = helpers("babi/simulator.py").stories
    defaults = {"story_length": 10, "story_seed": 0, "questions_per_skill": 200}
    return lambda **settings: simulate(**defaults | settings)


@pytest.fixture(scope="module")
def default(stories):
    return stories()


def test_the_solver_solves_the_real_test_set(real_babi):
    docs = [doc for doc in real_babi if doc["task"] in SKILLS]
    assert len(docs) == 8_000
    assert unsolved(docs) == []


def test_the_solver_agrees_with_the_simulator(default):
    assert Counter(doc["task"] for doc in default["test"]) == dict.fromkeys(SKILLS, 200)
    assert unsolved(default["test"] + default["train"]) == []


@pytest.mark.parametrize("length", [3, 4, 100])
def test_stories_have_the_length_asked_for(stories, length):
    docs = stories(story_length=length, questions_per_skill=10)["test"]
    assert {doc["passage"].count(".\n") for doc in docs} == {length}
    assert unsolved(docs) == []


@given(seed=st.integers(0, 2**64), length=st.integers(5, 30))
def test_any_seed_gives_solvable_stories(helpers, seed, length):
    simulator = helpers("babi/simulator.py")
    random = simulator.Random(seed)
    assert unsolved([simulator._document(skill, length, random) for skill in SKILLS]) == []


def test_the_seed_alone_decides_the_stories(stories, default):
    few = stories(questions_per_skill=1, pretrained="any/model", seed=5)
    assert few == {"train": default["train"], "test": default["test"][::200]}
    other = stories(questions_per_skill=1, story_seed=1)
    passages = [doc["passage"] for split in (*default.values(), *other.values()) for doc in split]
    assert len(set(passages)) == len(passages)


@pytest.mark.parametrize("length", [10, 50])
def test_no_skill_is_won_by_one_constant_answer(stories, length):
    docs = stories(story_length=length)["test"]
    commonest = Counter((doc["task"], doc["answer"]) for doc in docs).most_common(1)
    assert commonest[0][1] < 0.7 * 200


def test_answer_match_understands_every_simulated_answer(helpers, default):
    answer_match = helpers("babi/grading.py").answer_match
    for doc in default["test"]:
        assert answer_match([doc["answer"]], [f"It is {doc['answer']}."], doc) == 1


@pytest.mark.parametrize(
    ("key", "value"),
    [("story_length", 2), ("story_length", 10**9), ("story_seed", "x"), ("questions_per_skill", 0)],
)
def test_a_bad_setting_is_refused_by_name(stories, key, value):
    with pytest.raises(TaskError, match=f"{key}: expected a whole number"):
        stories(**{key: value})
