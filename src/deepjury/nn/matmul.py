"""Batched matrix products of stacked members, dispatched to the fastest kernel for their shape.

PyTorch sends bfloat16 products to oneDNN, but float32 products to MKL, which is slow in two cases on AMD
processors. It does not use AVX-512, so large products use oneDNN tensors, one member at a time. And it
is several times slower for a result with few columns, such as class scores, than for the transposed result.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from deepjury.devices import is_amd_cpu

MIN_ONEDNN_ROWS, MIN_ONEDNN_MULTIPLIES = 128, 2**22  # smaller products do not amortise the layout conversion
MAX_THIN_COLUMNS, MIN_THIN_VALUES = 15, 2**15
IS_AMD = is_amd_cpu()
USE_ONEDNN = bool(IS_AMD and torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx512_f"))


def apply_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Multiply (member, row, input) by (member, input, unit), and add an optional (member, unit) bias."""
    is_eager_float32 = not torch.is_autocast_enabled("cpu") and not torch.compiler.is_exporting()
    if is_tied_weight(weight) or (is_eager_float32 and (is_thin(x, weight) or should_use_onednn(x, weight))):
        return _LinearFunction.apply(x, weight, bias)
    return _multiply_batched(x, weight, bias)


def is_tied_weight(weight: Tensor) -> bool:
    """Whether `weight` is the transposed view that a tied decoder uses."""
    return weight.requires_grad and not weight.is_contiguous()


def is_thin(left: Tensor, right: Tensor) -> bool:
    has_few_columns = right.shape[2] <= MAX_THIN_COLUMNS < left.shape[1]
    return IS_AMD and has_few_columns and left.numel() >= MIN_THIN_VALUES and _uses_mkl(left)


def should_use_onednn(left: Tensor, right: Tensor) -> bool:
    row_count = left.shape[1]
    is_large = row_count >= MIN_ONEDNN_ROWS and row_count * right.shape[1] * right.shape[2] >= MIN_ONEDNN_MULTIPLIES
    return USE_ONEDNN and is_large and _uses_mkl(left)


def _uses_mkl(left: Tensor) -> bool:
    return left.is_cpu and left.dtype == torch.float32


class _LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _multiply_matrices(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), gradient = ctx.saved_tensors, output_gradient.contiguous()
        return (
            _multiply_matrices(gradient, weight.mT) if ctx.needs_input_grad[0] else None,
            _compute_weight_gradient(x, gradient, weight) if ctx.needs_input_grad[1] else None,
            gradient.sum(1) if ctx.needs_input_grad[2] else None,
        )


def _compute_weight_gradient(x: Tensor, gradient: Tensor, weight: Tensor) -> Tensor:
    """Both gradients of a tied weight get one layout: adding them across layouts costs as much as a product."""
    return _multiply_matrices(gradient.mT, x).mT if is_tied_weight(weight) else _multiply_matrices(x.mT, gradient)


def _multiply_matrices(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    if is_thin(left, right):
        return _multiply_batched(right.mT, left.mT, bias, row_axis=2).mT.contiguous()
    if not should_use_onednn(left, right):
        return _multiply_batched(left, right, bias)
    products = [
        functional.linear(a.to_mkldnn(), b.T, None if bias is None else bias[member]).to_dense()
        for member, (a, b) in enumerate(zip(left, right, strict=True))
    ]
    return torch.stack(products) if len(products) > 1 else products[0][None]


def _multiply_batched(left: Tensor, right: Tensor, bias: Tensor | None, row_axis: int = 1) -> Tensor:
    return torch.bmm(left, right) if bias is None else torch.baddbmm(bias.unsqueeze(row_axis), left, right)
