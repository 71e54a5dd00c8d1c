"""Keeps the heap compact, and quick to reuse, for tensors on a CPU."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def limit_kernel_caches() -> None:
    """Call before any forward pass: oneDNN and torch read these variables once.

    Each new number of rows compiles a kernel. By default 1,024 are kept, at 0.5 MB each.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "32")


def reuse_freed_memory() -> None:
    """By default each layer's activations go back to the kernel, and are faulted in again."""
    if _glibc:
        _glibc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
        _glibc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # The most that it allows.


def return_freed_memory() -> None:
    """Also from the middle of the heap, where replaced weights lay."""
    if _glibc:
        _glibc.malloc_trim(0)
