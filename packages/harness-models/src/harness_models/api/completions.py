"""A completions server with a tokenizer, which makes it answer as a local model does."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from harness_config import ConfigError, ModelError
from harness_models.api.answers import RequestError, read_scores
from harness_models.api.arguments import TOKENIZER_FILES
from harness_models.api.generator import Generator
from harness_models.api.remote_tokenizer import RemoteTokenizer
from harness_models.api.sender import ApiRequest
from harness_models.api.server import Server
from harness_models.protocol.backend import ModelIdentity
from harness_models.protocol.requests import Failure, Reply, Request
from harness_models.tokens.backend import Scored, TokenBackend
from harness_models.tokens.checkpoints import Checkpoint, find_checkpoint
from harness_models.tokens.jobs import GenerateJob, JobMaker, ScoreJob
from harness_models.tokens.tokenizer import Tokenizer, Tokens

if TYPE_CHECKING:
    from harness_models.api.connection import Client

DEFAULT_WINDOW = 2048


class CompletionsBackend(TokenBackend):
    def __init__(self, server: Server) -> None:
        super().__init__(server.settings)
        self._server, self._arguments, self._generator = server, server.arguments, Generator(server)
        if server.arguments.tokenizer_backend == "remote":
            server.arguments.refuse(*TOKENIZER_FILES, because="with the server's tokenizer")

    def identity(self) -> ModelIdentity:
        tokenizer, truncation = self._tokenizer_source.version, self.settings.truncation
        return self._server.identity(tokenizer=tokenizer, truncation=truncation)

    def check(self, requests: Sequence[Request]) -> None:
        super().check(requests)
        self._generator.check(requests)

    @cached_property
    def job_maker(self) -> JobMaker:
        arguments, fast = self._arguments, self._arguments.use_fast_tokenizer
        tokenizer = Tokenizer(self._tokenizer_source, arguments, self.settings, use_fast=fast)
        window = self._server.window or DEFAULT_WINDOW
        return JobMaker(tokenizer, window, echo_capacity=self._server.card.max_model_len or window)

    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Reply | Failure]]:
        return self._generator.generate([self._convert(job) for job in jobs])

    def score(self, jobs: Sequence[ScoreJob]) -> Iterator[tuple[int, Scored | Failure]]:
        size = self._arguments.batch_size
        batches = [jobs[start : start + size] for start in range(0, len(jobs), size)]
        for number, scores in self._server.map(self._score, batches, sequences_each=size):
            yield from enumerate(scores, number * size)

    def close(self) -> None:
        pass

    def _convert(self, job: GenerateJob) -> ApiRequest:
        fields, decode = self._prompt_fields([job.prompt]), None
        fields["prompt"] = fields["prompt"][0]
        if self._server.card.is_vllm and isinstance(self._tokenizer_source, Checkpoint):
            # With the tokens, special ones end or leave a reply just as they do on a local model.
            fields |= {"return_token_ids": True, "stop_token_ids": sorted(job.end_tokens)}
            decode = job.text_of
        return ApiRequest(fields, job.decoding, job.seed, job.reader, job.truncated, decode)

    async def _score(self, client: "Client", jobs: Sequence[ScoreJob]) -> list[Scored | Failure]:
        if len(jobs) > 1:
            # If one prompt is at fault, each gets a call of its own.
            with suppress(RequestError):
                return [*await self._echo(client, jobs)]
        return [await self._score_alone(client, job) for job in jobs]

    async def _score_alone(self, client: "Client", job: ScoreJob) -> Scored | Failure:
        outcome = await self._server.breaker.run(
            self._echo(client, [job]), lambda: self._echo(client, [ScoreJob(job.tokens[:2], 1)])
        )
        return outcome if isinstance(outcome, Failure) else outcome[0]

    async def _echo(self, client: "Client", jobs: Sequence[ScoreJob]) -> list[Scored]:
        body = self._prompt_fields([job.tokens for job in jobs])
        body |= {"model": self._arguments.model, "max_tokens": 1, "temperature": 0}
        body |= {"echo": True, "logprobs": 1}
        if self._server.card.is_vllm:
            body["return_tokens_as_token_ids"] = True  # Two tokens may have the same text.
        answer = await client.post(self._server.endpoint, body)
        return read_scores(answer, [(job.start, len(job.tokens)) for job in jobs])

    def _prompt_fields(self, prompts: Sequence[Tokens]) -> dict[str, Any]:
        rows = [prompt.tolist() for prompt in prompts]
        if self._arguments.tokenized_requests:
            return {"prompt": rows}
        library = self.job_maker.tokenizer.library
        decode = partial(library.decode, clean_up_tokenization_spaces=False)
        if self._server.card.is_vllm:
            return {"prompt": [*map(decode, rows)], "add_special_tokens": False}
        # The server will add again whatever its tokenizer puts before any text.
        added = library([""], add_special_tokens=True)["input_ids"][0]
        rows = [row[len(added) :] if row[: len(added)] == added else row for row in rows]
        return {"prompt": [*map(decode, rows)]}

    @cached_property
    def _tokenizer_source(self) -> Checkpoint | RemoteTokenizer:
        arguments, server = self._arguments, self._server
        find = partial(find_checkpoint, revision=arguments.revision, file="tokenizer_config.json")
        if arguments.tokenizer:
            return find(arguments.tokenizer)
        if arguments.tokenizer_backend != "remote":
            for name in dict.fromkeys([*server.card.sources, arguments.model]):
                with suppress(ModelError):
                    return find(name)
        if arguments.tokenizer_backend != "huggingface" and (remote := RemoteTokenizer.of(server)):
            if not arguments.tokenized_requests:
                problem = "cannot be false with the server's tokenizer"
                raise ConfigError(problem, key="model_args.tokenized_requests")
            return remote
        raise ModelError(
            f"none was found for {arguments.model}. Name it here, or start vLLM with"
            " --enable-tokenizer-info-endpoint, or set tokenizer_backend=none to generate only",
            key="model_args.tokenizer",
        )
