"""Faster float32 kernels for the same layers on an x86 CPU."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from harness_models.engine.passes.internals import onednn_layout, onednn_linear
from harness_models.hf import heap

_LINEAR = (torch.nn.Linear, Conv1D)
_TYPICAL_ROWS, _FEW_ROWS = 256, 16
_SLAB_BLOCKS = 64  # Bounds the threads that packing starts, however wide a layer is.


def use_fast_kernels(model: Any, *, pack: bool) -> ExitStack:
    """Run linear layers on oneDNN, which beats the default BLAS, above all on few rows.

    With `pack`, weights move into oneDNN's own layout, and code that reads one directly sees NaN.
    Closing the returned stack puts the model back as it was.
    """
    undo = ExitStack()
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (is_x86 and torch.backends.mkldnn.is_available() and model.dtype == torch.float32):
        return undo
    # A module that has a `forward` of its own is already hooked, as by accelerate.
    modules = [module for module in model.modules() if "forward" not in vars(module)]
    linears = [m for m in modules if type(m) in _LINEAR and _is_plain_float32(m.weight)]
    packed = _pack_weights(model, linears, undo) if pack else {}
    for module in linears:
        slabs = packed.get(module) or [_as_rows(module, module.weight.detach())]
        widths = [len(slab) for slab in slabs]
        biases = [None] * len(slabs) if module.bias is None else module.bias.split(widths)
        _override(module, partial(_linear, list(zip(slabs, biases, strict=True))), undo)
    for module in modules:
        if type(module) is NewGELUActivation:
            _override(module, partial(torch.nn.functional.gelu, approximate="tanh"), undo)
    return undo


def _override(module: Any, forward: Callable[[Tensor], Tensor], undo: ExitStack) -> None:
    module.forward = forward
    undo.callback(delattr, module, "forward")


def _linear(slabs: list[tuple[Tensor, Tensor | None]], rows: Tensor) -> Tensor:
    if not rows.numel():
        return rows.new_empty(*rows.shape[:-1], sum(len(weight) for weight, _ in slabs))
    parts: list[Tensor] = [onednn_linear(rows, weight, bias) for weight, bias in slabs]
    return torch.cat(parts, -1) if len(parts) > 1 else parts[0]


def _pack_weights(model: Any, linears: list[Any], undo: ExitStack) -> dict[Any, list[Tensor]]:
    # Packing a head that is tied to the embeddings would hold the largest weight twice.
    embeddings = {m.weight.data_ptr() for m in model.modules() if isinstance(m, torch.nn.Embedding)}
    packed = {}
    with packer() as pack:
        for module in linears:
            if module.weight.data_ptr() not in embeddings:
                packed[module] = pack(_as_rows(module, module.weight.detach()))
                _release_weight(module)
                undo.callback(_restore_weight, module, packed[module])
    leave_checkpoint_file(model)
    return packed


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


def _pack(weight: Tensor, rows: int, slab: int) -> list[Tensor]:
    return [onednn_layout(part, rows) for part in torch.split(weight, slab)]


def _is_plain_float32(weight: Tensor) -> bool:
    return type(weight) is torch.nn.Parameter and weight.is_cpu and weight.dtype == torch.float32


def _as_rows(module: Any, weight: Tensor) -> Tensor:
    """Conv1D is a linear layer that stores its weight transposed."""
    return weight.T if isinstance(module, Conv1D) else weight


def _release_weight(module: Any) -> None:
    module.weight = torch.nn.Parameter(torch.tensor(torch.nan).expand(module.weight.shape), False)
    heap.return_freed_memory()


def leave_checkpoint_file(model: Any) -> None:
    """Copy the weights that are still mapped from the file.

    They would change if it were overwritten, and a single one keeps all of its pages in memory.
    """
    for weight in (*model.parameters(), *model.buffers()):
        if weight.is_cpu and not weight.untyped_storage().resizable():
            weight.data = weight.data.clone()


def _restore_weight(module: Any, slabs: list[Tensor]) -> None:
    weight = torch.cat([slab.to_dense() for slab in slabs])
    module.weight = torch.nn.Parameter(_as_rows(module, weight).contiguous(), False)
