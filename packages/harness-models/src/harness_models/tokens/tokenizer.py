"""Text to tokens and back, the same for every backend: BOS, special tokens, chat templates."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import attrs
import jinja2
import numpy as np
from numpy.typing import NDArray

from harness_config import ConfigError, HarnessError, Message, ModelError, text_in
from harness_models.protocol.backend import ModelSettings
from harness_models.protocol.decoding import template_kwargs_in
from harness_models.protocol.replies import CHANNEL, CHANNEL_TOKENS, TAGS
from harness_models.tokens.checkpoints import Checkpoint

Tokens = NDArray[np.int32]
_TEXTS_AT_ONCE = 256  # The library holds about 100 bytes a token until it returns.


@attrs.frozen(kw_only=True)
class TokenArguments:
    """The `model_args` of every backend that works on tokens."""

    tokenizer: Any = None
    max_length: int | None = None
    max_gen_toks: int | None = None
    """For tasks that name no length. It reaches the backend inside each request."""
    add_bos_token: bool | None = None
    prefix_token_id: int | None = None
    chat_template_args: dict[str, Any] = attrs.field(factory=dict)
    enable_thinking: bool | None = None
    think_end_token: str | int | None = None
    trust_remote_code: bool = False

    def __attrs_post_init__(self) -> None:
        self.require_at_least(max_length=2)

    def require_at_least(self, **minimums: int) -> None:
        for name, least in minimums.items():
            if (value := getattr(self, name)) is not None and value < least:
                problem = f"expected {least} or more, got {value}"
                raise ConfigError(problem, key=f"model_args.{name}")

    def template_kwargs(self, gen_kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """What the chat template is given. The generation settings win over `model_args`."""
        thinking = {} if self.enable_thinking is None else {"enable_thinking": self.enable_thinking}
        return {**self.chat_template_args, **thinking, **template_kwargs_in(gen_kwargs)}


@contextmanager
def loading(name: object, key: str | None = None) -> Iterator[None]:
    """Report a checkpoint that transformers cannot load as the user's to fix."""
    try:
        yield
    except HarnessError:
        raise
    except Exception as error:
        raise ModelError(f"cannot load {name}: {type(error).__name__}: {error}", key=key) from error


class Tokenizer:
    def __init__(self, source: Any, arguments: TokenArguments, settings: ModelSettings, **how: Any):
        """`source` is a checkpoint or name to load with `how`, or a loaded tokenizer."""
        self._arguments, self._template_name = arguments, settings.apply_chat_template
        self._template_kwargs = arguments.template_kwargs(settings.gen_kwargs)
        if isinstance(source, Checkpoint):
            source, how = source.name, how | source.load_kwargs
        self.library: Any = source
        if isinstance(source, str):
            from transformers import AutoTokenizer

            if arguments.add_bos_token is not None:
                how["add_bos_token"] = arguments.add_bos_token
            trust = arguments.trust_remote_code or settings.trust_remote_code
            with loading(f"a tokenizer from {source}", key="model_args.tokenizer"):
                self.library = AutoTokenizer.from_pretrained(source, trust_remote_code=trust, **how)
        # From a folder without its files, transformers makes one of special tokens and a space.
        library = self.library
        if hasattr(library, "__len__") and len(library) <= len(library.added_tokens_decoder) + 1:
            problem = "holds no tokenizer; name the one that the model was trained with"
            raise ModelError(f"{library.name_or_path} {problem}", key="model_args.tokenizer")

    @cached_property
    def prefix(self) -> int:
        """The token that stands before a text with no context."""
        library = self.library
        for token in (self._arguments.prefix_token_id, library.bos_token_id, library.eos_token_id):
            if token is not None:
                return int(token)
        raise ConfigError("the tokenizer has no BOS or EOS", key="model_args.prefix_token_id")

    @cached_property
    def think_end(self) -> str | None:
        token = self._arguments.think_end_token
        return str(self.library.decode([token])) if isinstance(token, int) else token

    @cached_property
    def has_think_tags(self) -> bool:
        return any(token.content in TAGS for token in self.library.added_tokens_decoder.values())

    @cached_property
    def special(self) -> dict[str, int]:
        """The tokens that replies leave out. Think tags stay, so that reasoning can be found."""
        added = self.library.added_tokens_decoder.items()
        special = {token.content: index for index, token in added if token.special}
        tags = [*TAGS, *TAGS.values(), self.think_end or ""]
        if CHANNEL in special:  # Elsewhere, <|end|> ends a turn.
            tags += CHANNEL_TOKENS
        return {text: i for text, i in special.items() if not any(text in tag for tag in tags)}

    @cached_property
    def _special_ids(self) -> frozenset[int]:
        return frozenset(self.special.values())

    @cached_property
    def _appended(self) -> int:
        """How many special tokens the library puts after every text."""
        bare, whole = (self._rows(["a 1"], add_special)[0] for add_special in (False, True))
        return whole[::-1].index(bare[-1]) if bare else 0

    def encode(
        self, texts: Sequence[str], *, bare: bool = False, closed: bool = False
    ) -> list[Tokens]:
        """Unless `bare`, with the tokenizer's special tokens, but never a second BOS.

        Only a `closed` text, such as an encoder reads, keeps an EOS that the tokenizer appends.
        """
        bare = bare or self._arguments.add_bos_token is False
        bos = self.library.bos_token
        groups: dict[bool, list[str]] = {True: [], False: []}
        for text in dict.fromkeys(texts):
            groups[not bare and not (bos and text.startswith(bos))].append(text)
        encoded: dict[str, Tokens] = {}
        for add_special, group in groups.items():
            for start in range(0, len(group), _TEXTS_AT_ONCE):
                batch = group[start : start + _TEXTS_AT_ONCE]
                rows = self._rows(batch, add_special)
                if add_special and not closed and self._appended:
                    rows = [row[: -self._appended] for row in rows]
                encoded.update(zip(batch, (np.array(row, np.int32) for row in rows), strict=True))
        return [encoded[text] for text in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.library.decode([t for t in tokens if t not in self._special_ids]))

    def apply_chat_template(self, messages: Sequence[Message]) -> str:
        arguments = dict(self._template_kwargs)
        open_ended = messages[-1]["role"] == "assistant"
        try:
            prompt: str = self.library.apply_chat_template(
                list(messages),
                chat_template=arguments.pop("chat_template", None) or self._chat_template(),
                tokenize=False,
                add_generation_prompt=not open_ended,
                continue_final_message=open_ended,
                **arguments,
            )
        except (jinja2.TemplateError, ValueError) as error:
            if messages[0]["role"] != "system" or len(messages) < 2:
                problem = f"the template failed: {error}"
                raise ConfigError(problem, key="apply_chat_template") from None
            # Some templates have no system role. Its text then opens the first user turn.
            system, first, *rest = messages
            opening = f"{text_in(system).rstrip()}\n\n{text_in(first)}"
            return self.apply_chat_template([{**first, "content": opening}, *rest])
        return prompt

    def _rows(self, texts: list[str], add_special: bool) -> list[list[int]]:
        encoded = self.library(
            texts, add_special_tokens=add_special, return_attention_mask=False, verbose=False
        )
        return list(encoded["input_ids"])

    def _chat_template(self) -> str:
        templates = self.library.chat_template or {}
        named: dict[str, str] = templates if isinstance(templates, dict) else {"default": templates}
        name = self._template_name if isinstance(self._template_name, str) else "default"
        if name not in named:
            has = f"only the chat templates {', '.join(named)}" if named else "no chat template"
            raise ConfigError(f"{self.library.name_or_path} has {has}", key="apply_chat_template")
        return named[name]
