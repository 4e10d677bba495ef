"""Moves tensors and modules between the CPU and a GPU with memyard's copies."""

from typing import Any, TypeVar

import torch
from torch import Tensor

import memyard

# Below this size PyTorch's single call is done before ours has exchanged the two tensors.
SMALLEST_FAST_MOVE = 1 << 20

_TORCH_DEVICES = str, torch.device

Movable = TypeVar("Movable")


def to(tensor_or_module: Movable, device: object) -> Movable:
    """Does what `.to(device)` does, but moves data between the CPU and a GPU several times faster."""
    if not isinstance(device, _TORCH_DEVICES):
        device = torch.device(str(device) if isinstance(device, memyard.Device) else device)
    moved: Movable
    if isinstance(tensor_or_module, Tensor):
        moved = _move_tensor(tensor_or_module, device)
    elif isinstance(tensor_or_module, torch.nn.Module):
        moved = _move_module(tensor_or_module, torch.device(device))
    else:
        raise TypeError(f"expected a tensor or a module, not {type(tensor_or_module).__name__}")
    return moved


def _move_module(module: Any, target: Any) -> Any:
    """By the method behind Module.to(), which keeps each parameter's identity and moves its gradient."""
    return module._apply(lambda tensor: _move_tensor(tensor, target))


def _move_tensor(tensor: Any, target: Any) -> Any:
    if tensor.numel() * tensor.itemsize < SMALLEST_FAST_MOVE or not _gains_from_staging(tensor, target):
        return tensor.to(target)
    return _Move.apply(tensor, target) if tensor.requires_grad else _copy_to(tensor, target)


def _gains_from_staging(tensor: Any, target: Any) -> bool:
    return bool(
        type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and {tensor.device.type, torch.device(target).type} == {"cpu", "cuda"}
        and not (tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg())
        and not (tensor.is_pinned() or torch.cuda.is_current_stream_capturing())
    )


def _copy_to(tensor: Any, target: Any) -> Any:
    # Both give a tensor with gaps or repeats the same dense layout.
    moved = torch.empty_like(tensor, device=target)
    source = tensor if tensor.stride() == moved.stride() else tensor.detach().clone()
    with torch.cuda.device(moved.device if moved.is_cuda else tensor.device):
        memyard.copy(_bytes_of(moved), _bytes_of(source))
    return moved


def _bytes_of(dense: Any) -> Any:
    """As bytes a tensor can have any dtype and rank, even one that DLPack lacks."""
    return dense.detach().as_strided((dense.numel(),), (1,)).view(torch.uint8)


class _Move(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, tensor: Any, target: Any) -> Any:
        context.origin = tensor.device
        return _copy_to(tensor, target)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None]:
        return _move_tensor(gradient, context.origin), None
