"""Puts weights in the layout in which oneDNN multiplies them fastest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

_TYPICAL_ROWS, _FEW_ROWS = 256, 16
_SLAB_BLOCKS = 64  # Bounds the threads that packing starts, however wide a layer is.


@contextmanager
def packer() -> Iterator[Callable[[Tensor], list[Tensor]]]:
    """Gives a function from a weight [outputs, inputs] to its packed slabs of outputs.

    With AVX2, oneDNN's usual blocks of 64 outputs leave too few registers for the rows, and its
    blocks of 16 are 15% faster. It chooses those only for few rows, and for fewer than two blocks
    of 64 to a thread. A weight keeps its layout, so that has to hold only while it is packed.
    """
    if torch.backends.cpu.get_cpu_capability() != "AVX2":
        yield lambda weight: _pack(weight, rows=_TYPICAL_ROWS, slab=len(weight))
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(_SLAB_BLOCKS // 2 + 1)
    try:
        yield partial(_pack, rows=_FEW_ROWS, slab=64 * _SLAB_BLOCKS)
    finally:
        torch.set_num_threads(threads)


def unpack(slabs: list[Tensor]) -> Tensor:
    return torch.cat([slab.to_dense() for slab in slabs])


def _pack(weight: Tensor, rows: int, slab: int) -> list[Tensor]:
    reorder = torch.ops.mkldnn._reorder_linear_weight
    return [reorder(part.contiguous(), rows) for part in torch.split(weight, slab)]
