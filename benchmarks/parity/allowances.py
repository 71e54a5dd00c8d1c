"""The differences that the parity check accepts, by their ids in docs/differences.md."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from benchmarks.parity.cases import BY_NAME, RULER
from benchmarks.parity.differences import Difference


def own_example(difference: Difference) -> bool:
    """lm-eval's prompt has the passage among its examples too, and ours does not."""
    if (difference.task, difference.what) != ("lambada_openai", "prompt") or not difference.sample:
        return False
    passage = difference.sample["doc"]["text"].rpartition(" ")[0]
    [(theirs, their_word)], [(ours, our_word)] = difference.theirs, difference.ours
    return (theirs.count(passage), ours.count(passage), their_word) == (2, 1, our_word)


def leading_space(difference: Difference) -> bool:
    if difference.what != "sample exact_match" or not difference.sample:
        return False
    target, (reply,) = difference.sample["target"], difference.sample["filtered_resps"]
    in_chat = bool(difference.case.settings.get("apply_chat_template"))
    return in_chat and target == f" {reply}" and difference.ours == 1


def null_stderr(difference: Difference) -> bool:
    return "_stderr," in difference.what and (difference.theirs, difference.ours) == ("N/A", None)


def clustered_errors(difference: Difference) -> bool:
    """Only the error that the textbook formula gives for lm-eval's own values."""
    clusters, count = difference.clusters, len(difference.clusters)
    if difference.task not in ("babi", "drop") or not clusters:
        return False
    if count == 1 or not isinstance(difference.ours, float):
        return count == 1 and difference.ours is None
    size = sum(map(len, clusters))
    mean = sum(map(sum, clusters)) / size
    squares = sum((sum(values) - mean * len(values)) ** 2 for values in clusters)
    expected = math.sqrt(squares * count / (count - 1)) / size
    return math.isclose(difference.ours, expected, abs_tol=1e-9)


def program_apart(difference: Difference) -> bool:
    """lm-eval's filter joins the prompt and the reply. Ours leaves that to the metric."""
    if (difference.task, difference.what) != ("humaneval", "filtered") or not difference.sample:
        return False
    return difference.theirs == [[difference.sample["doc"]["prompt"] + difference.ours[0]]]


def ifeval_checks(difference: Difference) -> bool:
    """Only on instructions for which lm-eval asks NLTK, langdetect or a random letter."""
    if difference.task != "ifeval" or not difference.sample:
        return False
    if not difference.what.startswith("sample "):
        return False
    doc, way = difference.sample["doc"], difference.what.split("_")[2]
    in_doubt = [
        name.startswith(("change_case", "language"))
        or name.endswith("number_sentences")
        or not (options["letter"] or "a").isalpha()
        for name, options in zip(doc["instruction_id_list"], doc["kwargs"], strict=True)
    ]
    if "prompt_level" in difference.what:
        return any(in_doubt)
    verdicts = zip(
        difference.sample[f"inst_level_{way}_acc"], difference.ours, in_doubt, strict=True
    )
    return all(theirs == ours or doubt for theirs, ours, doubt in verdicts)


def global_random(difference: Difference) -> bool:
    """GPQA's choices are the same, in another order. Alone, it must have lm-eval's order."""
    if difference.case.tasks != ["leaderboard"]:
        return False
    if difference.task in ("leaderboard", "leaderboard_gpqa"):
        return difference.what.startswith("acc_norm")
    is_gpqa = difference.task.startswith("leaderboard_gpqa_") and difference.what == "prompt"
    return is_gpqa and sorted(str(difference.theirs)) == sorted(str(difference.ours))


def ruler_lengths(difference: Difference) -> bool:
    is_mark = difference.theirs == -1 or "_stderr," in difference.what
    return difference.task in RULER and is_mark and difference.ours == "absent"


def ported_means(difference: Difference) -> bool:
    is_ported = difference.task in (*RULER, *BY_NAME["stock-classes"])
    if difference.task == "squadv2" and difference.what.startswith("sample "):
        return True  # lm-eval keeps the reply and the answers there, and scores them at the end.
    return is_ported and "_stderr," in difference.what and difference.theirs == "N/A"


ALLOWANCES: dict[str, Callable[[Difference], bool]] = {
    "own-example": own_example,
    "leading-space": leading_space,
    "null-stderr": null_stderr,
    "clustered-errors": clustered_errors,
    "program-apart": program_apart,
    "ifeval-checks": ifeval_checks,
    "global-random": global_random,
    "ruler-lengths": ruler_lengths,
    "ported-means": ported_means,
}
_CHANGE_NO_SCORE = ("program-apart", "ruler-lengths", "ported-means")


def apply_allowances(differences: Sequence[Difference]) -> tuple[Counter[str], list[Difference]]:
    """How many differences each allowance covers, and those that none does.

    An allowed difference in a document also explains that document's later ones, and the
    task's scores. Each such task has other cases in which its scores must be equal.
    """
    allowed: Counter[str] = Counter()
    undocumented = []
    documents: set[tuple[str, int | None]] = set()
    tasks = set()
    for difference in differences:
        place = (difference.task, difference.doc_id)
        if name := next((name for name, covers in ALLOWANCES.items() if covers(difference)), None):
            allowed[name] += 1
            if difference.sample and name not in _CHANGE_NO_SCORE:
                documents.add(place)
                tasks.add(difference.task)
        elif not (place in documents or (difference.is_score and difference.task in tasks)):
            undocumented.append(difference)
    return allowed, undocumented
