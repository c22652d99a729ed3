"""Device selection, compute precision and device memory."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator
from functools import cache

import joblib
import numpy as np
import torch

from deepjury.io import limits

CPU = torch.device("cpu")
M_TOP_PAD, M_MMAP_THRESHOLD = -2, -3  # from malloc.h


def resolve_device(name: str) -> torch.device:
    """Resolve the `device` parameter. `"auto"` selects a GPU if there is one."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device_type, _, index = str(name).partition(":")
    if device_type not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {name!r}")
    if device_type == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device is {name!r}, but PyTorch detects {torch.cuda.device_count()} GPUs")
    return torch.device(name)


def resolve_prediction_device(name: str) -> torch.device:
    """Like `resolve_device`, but a model that was fitted on a GPU also predicts on a machine without one."""
    device = resolve_device(name if torch.cuda.is_available() else "cpu")
    # Without an index, each worker thread would select GPU 0 instead of the caller's current one.
    return torch.device("cuda", torch.cuda.current_device()) if device == torch.device("cuda") else device


def is_amd_cpu() -> bool:
    return bool(torch.cpu.get_capabilities().get("sse4a"))  # only AMD processors have SSE4a


def resolve_compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Resolve `recipe.precision`. `"auto"` is bfloat16 only where it is faster than float32."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        is_fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Without AMX, an Intel processor multiplies at half its float32 speed.
        capabilities = torch.cpu.get_capabilities()
        is_fast = capabilities.get("amx_bf16") or (capabilities.get("avx512_bf16") and is_amd_cpu())
    return torch.bfloat16 if is_fast else torch.float32


def use_compute_dtype(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    """Return a context in which matrix products on `device` run in `dtype`, whatever the caller has set."""
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


@cache
def retain_heap_pages() -> None:
    """Make glibc keep freed activations on the heap, so that their pages are not mapped anew in each step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)  # its maximum
        mallopt(M_TOP_PAD, 2**27)


def move_to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Move a CPU tensor. A GPU receives it from pinned memory, so the host does not wait for its queue."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def copy_to_device(values: np.ndarray, device: torch.device) -> torch.Tensor:
    """Return a tensor that shares no memory with `values`."""
    if device.type != "cuda":
        return torch.tensor(np.ascontiguousarray(values))
    return move_to_device(torch.from_numpy(np.require(values, requirements=["C", "W"])), device)


def get_free_memory(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else limits.get_free_memory()


@cache
def get_core_count() -> int:
    """Return the cores that the affinity mask and the CPU quota allow. PyTorch's default ignores the quota."""
    return joblib.cpu_count()


@contextlib.contextmanager
def limit_thread_count() -> Iterator[None]:
    """Keep PyTorch's thread count within `get_core_count`, and restore it on exit."""
    if (caller_count := torch.get_num_threads()) <= get_core_count():
        yield
        return
    torch.set_num_threads(get_core_count())
    try:
        yield
    finally:
        torch.set_num_threads(caller_count)


@contextlib.contextmanager
def reset_torch_modes() -> Iterator[None]:
    """Enable autograd, float32 and the thread limit, whatever the caller has set. It is also a decorator."""
    caller_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad(), limit_thread_count():
            yield
    finally:
        torch.set_default_dtype(caller_dtype)


@contextlib.contextmanager
def seed_global_rng(seed: int | None, device: torch.device) -> Iterator[None]:
    """Seed PyTorch's global generator, which a custom encoder may use, and restore its state on exit."""
    if seed is None:
        yield
        return
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
