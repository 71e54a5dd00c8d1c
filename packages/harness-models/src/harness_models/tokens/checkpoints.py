"""Which files a model's name stands for, found without importing torch or transformers."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import attrs

from harness_config import ModelError
from harness_models.tokens.weights import content_digest

WEIGHT_SUFFIXES = {".safetensors", ".bin", ".gguf"}
CHECKPOINT_SUFFIXES = {*WEIGHT_SUFFIXES, ".json", ".model", ".txt", ".jinja", ".py"}
# Logs, a trainer's state and results often lie beside the weights, and change on their own.
_NEVER_LOADED = re.compile(
    r"(?!.*(vocab|merges|token|dict|bpe)).*\.txt|.*results.*\.json"
    r"|trainer_state\.json|(training_args|optimizer|scheduler)\.bin"
)


@attrs.frozen
class Checkpoint:
    name: str
    revision: str | None
    """The commit, for a repository on the Hub."""
    version: Any
    """JSON that changes whenever the files do."""
    settings: dict[str, Any]
    """The contents of the file by which it was found."""
    load_kwargs: dict[str, Any] = attrs.field(repr=False)
    """They pin `from_pretrained` to the commit that the fingerprint names."""

    def text_of(self, file: str) -> str:
        """Empty where it has no such file."""
        from huggingface_hub import errors, hf_hub_download

        path = Path(self.name, self.load_kwargs.get("subfolder", ""), file)
        try:
            if self.revision:
                where = {k: v for k, v in self.load_kwargs.items() if k != "gguf_file"}
                path = Path(hf_hub_download(self.name, file, **where))
            return path.read_text("utf-8", errors="replace")
        except (OSError, errors.EntryNotFoundError):
            return ""


def find_checkpoint(
    name: str,
    *,
    revision: str | None = None,
    subfolder: str = "",
    token: str | None = None,
    cache_dir: str | None = None,
    file: str = "config.json",
) -> Checkpoint:
    """A local folder, or else a Hub repository. Only `file` is downloaded."""
    given = {"subfolder": subfolder, "token": token, "cache_dir": cache_dir}
    where: dict[str, Any] = {key: value for key, value in given.items() if value}
    gguf = {"gguf_file": file} if file.endswith(".gguf") else {}
    folder = Path(name, subfolder).expanduser()
    if folder.is_dir():
        settings, path = _read(folder / file), str(Path(name).expanduser())
        version = _folder_version(folder, reads_weights=file != "tokenizer_config.json")
        return Checkpoint(path, None, version, settings, where | gguf)
    if folder.is_symlink():
        raise _unreadable(folder, FileNotFoundError())

    from huggingface_hub import errors, hf_hub_download

    try:
        found = Path(hf_hub_download(name, file, revision=revision, **where))
    except errors.GatedRepoError:
        problem = "is gated: accept its terms on its Hub page, then set HF_TOKEN"
    except errors.RevisionNotFoundError:
        problem = f"has no revision {revision!r}"
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        problem = "is neither a folder nor a model on the Hub (a private one needs HF_TOKEN)"
    except errors.LocalEntryNotFoundError:
        problem = "is neither a folder nor downloaded, and the Hub cannot be reached or refuses it"
    except errors.EntryNotFoundError:
        problem = f"has no {file} on the Hub"
    except OSError as error:
        problem = f"cannot be downloaded: {error}"
    else:
        # The cache keeps each file under snapshots/<commit>/.
        commit = found.parents[len(Path(subfolder, file).parts) - 1].name
        where["revision"] = commit
        return Checkpoint(name, commit, [name, commit, subfolder], _read(found), where | gguf)
    raise ModelError(f"{name} {problem}", key="model_args")


def _folder_version(folder: Path, *, reads_weights: bool) -> list[Any]:
    def version(path: Path) -> str:
        try:
            return "" if path.is_dir() else content_digest(path)
        except OSError as error:
            raise _unreadable(path, error) from None

    home = folder.resolve()
    suffixes = CHECKPOINT_SUFFIXES if reads_weights else CHECKPOINT_SUFFIXES - WEIGHT_SUFFIXES
    files = (path.name for path in home.iterdir() if path.suffix in suffixes)
    names = sorted(name for name in files if not _NEVER_LOADED.fullmatch(name))
    with ThreadPoolExecutor(8) as pool:
        versions = pool.map(version, map(home.joinpath, names))
        return [str(home), dict(zip(names, versions, strict=True))]


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return {} if path.suffix == ".gguf" else dict(json.load(file))
    except (OSError, ValueError, TypeError) as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: Exception) -> ModelError:
    if path.is_symlink() and not path.exists():
        problem = f"a link to {path.readlink()}, which does not exist; restore that or remove it"
        return ModelError(problem, file=path)
    return ModelError(f"not a model's folder: {error}", file=path)
