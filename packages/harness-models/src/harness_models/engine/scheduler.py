"""Generation: every pass decodes the running sequences and, if they leave room, starts more."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor

from harness_models.engine.budget import MemoryLimits
from harness_models.engine.decode import decoders, length_class
from harness_models.engine.drafts import draft
from harness_models.engine.logits import add_sampling_noise, penalize_repeats
from harness_models.engine.passes.cache import Cache
from harness_models.engine.passes.forward import PackedModel
from harness_models.engine.passes.tree import Indices, PrefixTree
from harness_models.engine.prefill import Prefill
from harness_models.protocol.requests import Failure, Reply
from harness_models.tokens.backend import NOT_A_NUMBER
from harness_models.tokens.jobs import GenerateJob
from harness_models.tokens.tokenizer import Tokens

Outcomes = Iterator[tuple[int, Reply | Failure]]
_FOR_PROMPTS = 0.8  # The rest of the cache is kept for running sequences to grow into.


@attrs.define(eq=False)
class _Sequence:
    index: int
    job: GenerateJob
    history: Tokens
    """The prompt, then `generated`."""
    generated: list[int] = attrs.field(factory=list)
    done: bool = False

    def followed_by(self, tokens: Sequence[int]) -> Tokens:
        return np.concatenate([self.history, np.array(tokens, np.int32)])


class _Row(NamedTuple):
    """It gives the sequence's token number `step`, if the guesses before that prove right."""

    sequence: _Sequence
    step: int
    guesses: Sequence[int] = ()

    @property
    def token(self) -> int:
        return (self.guesses or self.sequence.generated)[-1]

    @property
    def is_next(self) -> bool:
        generated = self.sequence.generated
        is_right = not self.guesses or generated[-1] == self.guesses[-1]
        return not self.sequence.done and len(generated) == self.step and is_right


@torch.inference_mode()
def generate(model: PackedModel, jobs: Sequence[GenerateJob], budget: MemoryLimits) -> Outcomes:
    sequences = [_Sequence(index, job, job.prompt) for index, job in enumerate(jobs)]
    with model.attached():
        # A sequence that loses its cache for lack of room goes on in the next round.
        while sequences:
            yield from _Scheduler(model, sequences, budget).run()
            sequences = [sequence for sequence in sequences if not sequence.done]


class _Scheduler:
    """One round: it runs each sequence until that ends or loses its cache."""

    def __init__(
        self, model: PackedModel, sequences: Sequence[_Sequence], budget: MemoryLimits
    ) -> None:
        self._model, self._budget = model, budget
        self._tree = tree = PrefixTree([s.history for s in sequences], [1] * len(sequences))
        self._queue = [sequences[reader] for reader in tree.readers]
        # However small the budget, the longest sequence must fit and have room to grow.
        allowed = max(budget.cache_bytes // model.slot_bytes, math.ceil(tree.height / _FOR_PROMPTS))
        needed = len(tree) + sum(sequence.job.decoding.max_tokens for sequence in sequences)
        self._cache = Cache(min(allowed, needed))
        self._kept_free = int(allowed * (1 - _FOR_PROMPTS)) if needed > allowed else 0
        self._prefill = Prefill(tree, self._cache, budget)
        self._running: dict[_Sequence, Indices] = {}
        """Each one's slots, the oldest first."""

    def run(self) -> Outcomes:
        while self._running or not self._prefill.is_done:
            yield from self._step()

    def _step(self) -> Outcomes:
        tree, prefill, running = self._tree, self._prefill, self._running
        self._make_room()
        decoding, paths = self._decoding_rows()
        tokens = [row.token for row in decoding]
        segments = [*decoders(self._cache, tokens, paths, self._model.decodes_in_place)]
        started = slice(0, 0)
        if (most := self._room_for_prompts()) > 0:
            prefill.advance(most)
            segments.append(prefill)
            started = tree.reads_in(prefill.start, prefill.end)
        if not segments:
            return

        starting, nodes = self._queue[started], tree.read_nodes[started]
        distinct, rows = np.unique(nodes - prefill.start, return_inverse=True)
        reads = list(range(len(decoding)))
        logits = self._model.forward(segments, reads + (distinct + len(decoding)).tolist())
        if len(distinct) < len(starting):
            logits = logits[reads + (rows + len(decoding)).tolist()]
        yield from _extend(decoding + [_Row(s, len(s.generated)) for s in starting], logits)
        for sequence, slots in running.items():  # Wrong guesses give their slots back.
            running[sequence] = slots[: len(sequence.history) - 1]
        running |= zip(starting, map(prefill.path_to, nodes.tolist()), strict=True)
        unfinished = ((s, slots) for s, slots in running.items() if not s.done)
        self._running = dict(itertools.islice(unfinished, self._budget.rows))

    def _decoding_rows(self) -> tuple[list[_Row], list[Indices]]:
        """A row for each running sequence and for each of its guesses, each with a new slot."""
        running, budget = self._running, self._budget
        room = min(self._cache.free, max(budget.rows, budget.reads)) - len(running)
        # A guess pays where its chance beats its cost, as a share of what a token costs now.
        least_chance = len(running) / (len(running) + budget.spare_rows or 1)
        rows = []
        for sequence in sorted(running, key=lambda s: length_class(len(running[s]) + 1)):
            step = len(sequence.generated)
            most = min(room, sequence.job.decoding.max_tokens - step - 1)
            guesses = draft(sequence.history, least_chance)[:most] if most > 0 else []
            rows += [_Row(sequence, step + n, guesses[:n]) for n in range(len(guesses) + 1)]
            room -= len(guesses)
        paths = []
        for row, slot in zip(rows, self._cache.take(len(rows)), strict=True):
            running[row.sequence] = np.append(running[row.sequence], slot)
            paths.append(running[row.sequence])
        return rows, paths

    def _make_room(self) -> None:
        """Drop the newest sequences until each of the others has a slot for its next token."""
        ahead = self._prefill.path_ahead()
        self._cache.keep_only([ahead, *self._running.values()])
        while self._cache.free < len(self._running):
            self._running.popitem()
            self._cache.keep_only([ahead, *self._running.values()])

    def _room_for_prompts(self) -> int:
        """How many nodes the next chunk may have."""
        tree, start = self._tree, self._prefill.end
        waiting = tree.read_nodes[tree.reads_in(start, len(tree))]
        rows = self._budget.rows - len(self._running)
        # The chunk ends before the first prompt that would have no row.
        nodes = (int(waiting[rows]) if rows < len(waiting) else len(tree)) - start
        if not self._running and not self._prefill.is_done:
            return max(1, min(nodes, self._cache.free - self._kept_free))
        return min(nodes, self._cache.free - self._kept_free)


def _extend(rows: Sequence[_Row], logits: Tensor) -> Outcomes:
    """Give each sequence its next tokens, and yield the replies that this completes."""
    jobs = [row.sequence.job for row in rows]
    penalties = [job.decoding.extra.get("repetition_penalty") for job in jobs]
    for penalty in set(filter(None, penalties)):
        own = [index for index, other in enumerate(penalties) if other == penalty]
        histories = [rows[index].sequence.followed_by(rows[index].guesses) for index in own]
        logits[own] = penalize_repeats(logits[own], histories, float(penalty))
    best, tokens = add_sampling_noise(logits, jobs, [row.step for row in rows]).max(-1)
    for row, token in zip(rows, tokens.masked_fill(best.isnan(), -1).tolist(), strict=True):
        if not row.is_next:
            continue
        sequence, job, generated = row.sequence, row.sequence.job, row.sequence.generated
        generated.append(token)
        sequence.history = sequence.followed_by([token])
        is_full = len(generated) == job.decoding.max_tokens
        sequence.done = token < 0 or is_full or job.has_stopped(generated)
        if sequence.done:
            yield sequence.index, NOT_A_NUMBER if token < 0 else job.reply(generated, "engine")
