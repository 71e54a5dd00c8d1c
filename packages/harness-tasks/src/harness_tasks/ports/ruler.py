"""Makes RULER's samples with lm-eval's own generators, sooner, and scores each at its length.

The generators spend nearly all their time on two things: tokenizing each text only to learn its
length, and listing six million pairs of words to draw a few.
"""

import bisect
import contextlib
import functools
import io
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import attrs

from harness_config import TaskError
from harness_tasks.files.cells import Document
from harness_tasks.files.functions import Function

_HELPERS = "lm_eval.tasks.ruler"
_BETWEEN_WORDS = re.compile(r" (?<=[A-Za-z] )(?=[A-Za-z0-9])")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f]")
_MAX_PIECES = 200_000


def share_found(items: Sequence[Any], doc: Document) -> dict[str, float]:
    """The share of the answers that the reply holds, under the name of the document's length."""
    reply = _CONTROL_CHARACTERS.sub("\n", items[1]).strip().lower()
    found = [answer.lower() in reply for answer in doc["outputs"]]
    return {str(doc["max_length"]): sum(found) / len(found)}


@attrs.frozen(slots=False)
class Generator(Function):
    """One of RULER's `custom_dataset` functions, which gives the same samples in less time."""

    @functools.cached_property
    def target(self) -> Any:
        with self.blamed(), _pairs_unlisted():
            return functools.partial(_generate, Function(self.reference, self.folder).target)


def _generate(generator: Any, /, **arguments: Any) -> Any:
    def counter_for(name: str | None) -> TokenCounter:
        if not name:
            raise TaskError("RULER sizes its texts with a tokenizer; name one in `metadata`")
        # lm-eval's own loader runs any code that the tokenizer's repository holds, unasked.
        trusts = bool(arguments.get("trust_remote_code"))
        loader = sys.modules[f"{_HELPERS}.common_utils"].AutoTokenizer
        return TokenCounter(loader.from_pretrained(name, trust_remote_code=trusts))

    module = generator.__globals__  # Our own copy of it, as of every helper.
    module["get_tokenizer"] = counter_for
    with contextlib.redirect_stdout(io.StringIO()), contextlib.ExitStack() as after:
        if shuffler := module.get("RNG"):  # Or a second run would get other samples.
            after.callback(shuffler.setstate, shuffler.getstate())
        return generator(**arguments)


class TokenCounter:
    """Stands in for a tokenizer of which only `len(tokenizer(text).input_ids)` is asked.

    No token spans two words in nearly any tokenizer, so it adds up the counts of words, and keeps
    those. It goes on testing that, and tokenizes whole texts once it has failed.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, self._calls, self._adds_up = tokenizer, 0, True
        self._counts: dict[str, int] = {}
        if not self._tokenized(["Some words."], special=False)[0]:
            raise TaskError(f"the tokenizer {tokenizer.name_or_path} has no vocabulary")

    def __call__(self, text: str) -> SimpleNamespace:
        self._calls += 1
        count = self._added_up(text) if self._adds_up else None
        if count is None or self._calls.bit_count() == 1:  # The 1st, 2nd, 4th, 8th...
            (true_count,) = self._tokenized([text], special=True)
            self._adds_up, count = count == true_count, true_count
        return SimpleNamespace(input_ids=range(count))

    def _added_up(self, text: str) -> int:
        first, *pieces = _BETWEEN_WORDS.split(text)
        if len(self._counts) > _MAX_PIECES:
            self._counts.clear()
        if new := list(set(pieces).difference(self._counts)):
            alone, *counts = self._tokenized(["a", *(f"a {piece}" for piece in new)], special=False)
            self._counts.update(zip(new, (count - alone for count in counts), strict=True))
        return self._tokenized([first], special=True)[0] + sum(
            map(self._counts.__getitem__, pieces)
        )

    def _tokenized(self, texts: list[str], *, special: bool) -> list[int]:
        encoded = self._tokenizer(texts, add_special_tokens=special, verbose=False)
        return [len(ids) for ids in encoded.input_ids]


class WordPairs:
    """The sorted list of every "adjective-noun", of which an item is made when it is asked for."""

    def __init__(self, adjectives: Iterable[str], nouns: Iterable[str]) -> None:
        # "blue-eyed-cat" sorts among the pairs of "blue", so pairs are grouped by their first word.
        middles = defaultdict(set)
        for adjective in adjectives:
            head, dash, middle = f"{adjective}-".partition("-")
            middles[head + dash].add(middle)
        listed = list(nouns)
        endings = functools.cache(lambda mids: sorted({m + noun for m in mids for noun in listed}))
        self._groups = [(head, endings(frozenset(middles[head]))) for head in sorted(middles)]
        self._starts = [0, *itertools.accumulate(len(ends) for _, ends in self._groups)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> str:
        group = bisect.bisect_right(self._starts, index) - 1
        head, endings = self._groups[group]
        return f"{head}{endings[index - self._starts[group]]}"


@contextlib.contextmanager
def _pairs_unlisted() -> Iterator[None]:
    """The module that lists the pairs gets no words as it is imported, and then a `WordPairs`."""
    import wonderwords

    real, name = wonderwords.RandomWord, f"{_HELPERS}.prepare_niah"

    def words() -> Any:
        if name not in sys.modules or hasattr(sys.modules[name], "WORDS"):
            return real()
        return SimpleNamespace(_categories=defaultdict(list))

    wonderwords.RandomWord = words
    try:
        yield
    finally:
        wonderwords.RandomWord = real
        if name in sys.modules and not (module := vars(sys.modules[name]))["WORDS"]:
            kinds = real()._categories
            module["WORDS"] = WordPairs(kinds["adjectives"], kinds["nouns"])
