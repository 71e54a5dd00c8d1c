"""Generation: every pass decodes the running sequences and, if they leave room, starts more."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from harness_models.engine.attention import Segment
from harness_models.engine.budget import Budget
from harness_models.engine.cohort import Cohort
from harness_models.engine.forward import PackedModel
from harness_models.engine.logits import add_sampling_noise, penalize_repeats
from harness_models.engine.prefill import Prefill
from harness_models.engine.tree import PrefixTree
from harness_models.jobs import GenerateJob
from harness_models.requests import Failure, Reply
from harness_models.token_backend import NOT_A_NUMBER

Outcomes = Iterator[tuple[int, Reply | Failure]]
_LEAST_ROOM, _MOST_ROOM = 16, 256
_OVERDRAFT = 1.25  # Running sequences may outgrow the budget by this factor before some must wait.


@attrs.define(eq=False)
class _Draft:
    index: int
    job: GenerateJob
    generated: list[int] = attrs.field(factory=list)
    done: bool = False

    @property
    def length(self) -> int:
        return len(self.job.prompt) + len(self.generated)

    @property
    def room(self) -> int:
        """Cache to set aside. It doubles as a reply grows, so short replies take little."""
        doubled = min(max(_LEAST_ROOM, len(self.generated)), _MOST_ROOM)
        return min(doubled, self.job.decoding.max_tokens - len(self.generated))

    def history(self) -> np.ndarray:
        return np.concatenate([self.job.prompt, np.array(self.generated, np.int32)])


@torch.inference_mode()
def generate(model: PackedModel, jobs: Sequence[GenerateJob], budget: Budget) -> Outcomes:
    drafts = [_Draft(index, job) for index, job in enumerate(jobs)]
    with model.attached():
        # A draft that loses its cache for lack of room goes on in the next round.
        while drafts:
            yield from _Round(model, drafts, budget).run()
            drafts = [draft for draft in drafts if not draft.done]


class _Round:
    def __init__(self, model: PackedModel, drafts: Sequence[_Draft], budget: Budget) -> None:
        self._model, self._budget = model, budget
        self._tree = PrefixTree([draft.history() for draft in drafts], [1] * len(drafts))
        self._prefill = Prefill(self._tree, budget)
        self._queue = [drafts[reader] for reader in self._tree.readers]
        self._queued_slots = np.cumsum([0] + [draft.length + draft.room for draft in self._queue])
        self._max_slots = max(1, budget.cache_bytes // model.slot_bytes)
        self._running: dict[Cohort, list[_Draft]] = {}

    def run(self) -> Outcomes:
        while self._running or self._prefill.end < len(self._tree):
            yield from self._step()

    def _step(self) -> Outcomes:
        segments: list[Segment] = [*self._running]
        decoding = [draft for drafts in self._running.values() for draft in drafts]
        for cohort, drafts in self._running.items():
            cohort.tokens = [draft.generated[-1] for draft in drafts]
        reads, started = list(range(len(decoding))), slice(0, 0)
        if limit := self._admission_limit():
            self._prefill.advance(limit)
            segments.append(self._prefill)
            started = self._tree.reads_in(self._prefill.start, self._prefill.end)
        starting, nodes = self._queue[started], self._tree.read_nodes[started]
        distinct, rows = np.unique(nodes - self._prefill.start, return_inverse=True)

        logits = self._model.forward(segments, reads + (distinct + len(decoding)).tolist())
        if len(distinct) < len(starting):
            logits = logits[reads + (rows + len(decoding)).tolist()]
        yield from _extend(decoding + starting, logits)
        for cohort in list(self._running):
            self._advance(cohort)
        self._start(starting, nodes.tolist())

    def _admission_limit(self) -> int | None:
        """The node before which the next chunk must end, or None to leave this pass to decoding."""
        tree, start = self._tree, self._prefill.end
        if start == len(tree):
            return None
        first = tree.reads_in(start, start).start
        rows, slots = self._free_rows(), self._max_slots - self._used_slots()
        fitting = np.searchsorted(self._queued_slots, self._queued_slots[first] + slots, "right")
        beyond = max(first, min(first + rows, int(fitting) - 1))
        if beyond >= len(self._queue):
            return len(tree)
        limit = int(tree.read_nodes[beyond])
        if not self._running:
            return max(limit, int(tree.read_nodes[first]) + 1)
        # Starting sequences one by one would make many small cohorts.
        roomy = min(rows / self._budget.rows, slots / self._max_slots) >= 1 / 4
        return limit if limit > start and (roomy or limit - start >= self._budget.chunk) else None

    def _advance(self, cohort: Cohort) -> None:
        drafts = self._running.pop(cohort)
        order = cohort.advance([row for row, draft in enumerate(drafts) if not draft.done])
        drafts = [drafts[row] for row in order]
        if drafts and cohort.is_full:
            drafts = drafts[: self._rows_that_fit(drafts)]
            if drafts:
                cohort.grow(len(drafts), max(draft.room for draft in drafts))
        if drafts:
            self._running[cohort] = drafts

    def _start(self, drafts: Sequence[_Draft], nodes: Sequence[int]) -> None:
        by_length: dict[int, dict[_Draft, int]] = defaultdict(dict)
        for draft, node in zip(drafts, nodes, strict=True):
            if not draft.done:
                by_length[int(math.log(draft.length + 64, 1.5))][draft] = node
        for group in by_length.values():
            if members := [*group][: self._rows_that_fit([*group])]:
                paths = [self._prefill.slots_to(group[draft]) for draft in members]
                room = max(draft.room for draft in members)
                self._running[Cohort(self._prefill.caches, paths, room)] = members

    def _rows_that_fit(self, drafts: Sequence[_Draft]) -> int:
        free_slots = int(self._max_slots * _OVERDRAFT) - self._used_slots()
        rows = min(self._free_rows(), free_slots // max(d.length + d.room for d in drafts))
        return max(rows, 0 if self._running else 1)

    def _free_rows(self) -> int:
        return self._budget.rows - sum(map(len, self._running.values()))

    def _used_slots(self) -> int:
        return sum(cohort.slots for cohort in self._running)


def _extend(drafts: Sequence[_Draft], logits: Tensor) -> Outcomes:
    """Give each draft its next token, and yield the replies that this completes."""
    for row, draft in enumerate(drafts):
        if penalty := draft.job.decoding.extra.get("repetition_penalty"):
            logits[row] = penalize_repeats(logits[row], draft.history().tolist(), penalty)
    logits = add_sampling_noise(logits, [d.job for d in drafts], [len(d.generated) for d in drafts])
    best, tokens = logits.max(-1)
    for draft, token in zip(drafts, tokens.masked_fill(best.isnan(), -1).tolist(), strict=True):
        job, generated = draft.job, draft.generated
        generated.append(token)
        draft.done = (
            token < 0 or len(generated) == job.decoding.max_tokens or job.has_stopped(generated)
        )
        if draft.done:
            yield draft.index, NOT_A_NUMBER if token < 0 else job.reply(generated, "engine")
