"""The checkpoints that make up one model: its weights, its tokenizer and an adapter."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from harness_config import ConfigError, ModelError
from harness_models.tokens.checkpoints import Checkpoint, find_checkpoint

_MOST_SPARE_ROWS = 1024  # Embeddings are padded to a round size, or by a few percent.


class ModelFiles:
    """It finds a model's checkpoints, and remembers which version of each it found."""

    def __init__(self, token: str | None, cache_dir: str | None, adapter_key: str) -> None:
        """`adapter_key` is the backend's argument for an adapter."""
        self._find = partial(find_checkpoint, token=token, cache_dir=cache_dir)
        self._adapter_key = adapter_key
        self._folders: list[tuple[Checkpoint, Callable[[], Checkpoint]]] = []

    def weights(self, name: str, file: str = "config.json", **where: Any) -> Checkpoint:
        try:
            return self._found(name, file=file, **where)
        except ModelError:
            with suppress(ModelError):
                base = self.adapter(name, **where).settings.get("base_model_name_or_path") or "BASE"
                problem = f"{name} holds only an adapter, from peft"
                remedy = f"set pretrained={base},{self._adapter_key}={name}"
                raise ConfigError(f"{problem}; {remedy}", key="model_args.pretrained") from None
            raise

    def tokenizer(self, name: str, **where: Any) -> Checkpoint:
        try:
            return self._found(name, file="tokenizer_config.json", **where)
        except ModelError as error:
            error.key = "model_args.tokenizer"
            raise

    def adapter(self, name: str, **where: Any) -> Checkpoint:
        return self._found(name, file="adapter_config.json", **where)

    def check_unchanged(self) -> None:
        """Called after loading, it proves that the fingerprint describes what was loaded."""
        for checkpoint, find_again in self._folders:
            if find_again().version != checkpoint.version:
                problem = "was written to after this run began; run again once it is whole"
                raise ModelError(f"{checkpoint.name} {problem}", key="model_args")

    def _found(self, name: str, **where: Any) -> Checkpoint:
        find = partial(self._find, name, **where)
        checkpoint = find()
        if not checkpoint.revision:  # A commit on the Hub cannot change.
            self._folders.append((checkpoint, find))
        return checkpoint


def may_lack_tokenizer(source: object) -> bool:
    """Whether it is a folder without the file that transformers saves with every tokenizer."""
    if not isinstance(source, Checkpoint) or source.revision or "gguf_file" in source.load_kwargs:
        return False
    folder = Path(source.name, source.load_kwargs.get("subfolder", ""))
    return not (folder / "tokenizer_config.json").exists()


def check_vocabulary(tokenizer: Any, config: Any, *, is_named: bool) -> None:
    """Refuse a tokenizer that is plainly another model's.

    Only one that `is_named` apart from the weights can be too small: a model may be trained with
    fewer tokens than it has embeddings, and its own files are trusted in that.
    """
    rows, size = getattr(config, "vocab_size", None), len(tokenizer)
    if not rows:
        return
    problem = f"{tokenizer.name_or_path or 'it'} has {size:,} tokens, and the model {rows:,}"
    if size - len(tokenizer.added_tokens_decoder) > rows:
        problem += "; name the tokenizer that the model was trained with"
        raise ConfigError(problem, key="model_args.tokenizer")
    end = getattr(config, "eos_token_id", None)
    lacks_end = isinstance(end, int) and size <= end < rows
    if is_named and (lacks_end or rows - size > max(_MOST_SPARE_ROWS, rows // 10)):
        problem += "; if the model was trained with it all the same, save it in the model's folder"
        raise ConfigError(problem, key="model_args.tokenizer")
