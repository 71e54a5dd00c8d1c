"""The processes of one launcher that make the same call, and the messages between them."""

import io
import logging
import os
import pickle
import time
from datetime import timedelta
from typing import Any, Self

import attrs

PATIENCE_SECONDS = 120
"""How long one process waits for word of another, before it does the work itself."""
POLL_SECONDS = 0.02
_LARGEST_VALUE = 2**22  # The store refuses values over 8 MB.
_RESTARTS = "TORCHELASTIC_RESTART_COUNT"
_SENT_MODULES = ("harness_models.protocol.", "harness_config.chat")
logger = logging.getLogger(__name__)


@attrs.frozen
class RankGroup:
    """It talks through the launcher's own store, so it opens no port and needs no process group.

    The caller's collectives are therefore left alone, and rank 0 never waits for a rank to join.
    """

    rank: int
    size: int
    _store: Any

    @classmethod
    def join(cls, call: str) -> Self | None:
        """The group for this call. None if there is no launcher, or rank 0 makes no such call."""
        size = int(os.environ["WORLD_SIZE"]) if _is_launched() else 1
        if size == 1:
            return None
        from torch.distributed import DistError, PrefixStore, TCPStore  # type: ignore[attr-defined]

        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        try:
            store = TCPStore(*address, timeout=timedelta(seconds=10))
        except DistError:  # The variables have outlived their launcher.
            return None
        rank, name = int(os.environ["RANK"]), f"harness/{os.environ[_RESTARTS]}/{call}"
        turn = store.add(f"{name}/calls of {rank}", 1)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while store.add(f"{name}/calls of 0", 0) < turn:
            if time.monotonic() > deadline:
                logger.warning("Rank 0 has not begun this run, so rank %d makes it alone", rank)
                return None
            time.sleep(POLL_SECONDS)
        return cls(rank, size, PrefixStore(f"{name}/{turn}", store))

    def post(self, name: str, message: object) -> None:
        """Leave a message that any rank can read."""
        self._store.set(name, self._put(message))

    def read(self, name: str) -> Any:
        """The last message that was posted under this name, or None."""
        return self._get(self._store.get(name)) if self._store.check([name]) else None

    def push(self, queue: str, message: object) -> None:
        self._store.queue_push(queue, self._put(message))

    def pop(self, queue: str) -> Any:
        """The queue's oldest message, which no other rank then gets, or None."""
        from torch.distributed import QueueEmptyError

        try:
            keys = self._store.queue_pop(queue, block=False)
        except QueueEmptyError:
            return None
        message = self._get(keys)
        for key in keys.decode().split():
            self._store.delete_key(key)
        return message

    def _put(self, message: object) -> str:
        """Store the message in pieces, and give their keys."""
        data, number, keys = pickle.dumps(message), self._store.add("messages", 1), []
        for start in range(0, len(data), _LARGEST_VALUE):
            keys.append(f"{number}+{start}")
            self._store.set(keys[-1], data[start : start + _LARGEST_VALUE])
        return " ".join(keys)

    def _get(self, keys: bytes) -> Any:
        data = b"".join(map(self._store.get, keys.decode().split()))
        return _Unpickler(io.BytesIO(data)).load()


class _Unpickler(pickle.Unpickler):
    """It builds only requests and responses, since the launcher's store asks for no password."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name) if module.startswith(_SENT_MODULES) else None
        if not isinstance(found, type) or found.__module__ != module:
            raise pickle.UnpicklingError(f"{module}.{name} cannot be sent between ranks")
        return found


def _is_launched() -> bool:
    """`accelerate launch` starts several processes through torchrun too."""
    return os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"


def own_device(asked: str) -> str:
    """This process's accelerator in place of the one asked for. Rank 0 may name its own."""
    import torch

    found = torch.accelerator.current_accelerator(check_available=True)
    kind, _, index = asked.partition(":")
    if not found or kind not in ("auto", found.type) or (index and os.environ["RANK"] == "0"):
        return asked
    return f"{found.type}:{int(os.environ['LOCAL_RANK']) % torch.accelerator.device_count()}"
