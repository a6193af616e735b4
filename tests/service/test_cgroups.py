import os

import pytest

from service import cgroups
from service.cpus import usable_cpus
from service.memory import usable_memory

V2 = {
    "memberships": "0::/system.slice/boostyard.service\n",
    "system.slice/cpu.max": "300000 100000\n",
    "system.slice/memory.max": "9000000\n",
    "system.slice/boostyard.service/cpu.max": "max 100000\n",
    "system.slice/boostyard.service/memory.max": "5000000\n",
    "system.slice/other.service/memory.max": "1000\n",
}
V1 = {
    "memberships": "4:memory:/jobs/7\n2:cpu,cpuacct:/jobs/8\n1:name=systemd:/other\n",
    "cpu/jobs/cpu.cfs_quota_us": "-1\n",
    "cpu/jobs/cpu.cfs_period_us": "100000\n",
    "cpu/jobs/8/cpu.cfs_quota_us": "250000\n",
    "cpu/jobs/8/cpu.cfs_period_us": "100000\n",
    "memory/jobs/memory.limit_in_bytes": "5000000\n",
    "memory/other/memory.limit_in_bytes": "1000\n",
}


@pytest.mark.parametrize("files", [V2, V1], ids=["v2", "v1"])
def test_outside_a_container_the_tightest_of_its_own_groups_limits_a_process(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _pid: range(64), raising=False)
    assert (usable_cpus(tmp_path), usable_memory(tmp_path)) == (3, 5_000_000)
