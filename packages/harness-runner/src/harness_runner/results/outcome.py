"""The outcome of a task."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

import attrs

from harness_models import ModelIdentity, Reply, Response
from harness_runner.results.costs import Cost
from harness_runner.results.verdicts import Verdict
from harness_tasks import Answer, Breakdown, Example, Score, ScoredSample, TextQuery

THE_JUDGE = "the judge"
"""The key of its digest among a task's scoring hashes."""
ScoreKey = tuple[str, str]
"""A metric and a filter."""


@attrs.frozen
class Sample:
    """One document, from its prompt to its scores."""

    example: Example
    responses: tuple[tuple[Response, ...], ...]
    """By query, then by repeat."""
    scored: tuple[ScoredSample, ...] = ()
    """By filter pipeline. Empty where the replies were not scored."""

    @property
    def failure(self) -> str | None:
        """Why the model gave no response, where `max_failed` let the run go on."""
        for draws in self.responses:
            for response in draws:
                if response.failure:
                    return response.failure
        return None

    @property
    def answers(self) -> list[list[Answer]]:
        """The responses as a scorer takes them."""
        is_whole_text = isinstance(self.example.queries[0], TextQuery)

        def answer(response: Response) -> Answer:
            if isinstance(response, Reply):
                return response.text
            return response.logprob if is_whole_text else (response.logprob, response.greedy)

        return [[answer(response) for response in repeats] for repeats in self.responses]


@attrs.frozen(kw_only=True)
class Counts:
    """What explains a low score, and what the task cost."""

    responses: int = 0
    cached: int = 0
    truncated: int = 0
    """Documents whose prompt was cut."""
    unfinished: int = 0
    """Replies that hit the length limit, or ended inside their reasoning."""
    empty: int = 0
    cut_at_stop: int = 0
    """Replies whose answer a stop string ended before the model did."""
    failed: int = 0
    """Documents that got no response, and count as wrong."""
    unextracted: Mapping[str, int] = attrs.field(factory=dict)
    """By filter pipeline, the documents in whose reply its pattern found nothing."""
    incidents: Mapping[str, int] = attrs.field(factory=dict)
    """By what went wrong in scoring, such as `timed_out`, the documents that it befell."""
    prompt_tokens: int = 0
    reply_tokens: int = 0
    paths: Mapping[str, int] = attrs.field(factory=dict)
    """Responses, by the way the backend computed them."""

    @classmethod
    def of(cls, samples: Sequence[Sample], cached: int = 0) -> Self:
        by_document = [[r for repeats in sample.responses for r in repeats] for sample in samples]
        responses = [response for responses in by_document for response in responses]
        replies = [response for response in responses if isinstance(response, Reply)]
        unextracted = (s.filter for sample in samples for s in sample.scored if s.unextracted)
        incidents = ({i for s in sample.scored for i in s.incidents} for sample in samples)
        return cls(
            responses=len(responses),
            cached=cached,
            truncated=sum(any(r.truncated for r in responses) for responses in by_document),
            unfinished=sum(reply.finish != "stop" for reply in replies),
            empty=sum(reply.is_empty for reply in replies),
            cut_at_stop=sum(reply.cut_at is not None for reply in replies),
            failed=sum(any(r.failure for r in responses) for responses in by_document),
            unextracted=dict(Counter(unextracted)),
            incidents=dict(Counter(name for names in incidents for name in sorted(names))),
            prompt_tokens=sum(response.prompt_tokens for response in responses),
            reply_tokens=sum(response.reply_tokens for response in responses),
            paths=dict(Counter(response.path for response in responses if response.path)),
        )


@attrs.frozen
class ModelInfo:
    name: str
    revision: str | None = None
    pinned_args: Mapping[str, str] = attrs.field(factory=dict, eq=False)
    """What the saved config adds to the model's arguments, so that it gives this model again."""

    @classmethod
    def of(cls, identity: ModelIdentity) -> Self:
        return cls(identity.name, identity.revision, identity.pinned_args)


@attrs.frozen(kw_only=True, repr=False)
class TaskResult:
    name: str
    status: Literal["complete", "skipped", "failed"] = "complete"
    reason: str | None = None
    """Why it was skipped, or failed."""
    alias: str | None = None
    version: str | None = None
    file: str | None = None
    task_config: Mapping[str, Any] = attrs.field(factory=dict)
    """The task's settings under lm-eval's keys, with the run's overrides."""
    num_fewshot: int = 0
    documents: int = 0
    total_documents: int = 0
    sampled_from: int | None = None
    """Where the documents are a random sample, how many they stand for."""
    planned_documents: int | None = None
    """Where it stopped early, how many it would have evaluated."""
    alpha_share: float = 1.0
    """Under stop_early, the part of each error rate that is spent at the point where it stopped."""
    scores: tuple[Score, ...] = ()
    breakdown: Breakdown | None = None
    counts: Counts = attrs.field(factory=Counts)
    data_hash: str | None = None
    prompts_hash: str | None = None
    scoring_hashes: Mapping[str, str] = attrs.field(factory=dict)
    """A digest of each piece of scoring code that the task or a plugin brings."""
    scorer_version: str | None = None
    """The release that scored it. None in files from lm-eval and harness 0.2.0."""
    asked_by: Literal["harness", "lm-eval"] = "harness"
    """lm-eval saves every target as text, and does not record what was cut off."""
    starts_new_turn: bool = False
    """The replies were a chat's or a seq2seq model's, not continuations of the prompt."""
    draws_differ: bool = True
    """False where one response stands for all the repeats, so that there is no pass@k."""
    seconds: Mapping[str, float] = attrs.field(factory=dict)
    costs: Mapping[str, Cost] = attrs.field(factory=dict, eq=False)
    """Of the new responses of the "model" and of the "judge"."""
    max_reply_tokens: int | None = None
    judge: ModelInfo | None = None
    notes: tuple[str, ...] = ()
    """What its data leaves out for this model."""
    verdict: Verdict | None = None
    samples: tuple[Sample, ...] = attrs.field(default=(), repr=False)

    def __repr__(self) -> str:
        return f"<TaskResult {self.name}: {brief(self.scores) or self.status}>"

    @property
    def stopped_early(self) -> bool:
        return self.planned_documents is not None

    @property
    def expansion(self) -> float:
        """How many documents each evaluated one stands for."""
        return self.sampled_from / self.documents if self.sampled_from else 1


def brief(scores: Sequence[Score]) -> str:
    return ", ".join(f"{s.metric} {s.value:.4f}" for s in scores[:3] if s.value is not None)


def valued(scores: Sequence[Score]) -> dict[ScoreKey, Score]:
    return {(score.metric, score.filter): score for score in scores if score.value is not None}


def score_entries(scores: Iterable[Score]) -> dict[str, float | None]:
    """By lm-eval's keys: `metric,filter` and `metric_stderr,filter`."""
    return {
        f"{score.metric}{suffix},{score.filter}": value
        for score in scores
        for suffix, value in (("", score.value), ("_stderr", score.stderr))
    }
