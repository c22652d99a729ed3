"""The refusal of a fit that exceeds a memory limit."""

import sys

import psutil
import pytest
from helpers import make_small_classifier

from deepjury.io import limits


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_fit_above_the_address_space_limit_is_rejected(blobs):
    process, margin = psutil.Process(), 2**29
    previous_limits = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + margin, previous_limits[1]))
    try:
        assert 0.9 * margin < limits.get_free_memory() < 1.1 * margin
        with pytest.raises(ValueError, match="GB are free; lower n_members"):
            make_small_classifier(n_members=100, hidden_layer_sizes=(1000, 1000)).fit(*blobs)
    finally:
        process.rlimit(psutil.RLIMIT_AS, previous_limits)


@pytest.mark.parametrize("limited_directory", [".", "jobs", "jobs/fit"])
@pytest.mark.parametrize(
    ("membership", "mount", "limit_name", "usage_name", "cache_key", "no_limit"),
    [
        ("0::/jobs/fit", ".", "memory.max", "memory.current", "inactive_file", "max"),
        (
            "4:memory:/jobs/fit\n1:cpu:/",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file",
            2**63,
        ),
    ],
    ids=["v2", "v1"],
)
def test_the_tightest_cgroup_ancestor_bounds_the_free_memory(
    tmp_path, monkeypatch, limited_directory, membership, mount, limit_name, usage_name, cache_key, no_limit
):
    (tmp_path / "membership").write_text(membership)
    for name in (".", "jobs", "jobs/fit"):
        (directory := tmp_path / mount / name).mkdir(parents=True, exist_ok=True)
        (directory / limit_name).write_text(f"{9000 if name == limited_directory else no_limit}\n")
        (directory / usage_name).write_text("5000\n")
        (directory / "memory.stat").write_text(f"anon 3000\n{cache_key} 2000\n")
    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    assert limits.get_free_memory() == 9000 - 3000
