"""How many cores this rank may use."""

import contextlib
import math
import os
from pathlib import Path

from flowrun.ranks import neighbours


def _quota_in(group: Path) -> float:
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
        with contextlib.suppress(OSError, ValueError):  # "max" is no number, and no quota
            allowed, period = (int(word) for file in files for word in (group / file).read_text().split())
            return allowed / period if allowed > 0 else math.inf
    return math.inf


def quota(membership: Path = Path("/proc/self/cgroup"), mounts: Path = Path("/sys/fs/cgroup")) -> float:
    """In cores: the tightest of this process's control groups and their parents."""
    least = math.inf
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(name.lstrip("/"))
                least = min(least, *(_quota_in(mounts / controllers / each) for each in (group, *group.parents)))
    return least


def share_of_cores() -> int:
    on_host, on_same_cores = neighbours()
    return max(1, math.ceil(min(len(os.sched_getaffinity(0)) // on_same_cores, quota() / on_host)))
