"""Faster float32 kernels for the same layers on an x86 CPU."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from harness_models.hf import heap

_TYPICAL_ROWS = 256


def use_fast_kernels(model: Any, *, pack: bool) -> ExitStack:
    """Run linear layers on oneDNN, which beats the default BLAS, above all on few rows.

    With `pack`, weights move into oneDNN's own layout, and code that reads one directly sees NaN.
    Closing the returned stack puts the model back as it was.
    """
    undo = ExitStack()
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (is_x86 and torch.backends.mkldnn.is_available() and model.dtype == torch.float32):
        return undo
    if pack:
        _leave_checkpoint_file(model)
    embeddings = {m.weight.data_ptr() for m in model.modules() if isinstance(m, torch.nn.Embedding)}
    for module in model.modules():
        if "forward" in vars(module):  # Already hooked, as by accelerate.
            continue
        if type(module) is NewGELUActivation:
            module.forward = partial(torch.nn.functional.gelu, approximate="tanh")  # type: ignore[method-assign]
        elif type(module) in (torch.nn.Linear, Conv1D) and _is_plain_float32(module.weight):
            weight = _as_rows(module, module.weight.detach())
            # Packing a head that is tied to the embeddings would hold the largest weight twice.
            if pack and weight.data_ptr() not in embeddings:
                weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
                _release_weight(module)
                undo.callback(_restore_weight, module, weight)
            module.forward = partial(_linear, weight, module.bias)
        else:
            continue
        undo.callback(delattr, module, "forward")
    return undo


def _linear(weight: Tensor, bias: Tensor | None, rows: Tensor) -> Tensor:
    if not rows.numel():
        return rows.new_empty(*rows.shape[:-1], weight.shape[0])
    result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return result


def _is_plain_float32(weight: Tensor) -> bool:
    return type(weight) is torch.nn.Parameter and weight.is_cpu and weight.dtype == torch.float32


def _as_rows(module: Any, weight: Tensor) -> Tensor:
    """Conv1D is a linear layer that stores its weight transposed."""
    return weight.T if isinstance(module, Conv1D) else weight


def _release_weight(module: Any) -> None:
    module.weight = torch.nn.Parameter(torch.tensor(torch.nan).expand(module.weight.shape), False)
    heap.return_freed_memory()


def _leave_checkpoint_file(model: Any) -> None:
    """One weight still mapped from the file would keep all of its pages in memory."""
    for weight in model.parameters():
        if not weight.untyped_storage().resizable():
            weight.data = weight.data.clone()


def _restore_weight(module: Any, packed: Tensor) -> None:
    module.weight = torch.nn.Parameter(_as_rows(module, packed.to_dense()).contiguous(), False)
