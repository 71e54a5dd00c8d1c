"""The fingerprint that a model had in format 1, from the one that it has now."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness_config.secrets import redact
from harness_models import ModelIdentity
from harness_models.tokens.checkpoints import CHECKPOINT_SUFFIXES, WEIGHT_SUFFIXES
from harness_models.tokens.weights import content_digest, note_on

_CHECKPOINT_KEYS = ("pretrained", "tokenizer", "peft", "lora_local_path")
_RENAME_NS = 10**9
_APPENDS_EOS = re.compile(r'"add_eos_token":\s*true|"tokenizer_class":\s*"(ByT5|T5|Bert)')
_TAGS_NEW_IN_0_3 = (
    *("<|channel|>", "[/THINK]", "</seed:think>"),
    *("◁/think▷", "<|END_THINKING|>", "<channel|>"),
)


def old_fingerprint(model: ModelIdentity) -> Mapping[str, Any]:
    fingerprint, arguments = model.fingerprint, model.fingerprint.get("arguments")
    if not isinstance(arguments, Mapping):
        return fingerprint
    strips_eos = not model.seq2seq and arguments.get("add_bos_token") is not False
    if fingerprint.get("backend") in ("hf", "vllm"):
        return {**fingerprint, "arguments": _with_old_files(arguments, strips_eos)}
    return _with_old_files(fingerprint, strips_eos)


def mixed_up_batches(model: ModelIdentity) -> bool:
    """Whether those releases let a batch's other prompts, or its padding, change its replies."""
    match model.fingerprint:
        case {"backend": "hf", "arguments": {"pretrained": version}}:
            match json.loads(_text_of(version, "config.json") or "{}"):
                case {"model_type": "rwkv"}:
                    return True
                case {"model_type": "minimax", "layer_types": ["linear_attention", *_]}:
                    return True
    return False


def _with_old_files(entries: Mapping[str, Any], strips_eos: bool) -> dict[str, Any]:
    """0.3.0 marked the tokenizers whose responses 0.2.0 got wrong, so those are never found."""
    old = {k: _old_version(v) if k in _CHECKPOINT_KEYS else v for k, v in entries.items()}
    settings, definition = (
        _text_of(entries.get("tokenizer"), name)
        for name in ("tokenizer_config.json", "tokenizer.json")
    )
    if strips_eos and (_APPENDS_EOS.search(settings) or _appends(_post_processor(definition))):
        old["drops_appended_eos"] = True
    if any(f'"{tag}"' in text for tag in _TAGS_NEW_IN_0_3 for text in (settings, definition)):
        old["reads_think_tags"] = True
    return old


def _old_version(version: Any) -> Any:
    match version:
        case [str(folder), dict(digests)]:
            files = sorted(f for f in Path(folder).iterdir() if f.suffix in CHECKPOINT_SUFFIXES)
            is_tokenizer = not any(Path(name).suffix in WEIGHT_SUFFIXES for name in digests)
            unread = WEIGHT_SUFFIXES if is_tokenizer else set()
            names = {file.name: _old_name(file, file.suffix not in unread) for file in files}
            return [folder, redact(names, digests=True)]
    return version


def _old_name(file: Path, is_read: bool) -> Any:
    """Its size and time, where those provably belong to its content, and else its digest."""
    stat = file.stat()
    plain = [stat.st_size, stat.st_mtime_ns]
    if not (is_read and file.is_file()):
        return plain
    names: dict[str, Any] = {}
    with suppress(OSError, ValueError, TypeError):
        _, _, names = json.loads(note_on(file, format_version=1).read_bytes())
    is_untouched = 0 <= stat.st_ctime_ns - stat.st_mtime_ns < _RENAME_NS
    digest = content_digest(file)
    return names.get(digest, plain if is_untouched and plain not in names.values() else digest)


def _text_of(version: Any, name: str) -> str:
    """A file of a folder, or of a repository on the Hub. It is empty where there is none."""
    from huggingface_hub import errors, hf_hub_download

    with suppress(OSError, errors.EntryNotFoundError):
        match version:
            case [str(folder), dict()]:
                return Path(folder, name).read_text("utf-8", errors="replace")
            case [str(repository), str(commit), str(subfolder)]:
                file = hf_hub_download(repository, name, revision=commit, subfolder=subfolder)
                return Path(file).read_text("utf-8", errors="replace")
    return ""


def _post_processor(definition: str) -> Any:
    """Only this entry is parsed, since the vocabulary takes up to a second."""
    with suppress(ValueError):
        entry = definition.partition('"post_processor":')[2].lstrip()
        return json.JSONDecoder().raw_decode(entry)[0]
    return None


def _appends(processor: Any) -> bool:
    match processor:
        case {"processors": steps}:
            return any(map(_appends, steps))
        case {"single": [*_, {"SpecialToken": _}]} | {"sep": _}:
            return True
    return False
