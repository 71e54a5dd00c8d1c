"""`stop_early`: which documents come next, and how much of each error rate a look may spend.

The gates look after 100, 200, 400... documents. Look k uses the ordinary tests at the share
3 / ((k + 3)(k + 4)) of their error rates, and the last look uses what is left. The shares add up
to 1, so the rates hold wherever the run stops, and for every kind of score.
"""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from harness_tasks import Example

_FIRST_LOOK = 100
_FEWEST_CLUSTERS = 2  # A standard error needs two.


class Look(NamedTuple):
    batches: Mapping[str, Sequence[int]]
    """By task, the positions of the examples to evaluate before it."""
    alpha_share: float


def shuffled_clusters(examples: Sequence[Example], generator: random.Random) -> list[list[int]]:
    """The examples' positions. A cluster stays whole, which also keeps its shared prefix."""
    clusters = defaultdict(list)
    for position, example in enumerate(examples):
        clusters[example.doc_id if example.cluster is None else example.cluster].append(position)
    return generator.sample(list(clusters.values()), len(clusters))


def looks(tasks: Mapping[str, Sequence[Sequence[int]]], by_size: bool = True) -> Iterator[Look]:
    """Takes each task's clusters, in order. Tasks advance in step, by their sizes or equally."""
    sizes = {name: sum(map(len, clusters)) for name, clusters in tasks.items()}
    taken = dict.fromkeys(tasks, 0)
    for look in itertools.count():
        batches = {}
        for name, clusters in tasks.items():
            share = sizes[name] / sum(sizes.values()) if by_size else 1 / len(tasks)
            wanted = _FIRST_LOOK * 2**look * share * len(clusters) / sizes[name]
            count = min(max(math.ceil(round(wanted, 6)), _FEWEST_CLUSTERS), len(clusters))
            batches[name] = sorted(itertools.chain(*clusters[taken[name] : count]))
            taken[name] = count
        if all(taken[name] == len(clusters) for name, clusters in tasks.items()):
            yield Look(batches, 3 / (look + 3))
            return
        yield Look(batches, 3 / ((look + 3) * (look + 4)))
