"""The models beside the one under test, such as the judge, which a task's code may ask."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial

import attrs

from harness_config import ConfigError, EvaluatorConfig, HarnessError, Message, TaskError, text_in
from harness_models import (
    PLAIN_TAGS,
    BackendFactory,
    Decoding,
    Failure,
    Generate,
    Reply,
    Request,
    read_reply,
)
from harness_runner.evaluation.asking.asker import Asker
from harness_runner.evaluation.asking.generation import fitted
from harness_runner.evaluation.asking.jobs import Job
from harness_runner.evaluation.asking.spending import Budget
from harness_runner.results.outcome import ModelInfo
from harness_runner.storage.responses import digest_of
from harness_tasks import RolePrompt, RoleReply

REPLY_TOKENS = 4096
_SHARED_SETTINGS = ("device", "trust_remote_code", "verbosity", "stored_responses", "use_cache")


class _NoReply(RoleReply):
    """Stands for a failure. A metric that does not look for one must not score it as silence."""

    @property
    def text(self) -> str:
        advice = "a metric must check `failure` before it reads `text`"
        raise TaskError(f"a prompt got no answer ({self.failure}); {advice}")


class Role:
    """Turns a task's prompts into requests for the model that `<name>_model` names."""

    def __init__(
        self, name: str, config: EvaluatorConfig, build: BackendFactory, budget: Budget
    ) -> None:
        self.name = name
        arguments = dict(getattr(config, f"{name}_model_args"))
        self._chats = arguments.pop("apply_chat_template", None)
        self._gen_kwargs = arguments.pop("gen_kwargs", None) or {}
        self._config = EvaluatorConfig(
            model=getattr(config, f"{name}_model") or "hf",
            model_args=arguments,
            prices=getattr(config, f"{name}_prices"),
            apply_chat_template=self._chats or False,
            **{key: getattr(config, key) for key in _SHARED_SETTINGS},
        )
        self.asker = Asker(self._config, partial(build, self._config), budget)

    @cached_property
    def model(self) -> ModelInfo:
        """Reading it also proves that the model can be asked."""
        with self.blamed():
            self.asker.backend.check([self._request("?")])
            return ModelInfo.of(self.asker.identity)

    @cached_property
    def digest(self) -> str:
        """Of all that shapes its replies. A model that is new to each run is still the same one."""
        identity = self.asker.identity
        lasting = {key: value for key, value in identity.fingerprint.items() if key != "run"}
        parts = [identity.name, lasting, attrs.asdict(self._decoding), self._is_chat]
        return digest_of(parts).hexdigest()[:16]

    def ask(self, job: Job, may_fail: int, prompts: Sequence[RolePrompt]) -> list[RoleReply]:
        """Up to `may_fail` of the job's requests may get no answer."""
        try:
            with self.blamed():
                requests: list[Request] = [*map(self._request, prompts)]
                self.asker.ask(job, requests, goes_on=lambda: len(job.failures) <= may_fail)
            if len(failures := job.failures) > may_fail:
                count = f"{len(failures)} of {len(job.outcomes)} requests got no answer"
                advice = "max_failed lets a run go on without some"
                raise TaskError(
                    f"{count} ({advice}): {next(iter(failures.values()))}", key=job.name
                )
        except HarnessError as error:
            job.fault = error
            raise
        return [self._reply(request, job.outcomes[request]) for request in requests]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """A backend names the keys of the model under test."""
        try:
            yield
        except HarnessError as error:
            if error.key is None and error.file is None:
                error.key = f"{self.name}_model"
            elif error.key and error.key.startswith(("model", "prices")):
                error.key = f"{self.name}_{error.key}"
            raise

    def _request(self, prompt: RolePrompt) -> Generate:
        chat = [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt
        seed = 0 if self._decoding.temperature else None
        if self._is_chat:
            return Generate(self.asker.backend.apply_chat_template(chat), self._decoding, seed)
        return Generate("\n\n".join(map(text_in, chat)), self._decoding, seed)

    def _reply(self, request: Request, outcome: object) -> RoleReply:
        if isinstance(outcome, Failure):
            return _NoReply("", is_whole=False, failure=outcome.reason)
        assert isinstance(request, Generate) and isinstance(outcome, Reply)
        # Whoever asked for a tag is there to read it.
        asked_for = [tag for tag in PLAIN_TAGS if tag in str(request.prompt)]
        reply = read_reply(outcome, request.decoding.until, asked_for)
        return RoleReply(reply.text, reply.finish == "stop", saw_everything=not reply.truncated)

    @cached_property
    def _is_chat(self) -> bool:
        """Unless the user says, the model uses its chat template if it has one."""
        if self._chats is not None or self._config.model == "python":
            return bool(self._chats)
        backend = self.asker.backend
        with suppress(ConfigError):
            return bool(backend.apply_chat_template([{"role": "user", "content": "?"}]))
        return False

    @cached_property
    def _decoding(self) -> Decoding:
        named = self._config.model_args.get("max_gen_toks")
        length = named or fitted(REPLY_TOKENS, self.asker.ruler())
        return Decoding.from_kwargs({"max_gen_toks": length}, self._gen_kwargs)
