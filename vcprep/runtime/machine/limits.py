"""The cores and memory that this process may really use: the least of host, container and Slurm job."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil


def usable_cores(root: Path = Path("/"), environment: Mapping[str, str] = os.environ) -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in cgroup_folders(root, "cpu"):
        quota = read_numbers(folder / "cpu.max") or read_numbers(
            folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"
        )
        if len(quota) == 2 and min(quota) > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    if slurm := _slurm_cores(environment):
        limits.append(slurm)
    return min(limits)


def memory_bytes(root: Path = Path("/"), environment: Mapping[str, str] = os.environ) -> tuple[int, int]:
    """(total, free)."""
    host = psutil.virtual_memory()
    total, free = host.total, host.available
    for folder in cgroup_folders(root, "memory"):
        limits = read_numbers(folder / "memory.max", folder / "memory.high", folder / "memory.limit_in_bytes")
        if limits and min(limits) < host.total:
            used = sum(read_numbers(folder / "memory.current", folder / "memory.usage_in_bytes"))
            total, free = min(total, *limits), min(free, min(limits) - max(0, used - _file_cache_bytes(folder)))
    per_core_mib = _whole(environment, "SLURM_MEM_PER_CPU") * _slurm_cores(environment)
    if slurm := (_whole(environment, "SLURM_MEM_PER_NODE") or per_core_mib) * 2**20:
        total, free = min(total, slurm), min(free, slurm - psutil.Process().memory_info().rss)
    return total, max(0, free)


def _slurm_cores(environment: Mapping[str, str]) -> int:
    return _whole(environment, "SLURM_CPUS_PER_TASK") or _whole(environment, "SLURM_CPUS_ON_NODE")


def _whole(environment: Mapping[str, str], name: str) -> int:
    value = environment.get(name, "")
    return int(value) if value.isdecimal() else 0


def cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """This process's groups and their ancestors, in both versions: a limit on any of them binds."""
    for line in read_if_there(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            inner = Path(group.lstrip("/"))
            yield from (mount / folder for folder in (inner, *inner.parents))


def _file_cache_bytes(folder: Path) -> int:
    """Cached files count as used, but the kernel gives them up before it kills anything."""
    stat = dict(re.findall(r"(\w+) (\d+)", read_if_there(folder / "memory.stat")))
    return sum(int(stat.get(f"total_{key}", stat.get(key, 0))) for key in ("inactive_file", "active_file"))


def read_numbers(*paths: Path) -> list[int]:
    return [int(word) for path in paths for word in re.findall(r"-?\d+", read_if_there(path))]


def read_if_there(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""
