"""The response store: one SQLite file that serves as cache and as resume point.

It holds what the model returned, before any stop string or think tag is applied.
"""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import attrs

from harness_config import Chat, OutputError
from harness_models import Decoding, Generate, ModelIdentity, Request, Response, ScoreText
from harness_runner.storage.locking import connect
from harness_runner.storage.objects import to_builtin
from harness_runner.storage.response_fields import response_from, stored_fields

FORMAT_VERSION = 2
LOCK_WAIT_SECONDS = 30.0
SECONDS_BETWEEN_WRITES = 1.0
_APPLICATION_ID = int.from_bytes(b"hrns")
_KEYS_A_QUERY = 500
_TABLE = "responses (key BLOB, edition TEXT, response TEXT, PRIMARY KEY (key, edition))"
_OLD_TABLE = "responses_1"
"""What a file held in format 1. Its keys are digests, so they can only be looked up."""
_encode = json.JSONEncoder(separators=(",", ":"), default=to_builtin).encode

Responses = dict[Request, Response]


def digest_of(value: Any) -> "hashlib._Hash":
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode())


class ResponseStore:
    """One model's part of a file. It is open only while in use, so processes can share the file."""

    def __init__(self, path: Path, model: ModelIdentity) -> None:
        self.path, self._model = path, model
        self._model_digest = digest_of([model.name, model.fingerprint])
        self._unwritten: list[tuple[Request, str, Response]] = []
        self._fault: OutputError | None = None
        self._closing = threading.Event()
        self._writer: threading.Thread | None = None

    def create(self) -> None:
        """Makes the file, which shows that it can be made."""
        with self._reporting(), self._connection() as database, database:
            self._upgrade(database)

    def find(self, requests: Sequence[Request], job: str = "") -> dict[str, Responses]:
        """The stored responses, by edition. If any is missing, the file must be writable."""
        if not self.path.exists():
            return {}
        found: dict[str, Responses] = {}
        with self._reporting(), self._connection() as database:
            database.execute("BEGIN")
            version, tables = self._format(database)
            if version == FORMAT_VERSION:
                by_key = {self._key(request): request for request in requests}
                for key, edition, stored in _select(database, "responses", by_key):
                    found.setdefault(edition, {})[by_key[key]] = response_from(json.loads(stored))
            if version == 1 or _OLD_TABLE in tables:
                from harness_runner.storage.migration.responses import found_in_format_1

                select = partial(_select, database, "responses" if version == 1 else _OLD_TABLE)
                for edition, old in found_in_format_1(select, self._model, requests, job).items():
                    found[edition] = old | found.get(edition, {})
            database.rollback()
            if len(set().union(*found.values())) < len(requests):
                database.executescript("BEGIN IMMEDIATE; PRAGMA user_version = 0; ROLLBACK;")
        return found

    def add(self, request: Request, response: Response, edition: str = "") -> None:
        self._unwritten.append((request, edition, response))
        if self._fault:
            raise self._fault
        if self._writer is None:
            # A thread, so that a finished response is saved even while the next takes minutes.
            self._writer = threading.Thread(target=self._write_regularly, daemon=True)
            self._writer.start()

    def close(self) -> None:
        self._closing.set()
        if self._writer:
            self._writer.join()
        self._write()

    def _format(self, database: sqlite3.Connection) -> tuple[int, list[str]]:
        """The file's version, which is 0 while it is empty, and its tables."""
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master")]
        query = "SELECT * FROM pragma_application_id, pragma_user_version"
        owner, version = database.execute(query).fetchone()
        if owner != _APPLICATION_ID and (owner or version or tables):
            raise OutputError("another program's database; choose another path", file=self.path)
        if version > FORMAT_VERSION:
            raise OutputError(f"its format {version} needs a newer harness", file=self.path)
        return version, tables

    def _upgrade(self, database: sqlite3.Connection) -> None:
        """Begins a transaction in which the file has today's format."""
        database.execute("BEGIN IMMEDIATE")
        version, _ = self._format(database)
        if version == 1:
            database.execute(f"ALTER TABLE responses RENAME TO {_OLD_TABLE}")
        if version < FORMAT_VERSION:
            database.execute(f"CREATE TABLE {_TABLE}")
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _key(self, request: Request) -> bytes:
        if isinstance(request, Generate):
            prompt, settings = request.prompt, f"{_decoding_key(request.decoding)} {request.seed}"
            is_chat = isinstance(prompt, Chat)
            kind = f"{'chat' if is_chat else 'generate'} {settings}"
            text = prompt.key if isinstance(prompt, Chat) else prompt
        elif isinstance(request, ScoreText):
            kind, text = "text", request.text
        else:
            kind = f"continuation {len(request.context)}"
            text = request.context + request.continuation
        digest = self._model_digest.copy()
        digest.update(f"{kind}\0{text}".encode(errors="surrogatepass"))
        return digest.digest()

    def _write_regularly(self) -> None:
        try:
            while not self._closing.wait(SECONDS_BETWEEN_WRITES):
                self._write()
        except OutputError as fault:
            self._fault = fault

    def _write(self) -> None:
        rows = [
            (self._key(request), edition, _encode(stored_fields(response)))
            for request, edition, response in self._unwritten[:]
        ]
        if rows:
            with self._reporting(), _unless_removed(), self._connection() as database, database:
                self._upgrade(database)
                database.executemany("INSERT OR REPLACE INTO responses VALUES (?, ?, ?)", rows)
            del self._unwritten[: len(rows)]

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database, lock = connect(self.path, LOCK_WAIT_SECONDS)
        with closing(database), lock:
            yield database

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise OutputError(f"cannot use the response store: {error}", file=self.path) from None
        except (sqlite3.DatabaseError, ValueError, TypeError) as error:
            problem = f"the response store is damaged ({error}); delete it or choose another path"
            raise OutputError(problem, file=self.path) from None


def _select(database: sqlite3.Connection, table: str, keys: Mapping[bytes, Any]) -> Iterator[Any]:
    listed = list(keys)
    for start in range(0, len(listed), _KEYS_A_QUERY):
        some = listed[start : start + _KEYS_A_QUERY]
        marks = ",".join("?" * len(some))
        yield from database.execute(f"SELECT * FROM {table} WHERE key IN ({marks})", some)


@cache
def _decoding_key(decoding: Decoding) -> str:
    return digest_of(attrs.asdict(decoding)).hexdigest()


@contextmanager
def _unless_removed() -> Iterator[None]:
    """A run that has finished the same work removes the resume file that both were using."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_READONLY_DBMOVED":
            raise
