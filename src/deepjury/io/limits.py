"""Size limits, checked before the input costs any time or memory."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

MAX_CLASSES = 1000
MAX_COLUMNS = 50_000
MAX_IMAGE_SIDE = 512
MAX_CHANNELS = 16

CGROUP_ROOT, CGROUP_MEMBERSHIP_PATH = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def get_free_memory() -> int:
    """Return the bytes that this process can still allocate, within its resource limits and cgroups too."""
    return max(0, min([psutil.virtual_memory().available, *_iterate_rlimit_margins(), *_iterate_cgroup_margins()]))


def _iterate_rlimit_margins() -> Iterator[int]:
    """Yield the free bytes under `ulimit -v` and `ulimit -d`, which only Linux enforces."""
    if sys.platform == "linux":
        process = psutil.Process()
        for resource, field in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - getattr(process.memory_info(), field)


def _iterate_cgroup_margins() -> Iterator[int]:
    """Yield the free bytes of this process's memory cgroup and of each ancestor that has a limit."""
    lines = []
    with contextlib.suppress(OSError):
        lines = CGROUP_MEMBERSHIP_PATH.read_text().splitlines()
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if not controllers:  # version 2
            root, limit_name, usage_name, prefix = CGROUP_ROOT, "memory.max", "memory.current", ""
        elif "memory" in controllers.split(","):
            root, prefix = CGROUP_ROOT / controllers, "total_"
            limit_name, usage_name = "memory.limit_in_bytes", "memory.usage_in_bytes"
        else:
            continue
        cgroup = Path(name.lstrip("/"))
        for directory in (root / path for path in (cgroup, *cgroup.parents)):
            with contextlib.suppress(OSError, ValueError):  # the cgroup is not mounted, or its limit is "max"
                margin = int((directory / limit_name).read_text()) - int((directory / usage_name).read_text())
                statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                # The usage includes the page cache, which the kernel reclaims on demand.
                yield margin + sum(int(statistics.get(prefix + key, 0)) for key in ("active_file", "inactive_file"))


def check_free_memory(byte_count: int, description: str) -> None:
    if byte_count > (free_bytes := get_free_memory()):
        raise ValueError(
            f"{description} would take {byte_count / 1e9:,.1f} GB of memory, and {free_bytes / 1e9:.1f} GB are free"
        )
