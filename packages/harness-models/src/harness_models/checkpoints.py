"""Which files a model's name stands for, found without importing torch or transformers."""

import json
from pathlib import Path
from typing import Any

import attrs

from harness_config import ModelError

_CHECKPOINT_SUFFIXES = {".safetensors", ".bin", ".gguf", ".json", ".model", ".txt", ".jinja", ".py"}


@attrs.frozen
class Checkpoint:
    name: str
    revision: str | None
    """The commit, for a repository on the Hub."""
    version: Any
    """JSON that changes whenever the files do."""
    settings: dict[str, Any]
    """The contents of the file by which it was found."""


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
    folder = Path(name, subfolder).expanduser()
    if folder.is_dir():
        files = sorted(path for path in folder.iterdir() if path.suffix in _CHECKPOINT_SUFFIXES)
        stats = {path.name: [path.stat().st_size, path.stat().st_mtime_ns] for path in files}
        version = [str(folder.resolve()), stats]
        return Checkpoint(str(Path(name).expanduser()), None, version, _read(folder / file))

    from huggingface_hub import errors, hf_hub_download

    try:
        found = Path(
            hf_hub_download(
                name, file, subfolder=subfolder, revision=revision, token=token, cache_dir=cache_dir
            )
        )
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
        commit = found.parents[len(Path(subfolder).parts)].name
        return Checkpoint(name, commit, [name, commit, subfolder], _read(found))
    raise ModelError(f"{name} {problem}", key="model_args")


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"not a model's folder: {error}", file=path) from None
