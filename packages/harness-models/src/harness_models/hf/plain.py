"""Padded batches through transformers' own generate, and an encoder-decoder's scores."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList
from transformers.modeling_outputs import BaseModelOutput

from harness_config import ConfigError
from harness_models.engine.budget import MemoryLimits
from harness_models.engine.logits import add_sampling_noise, read_targets
from harness_models.engine.support import unscaled_length
from harness_models.engine.trial import FAILURES, Reference, trial_tokens
from harness_models.protocol.decoding import Decoding
from harness_models.protocol.requests import Failure, Reply
from harness_models.tokens.backend import NOT_A_NUMBER, Scored
from harness_models.tokens.jobs import GenerateJob, ScoreJob
from harness_models.tokens.tokenizer import Tokens

# Sampling is ours, so `generate` always takes the best token. Its padding is never read.
_FIXED: dict[str, Any] = {"do_sample": False, "max_length": None, "pad_token_id": 0}
_TRIAL = {
    **{"min_new_tokens": 3, "max_new_tokens": 3, "num_beams": 1},
    **{"output_logits": True, "return_dict_in_generate": True},
}


class PlainModel:
    def __init__(self, model: Any, path: str) -> None:
        self._model, self._path = model, path
        self._seq2seq: bool = model.config.is_encoder_decoder

    @torch.no_grad()
    def score(self, jobs: Sequence[ScoreJob], budget: MemoryLimits) -> Iterator[tuple[int, Scored]]:
        """For an encoder-decoder. Neighbours that share a context have it encoded once."""
        order = sorted(range(len(jobs)), key=lambda i: (jobs[i].start, jobs[i].context.tobytes()))
        sizes = [len(job.tokens) for job in jobs]
        for batch in _batches(order, sizes, budget.chunk, budget.rows, sys.maxsize):
            logits = self._continuation_logits([jobs[index] for index in batch])
            for index, rows in zip(batch, logits, strict=True):
                targets = jobs[index].continuation
                logprobs, is_best = read_targets(rows.float(), np.arange(len(targets)), targets)
                logprob = float(logprobs.sum(dtype=float))
                yield index, Scored(logprob, bool(is_best.all()), self._path)

    @torch.no_grad()
    def generate(
        self, jobs: Sequence[GenerateJob], budget: MemoryLimits
    ) -> Iterator[tuple[int, Reply | Failure]]:
        groups: dict[Decoding, list[int]] = defaultdict(list)
        for index in sorted(range(len(jobs)), key=lambda index: len(jobs[index].prompt)):
            groups[jobs[index].decoding].append(index)
        sizes = [len(job.prompt) for job in jobs]
        for decoding, order in groups.items():
            # Settings such as min_length and no_repeat_ngram_size would count the padding.
            counts_padding = not self._seq2seq and decoding.extra.keys() - {"repetition_penalty"}
            widest = 0 if counts_padding else self._longest_padded - decoding.max_tokens
            rows = min(budget.rows, 64) if self._batches_agree else 1
            for batch in _batches(order, sizes, 4 * budget.chunk, rows, widest):
                yield from zip(batch, self._generate([jobs[i] for i in batch]), strict=True)

    def _continuation_logits(self, jobs: Sequence[ScoreJob]) -> list[Tensor]:
        contexts = {job.context.tobytes(): job.context for job in jobs}
        rows = [[*contexts].index(job.context.tobytes()) for job in jobs]
        tokens, mask = self._pad([*contexts.values()], left=False)
        encoded = self._model.get_encoder()(input_ids=tokens, attention_mask=mask)[0]
        labels, _ = self._pad([job.continuation for job in jobs], left=False)
        logits = self._model(
            encoder_outputs=BaseModelOutput(encoded[rows]),
            attention_mask=mask[rows],
            labels=labels,
            use_cache=False,
        ).logits
        return [logits[row, : len(job.continuation)] for row, job in enumerate(jobs)]

    def _generate(self, jobs: Sequence[GenerateJob]) -> list[Reply | Failure]:
        tokens, mask = self._pad([job.prompt for job in jobs], left=not self._seq2seq)
        start = 1 if self._seq2seq else tokens.shape[1]
        decoding, broken = jobs[0].decoding, set()

        def owners(rows: Tensor) -> list[GenerateJob]:
            """Beam search gives each job several rows."""
            return [job for job in jobs for _ in range(len(rows) // len(jobs))]

        def sample(sequences: Tensor, scores: Tensor) -> Tensor:
            broken.update(scores.isnan().view(len(jobs), -1).any(-1).nonzero()[:, 0].tolist())
            steps = [sequences.shape[1] - start] * len(scores)
            return add_sampling_noise(scores, owners(scores), steps)

        def stopped(sequences: Tensor, scores: Any, **_: Any) -> Tensor:
            rows = zip(owners(sequences), sequences[:, start:].tolist(), strict=True)
            ended = [job.has_stopped(row) for job, row in rows]
            return torch.tensor(ended, device=sequences.device)

        try:
            output = self._model.generate(
                input_ids=tokens,
                attention_mask=mask,
                logits_processor=LogitsProcessorList([sample]),
                stopping_criteria=StoppingCriteriaList([stopped]),
                **_FIXED | {"max_new_tokens": decoding.max_tokens} | dict(decoding.extra),
            )
        except ValueError as error:
            raise ConfigError(str(error), key="gen_kwargs") from error
        replies = [
            job.reply(_up_to_stop(job, generated), self._path)
            for job, generated in zip(jobs, output[:, start:].tolist(), strict=True)
        ]
        return [NOT_A_NUMBER if row in broken else reply for row, reply in enumerate(replies)]

    @cached_property
    def _batches_agree(self) -> bool:
        """Whether prompts of one length may share a batch. RWKV mixes their states."""
        return self._seq2seq or self._passes_trial(lengths=(3, 3))

    @cached_property
    def _longest_padded(self) -> int:
        """Some recurrent models read padding despite the mask, and windows may count it."""
        if self._seq2seq:
            return sys.maxsize
        if not (self._batches_agree and self._passes_trial(lengths=(3, 9))):
            return 0
        config = self._model.config.get_text_config(decoder=True)
        chunk = getattr(config, "attention_chunk_size", None) or sys.maxsize
        return min(unscaled_length(self._model), chunk)

    def _passes_trial(self, lengths: Sequence[int]) -> bool:
        """Prompts of these lengths, decoded in one batch, must each give a plain pass's logits."""
        ids = [11 + np.arange(n) * (1 + 10 * row) + row for row, n in enumerate(lengths)]
        prompts = [trial_tokens(self._model, row) for row in ids]
        tokens, mask = self._pad(prompts, left=True)
        try:
            output = self._model.generate(input_ids=tokens, attention_mask=mask, **_FIXED | _TRIAL)
        except FAILURES:
            return False
        logits = torch.stack(output.logits, dim=1).float()
        fed_back = output.sequences[:, tokens.shape[1] : -1].tolist()
        return all(
            Reference.of(self._model, [[*prompt.tolist(), *new]], last=len(found)).agrees(found)
            for prompt, new, found in zip(prompts, fed_back, logits, strict=True)
        )

    def _pad(self, rows: Sequence[Tokens], *, left: bool) -> tuple[Tensor, Tensor]:
        """With a token of the row itself, which changes no repetition penalty."""
        width = max(map(len, rows))
        gaps = [(width - len(row), 0) if left else (0, width - len(row)) for row in rows]
        tokens = [np.pad(row, gap, mode="edge") for row, gap in zip(rows, gaps, strict=True)]
        mask = [np.pad(np.ones_like(row), gap) for row, gap in zip(rows, gaps, strict=True)]
        return self._tensor(np.stack(tokens)), self._tensor(np.stack(mask))

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.int64, device=self._model.device)


def _batches(
    order: Sequence[int], sizes: Sequence[int], max_tokens: int, max_rows: int, widest: int
) -> Iterator[list[int]]:
    """`widest` is the most that a batch is padded to."""
    batch: list[int] = []
    for index in order:
        widths = {sizes[member] for member in (*batch, index)}
        fits = len(batch) < max_rows and (len(batch) + 1) * max(widths) <= max_tokens
        if batch and not (fits and (max(widths) <= widest or len(widths) == 1)):
            yield batch
            batch = []
        batch.append(index)
    yield batch


def _up_to_stop(job: GenerateJob, generated: list[int]) -> list[int]:
    ends = (end for end in range(1, len(generated)) if job.has_stopped(generated[:end]))
    return generated[: next(ends, None)]
