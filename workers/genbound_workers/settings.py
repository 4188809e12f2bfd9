"""What an operator can set. Each field is a command-line option and a GENBOUND_* variable."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def _setting(default: T, help: str, least: float | None = None) -> T:
    return field(default=default, metadata={"help": help, "least": least})


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may run on, or its container's CPU quota if that is less.

    joblib knows this too, but importing it loads numpy before its threads can be limited.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *map(math.ceil, _cpu_quotas(root))])


def _cpu_quotas(root: Path) -> Iterator[float]:
    """In cores: the quota of each Linux control group that holds this process."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, group = line.split(":", 2)
        # Version 2 names no controller. Version 1 keeps the two numbers in two files.
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            # The file is absent, or says `max` or -1, where there is no quota.
            with suppress(OSError, ValueError):
                files = (root / "sys/fs/cgroup" / controllers / folder / name for name in names)
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    yield quota / period


@dataclass(frozen=True)
class WorkerSettings:
    """The settings of `genbound worker`, which `genbound serve` has too."""

    workers: int = _setting(usable_cores(), "How many jobs or shards compute here at once.", 0)
    data_dir: Path = _setting(Path("~/.genbound"), "The folder of the store and of scratch files.")
    s3: str = _setting("", "Keep the store at s3://BUCKET/PREFIX instead. Reads AWS_* variables.")
    redis: str = _setting("", "The URL of the Redis that gateways and workers share.")
    max_memory_bytes: int = _setting(5 * 10**9, "One compute process's memory, on Linux.", 10**8)
    max_step_seconds: float = _setting(43_200.0, "The time of one shard, or unsharded job.", 0.1)
    result_seconds: float = _setting(30 * 86_400.0, "How long an evictable result stays.", 0.1)
    drain_seconds: float = _setting(5.0, "How long running work may go on after SIGTERM.", 0)
    lease_seconds: float = _setting(8.0, "How long a silent worker keeps its step.", 1)
    preload: bool = _setting(True, "Load all experiments at start, so first jobs are quick.")
    niceness: int = _setting(15, "How far computing yields the processor to the gateway.", 0)


@dataclass(frozen=True)
class Settings(WorkerSettings):
    """The settings of `genbound serve`."""

    host: str = _setting("127.0.0.1", "The address to listen on. Off loopback it needs API keys.")
    port: int = _setting(8000, "The port to listen on; 0 takes a free one.", 0)
    access_log: bool = _setting(True, "Log a line for each request.")
    max_json_bytes: int = _setting(64 * 2**20, "The size of a JSON body.", 1)
    max_upload_bytes: int = _setting(2**31, "The size of an upload.", 1)
    max_unpacked_bytes: int = _setting(2**31, "The size that an upload may unpack to.", 1)
    max_array_bytes: int = _setting(2**30, "The size of the arrays of one upload or request.", 1)
    max_read_seconds: float = _setting(300.0, "The time to read one upload or large body.", 0.1)
    max_nesting: int = _setting(16, "How deep JSON may nest.", 1)
    max_core_seconds: float = _setting(14_400.0, "The processor time of one job.", 0)
    max_unfinished_jobs: int = _setting(10_000, "One owner's queued and running jobs.", 1)
    max_requests_per_second: float = _setting(20_000.0, "One owner's rate at one gateway.", 0.01)
    max_storage_bytes: int = _setting(10**11, "All that one owner has stored.", 1)
    sweep_seconds: float = _setting(600.0, "How often expired results are removed.", 0.1)
