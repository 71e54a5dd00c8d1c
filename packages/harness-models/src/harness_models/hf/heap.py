"""Tunes glibc's allocator for tensors on a CPU. Elsewhere it does nothing."""

import ctypes
import platform
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
_SECONDS_BETWEEN_RETURNS = 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """By default each layer's activations go back to the kernel, and are faulted in again."""
    if _glibc:
        _glibc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
        _glibc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # The most that it allows.


def return_freed_memory() -> None:
    """Also from the middle of the heap, where replaced weights lay."""
    if _glibc:
        _glibc.malloc_trim(0)


def tidying(items: Iterable[Item]) -> Iterator[Item]:
    """Pass the items on, and now and then return the holes that finished sequences left."""
    due = time.monotonic() + _SECONDS_BETWEEN_RETURNS
    for item in items:
        yield item
        if time.monotonic() > due:
            return_freed_memory()
            due = time.monotonic() + _SECONDS_BETWEEN_RETURNS
