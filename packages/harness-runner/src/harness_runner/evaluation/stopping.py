"""`stop_early`: which documents come next, and how much of each error rate a look may spend.

The gates look after 100, 200, 400... documents. Look k uses the ordinary tests at the share
3 / ((k + 3)(k + 4)) of their error rates, and the last look uses what is left. The shares add up
to 1, so the rates hold wherever the run stops, and for every kind of score.
"""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from harness_config import EvaluatorConfig
from harness_runner.results.grading import group_scores
from harness_runner.results.outcome import TaskResult
from harness_tasks import Example

if TYPE_CHECKING:
    from harness_runner.gates.gates import Gates

_FIRST_LOOK = 100
_FIRST_LOOK_AT_A_MEMBER = 5  # However small its weight, each must rule out its own collapse.
_FEWEST_LOTS = 2  # A standard error needs two.


class Look(NamedTuple):
    """One step of an evaluation, after which the gates look at all that has been scored."""

    batches: Mapping[str, Sequence[int]]
    """By task, the positions of the examples to evaluate before it."""
    alpha_share: float


def until_settled(
    examples: Mapping[str, Sequence[Example]],
    evaluate: Callable[[Look], dict[str, TaskResult]],
    gates: "Gates | None",
    config: EvaluatorConfig,
) -> dict[str, TaskResult]:
    """Evaluate tasks that share their gates. `evaluate` gives the results of all looks so far."""
    groups = gates.groups_within(examples) if gates else []
    if not (gates and config.stop_early and (groups or all(map(gates.is_gated, examples)))):
        # In one batch, the model can share the most.
        return evaluate(Look({name: range(len(own)) for name, own in examples.items()}, 1.0))
    generator = random.Random(config.seed.random)
    lots = {name: shuffled_lots(examples[name], generator) for name in sorted(examples)}
    by_size = not groups or any(a.weight_by_size for group in groups for a in group.averages)
    for results in map(evaluate, looks(lots, by_size)):
        if any(result.status == "failed" for result in results.values()):
            break
        is_early = any(result.stopped_early for result in results.values())
        if is_early and gates.is_settled(results, group_scores(groups, results)):
            break
    return results


def shuffled_lots(examples: Sequence[Example], generator: random.Random) -> list[list[int]]:
    """The examples' positions, in lots of one size that each lie within one cluster.

    Clusters of one size stay whole, which keeps their shared prefixes. Were uneven ones drawn
    whole, a sample could miss a few large ones, and with them a large part of the task.
    """
    clusters = defaultdict(list)
    for position, example in enumerate(examples):
        clusters[example.doc_id if example.cluster is None else example.cluster].append(position)
    size = math.gcd(*map(len, clusters.values()))
    lots = [own[at : at + size] for own in clusters.values() for at in range(0, len(own), size)]
    return generator.sample(lots, len(lots))


def looks(tasks: Mapping[str, Sequence[Sequence[int]]], by_size: bool = True) -> Iterator[Look]:
    """Take each task's lots in order. Tasks advance in step, by their sizes or equally."""
    sizes = {name: sum(map(len, lots)) for name, lots in tasks.items()}
    taken = dict.fromkeys(tasks, 0)
    for look in itertools.count():
        batches = {}
        for name, lots in tasks.items():
            share = sizes[name] / sum(sizes.values()) if by_size else 1 / len(tasks)
            documents = max(_FIRST_LOOK * share, _FIRST_LOOK_AT_A_MEMBER) * 2**look
            wanted = math.ceil(round(documents * len(lots) / sizes[name], 6))
            count = min(max(wanted, _FEWEST_LOTS), len(lots))
            batches[name] = sorted(itertools.chain(*lots[taken[name] : count]))
            taken[name] = count
        if all(taken[name] == len(lots) for name, lots in tasks.items()):
            yield Look(batches, 3 / (look + 3))
            return
        yield Look(batches, 3 / ((look + 3) * (look + 4)))
