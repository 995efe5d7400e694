import os

import pytest

from fasttree.data import memory


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="Windows has no cgroups")
@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/jobs/7", {"jobs/7/memory.max": 1000, "jobs/8/memory.max": 5}),
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.max": 1000, "memory.max": 2000}),
        ("0::/", {"memory.max": 1000}),
        ("5:cpu:/a\n4:memory:/jobs/7\n0::/", {"memory/jobs/7/memory.limit_in_bytes": 1000}),
        ("4:memory:/docker/not-mounted", {"memory/memory.limit_in_bytes": 1000}),
    ],
)
def test_the_lowest_limit_above_the_process_applies(own, limits, tmp_path, monkeypatch):
    for name, content in (limits | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.memory_bytes.__wrapped__() == 1000
