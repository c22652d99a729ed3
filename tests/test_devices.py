"""The compute precision, and copies to a device."""

import numpy as np
import pytest
import torch

from deepjury.devices import CPU, copy_to_device, resolve_compute_dtype


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [
        (["avx512_bf16", "sse4a"], torch.bfloat16),
        (["avx512_bf16", "amx_bf16"], torch.bfloat16),
        (["avx512_bf16"], torch.float32),
        (["sse4a"], torch.float32),
    ],
)
def test_automatic_precision_is_bfloat16_only_with_amx_or_on_amd(monkeypatch, capabilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(capabilities, True))
    assert resolve_compute_dtype("auto", CPU) == expected


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_a_device_copy_accepts_any_layout_and_shares_no_memory(device):
    values = np.arange(12.0).reshape(3, 4)
    for view in (values, values[::-1], np.broadcast_to(values[0], (2, 4))):
        copy = copy_to_device(view, torch.device(device))
        assert copy.device.type == device and copy.tolist() == view.tolist()
        assert copy.zero_().sum() == 0 < values.sum()
