"""The judge: a second model, asked through the store like the first."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import attrs

from harness_config import ConfigError, EvaluatorConfig, HarnessError, Message, Prompt, TaskError
from harness_models import (
    Backend,
    BackendFactory,
    Decoding,
    Generate,
    ModelIdentity,
    Reply,
    ruler_of,
)
from harness_runner.evaluation.asking.model import StoredModel, UnansweredError
from harness_runner.evaluation.asking.replies import fitted
from harness_runner.evaluation.asking.spending import Budget, Meter
from harness_runner.results.outcome import THE_JUDGE, ModelInfo, TaskResult
from harness_runner.storage.responses import digest_of
from harness_tasks import Ask, RolePrompt, RoleReply

REPLY_TOKENS = 4096


class Judging(NamedTuple):
    """The judge at work on one task."""

    ask: Ask
    meter: Meter


class JudgeModel:
    def __init__(self, config: EvaluatorConfig, build: BackendFactory) -> None:
        self._config, self._build = config, build
        self._arguments = dict(config.judge_model_args)
        self._chats = self._arguments.pop("apply_chat_template", None)
        self._gen_kwargs = self._arguments.pop("gen_kwargs", None) or {}

    def named_in(self, result: TaskResult) -> TaskResult:
        """The result with the judge's identity. It also proves that the judge can be asked."""
        with _blamed():
            identity, request = self._identity, self._request("?")
            self._backend.check([request])
        parts = [identity.name, identity.fingerprint, attrs.asdict(request.decoding), self._is_chat]
        hashes = {**result.scoring_hashes, THE_JUDGE: digest_of(parts).hexdigest()[:16]}
        judge = ModelInfo(identity.name, identity.revision)
        return attrs.evolve(result, judge=judge, scoring_hashes=hashes)

    def of(self, task: str, file: Path | None, budget: Budget) -> Judging:
        meter = Meter(budget, self._config.judge_prices)

        def ask(prompts: Sequence[RolePrompt]) -> list[RoleReply]:
            requests, job = [*map(self._request, prompts)], f"the judge of {task}"
            distinct, policy = [*dict.fromkeys(requests)], self._config.stored_responses
            try:
                with _blamed():
                    model = StoredModel(
                        self._backend,
                        self._identity,
                        distinct,
                        job=job,
                        file=file,
                        meter=meter,
                        policy=policy,
                    )
                    replies = model.ask(requests)
            except UnansweredError as error:
                reason = next((failure.reason for failure in error.failures.values()), "")
                raise TaskError(f"{error.problem}: {reason}".rstrip(": "), key=job) from None
            return [_judgement(replies[request]) for request in requests]

        return Judging(ask, meter)

    def close(self) -> None:
        if "_backend" in vars(self):
            self._backend.close()

    def _request(self, prompt: RolePrompt) -> Generate:
        chat = [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt
        asked: Prompt = "\n\n".join(message["content"] for message in chat)
        if self._is_chat:
            asked = self._backend.apply_chat_template(chat)
        return Generate(asked, self._decoding, 0 if self._decoding.temperature else None)

    @cached_property
    def _is_chat(self) -> bool:
        """Unless the user says, a judge uses its chat template if it has one."""
        if self._chats is not None or self._config.judge_model == "python":
            return bool(self._chats)
        with suppress(ConfigError):
            return bool(self._backend.apply_chat_template([{"role": "user", "content": "?"}]))
        return False

    @cached_property
    def _decoding(self) -> Decoding:
        length = self._arguments.get("max_gen_toks") or fitted(
            REPLY_TOKENS, ruler_of(self._backend)
        )
        return Decoding.from_kwargs({"max_gen_toks": length}, self._gen_kwargs)

    @cached_property
    def _identity(self) -> ModelIdentity:
        return self._backend.identity()

    @cached_property
    def _backend(self) -> Backend:
        run = self._config
        return self._build(
            EvaluatorConfig(
                model=run.judge_model or "hf",
                model_args=self._arguments,
                apply_chat_template=self._chats or False,
                device=run.device,
                trust_remote_code=run.trust_remote_code,
                verbosity=run.verbosity,
            )
        )


def _judgement(reply: object) -> RoleReply:
    assert isinstance(reply, Reply)
    return RoleReply(
        reply.text, is_whole=reply.finish == "stop", saw_everything=not reply.truncated
    )


@contextmanager
def _blamed() -> Iterator[None]:
    """A backend names the keys of the model under test."""
    try:
        yield
    except HarnessError as error:
        if error.key is None and error.file is None:
            error.key = "judge_model"
        elif error.key and error.key.startswith("model"):
            error.key = f"judge_{error.key}"
        raise
