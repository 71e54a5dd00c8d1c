"""Finds responses in a store of format 1, which 0.2.0 and 0.3.0 wrote.

Its keys are digests, so it cannot be converted. Each request's old key is worked out instead.
"""

import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import attrs

from harness_models import (
    Decoding,
    Generate,
    ModelIdentity,
    Reply,
    Request,
    Response,
    ScoreText,
    read_reply,
)
from harness_runner.storage.migration.fingerprints import mixed_up_batches, old_fingerprint
from harness_runner.storage.response_fields import response_from

Select = Callable[[Mapping[bytes, Request]], Iterable[tuple[bytes, str]]]


def found_in_format_1(
    select: Select, model: ModelIdentity, requests: Sequence[Request], job: str
) -> dict[str, dict[Request, Response]]:
    """By edition. A server's editions were numbered for each job apart."""
    if mixed_up_batches(model):
        requests = [request for request in requests if not isinstance(request, Generate)]
    identity, editions = [model.name, old_fingerprint(model)], {}
    for number in itertools.count() if model.remote else [0]:
        digest = _digest([*identity, number] if number else identity)
        by_key = {_key(digest, request): request for request in requests}
        found = {by_key[key]: response_from(json.loads(text)) for key, text in select(by_key)}
        if not found:
            break
        usable = {request: r for request, r in found.items() if not _was_cut_in_reasoning(r)}
        editions[f"0 {job} {number:06}" if model.remote else ""] = usable
    return editions


def rename_resume_file(file: Path, model: ModelIdentity, asked: Sequence[object]) -> None:
    """Gives its new name to the file in which an earlier release left this work unfinished."""
    start = file.name.rpartition("_")[0]
    if any(other.name.startswith(start) for other in file.parent.glob(".resume_*")):
        work = _digest([old_fingerprint(model), *asked]).hexdigest()[:12]
        if (old := file.with_name(f"{start}_{work}.sqlite")).exists():
            old.replace(file)


def _was_cut_in_reasoning(response: Response) -> bool:
    """Those releases knew fewer think tags, and applied stop strings inside the others."""
    if not isinstance(response, Reply) or response.finish != "stop":
        return False
    return read_reply(response, ()).finish == "thinking"


def _key(model: "hashlib._Hash", request: Request) -> bytes:
    if isinstance(request, Generate):
        kind = f"generate {_decoding_key(request.decoding)} {request.seed}"
        text = str(request.prompt)
    elif isinstance(request, ScoreText):
        kind, text = "text", request.text
    else:
        kind, text = f"continuation {len(request.context)}", request.context + request.continuation
    digest = model.copy()
    digest.update(f"{kind}\0{text}".encode(errors="surrogatepass"))
    return digest.digest()


@cache
def _decoding_key(decoding: Decoding) -> str:
    return _digest(attrs.asdict(decoding)).hexdigest()


def _digest(value: Any) -> "hashlib._Hash":
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode())
