"""The cores and memory that this process may really use: the least of host, container and Slurm job."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil


def usable_cores(root: Path = Path("/"), environment: Mapping[str, str] = os.environ) -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroup_folders(root, "cpu"):
        quota = _read_numbers(folder / "cpu.max") or _read_numbers(
            folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"
        )
        if len(quota) == 2 and min(quota) > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    if slurm := _slurm_cores(environment):
        limits.append(slurm)
    return min(limits)


def memory_bytes(root: Path = Path("/"), environment: Mapping[str, str] = os.environ) -> tuple[int, int]:
    """Return the total and the free RAM."""
    host = psutil.virtual_memory()
    total, free = host.total, host.available
    for folder, limit in memory_caps(root).items():
        used = sum(_read_numbers(folder / "memory.current", folder / "memory.usage_in_bytes"))
        # Cached files count as used, but the kernel gives them up before it kills anything.
        cached = sum(read_counters(folder / "memory.stat", "inactive_file", "active_file").values())
        total, free = min(total, limit), min(free, limit - max(0, used - cached))
    per_core_mib = _integer(environment, "SLURM_MEM_PER_CPU") * _slurm_cores(environment)
    if slurm := (_integer(environment, "SLURM_MEM_PER_NODE") or per_core_mib) * 2**20:
        total, free = min(total, slurm), min(free, slurm - psutil.Process().memory_info().rss)
    return total, max(0, free)


def memory_caps(root: Path) -> dict[Path, int]:
    """Return the limit in bytes of each cgroup that allows less than the host's RAM."""
    caps = {}
    for folder in _cgroup_folders(root, "memory"):
        limits = _read_numbers(folder / "memory.max", folder / "memory.high", folder / "memory.limit_in_bytes")
        if limits and min(limits) < psutil.virtual_memory().total:
            caps[folder] = min(limits)
    return caps


def _slurm_cores(environment: Mapping[str, str]) -> int:
    return _integer(environment, "SLURM_CPUS_PER_TASK") or _integer(environment, "SLURM_CPUS_ON_NODE")


def _integer(environment: Mapping[str, str], name: str) -> int:
    value = environment.get(name, "")
    return int(value) if value.isdecimal() else 0


def _cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's cgroups (v1 and v2) and their ancestors: a limit on any of them applies."""
    for line in read_if_there(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            inner = Path(group.lstrip("/"))
            yield from (mount / folder for folder in (inner, *inner.parents))


def read_counters(path: Path, *names: str) -> dict[str, int]:
    """Read a file of `name value` lines. A cgroup v1 counter that includes its children, `total_NAME`, is preferred."""
    stat = dict(re.findall(r"(\w+) (\d+)", read_if_there(path)))
    return {name: int(stat.get(f"total_{name}", stat.get(name, 0))) for name in names}


def _read_numbers(*paths: Path) -> list[int]:
    return [int(word) for path in paths for word in re.findall(r"-?\d+", read_if_there(path))]


def read_if_there(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""
