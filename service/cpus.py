"""How many processors this process may really use."""

import math
import os
from pathlib import Path

from service.cgroups import CGROUP_ROOT, read_limits


def usable_cpus(cgroup: Path = CGROUP_ROOT) -> int:
    """The smaller of the affinity mask and the cgroup's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = read_limits(cgroup, "", "cpu.max") + read_limits(cgroup, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([cpus, *(math.ceil(quota / period) for quota, period in quotas)])
