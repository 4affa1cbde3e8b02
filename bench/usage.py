"""The time, processor time and memory that a walferry process uses."""

import os
import select
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.figures import Figure, at_most
from tests.support.system import Process

_SAMPLE_SECONDS = 0.025


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def cpu_seconds(process: Process) -> float:
    """User and system time of all its threads so far."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def watch_to_end(process: Process, started: float, timeout: float) -> Usage:
    """Waits for the process without reaping it, so that its last processor time can be read.

    The peak is the kernel's high-water mark, sampled: wait4's would include this interpreter's.
    """
    peak = 0
    with open(os.pidfd_open(process.pid), "rb") as ended:
        while True:
            # A process that is just ending has no memory to report.
            with suppress(IndexError):
                peak = max(peak, process.peak_memory())
            if select.select([ended], [], [], _SAMPLE_SECONDS)[0]:
                break
            if time.monotonic() - started > timeout:
                raise TimeoutError(f"{process.name} ran for {timeout:g} s:\n{process.log[-4000:]}")
    return Usage(time.monotonic() - started, cpu_seconds(process), peak)


def memory_figure(peak_bytes: int, limit_mib: int = 256) -> Figure:
    return Figure("Peak memory", peak_bytes / 2**20, "MiB", at_most(limit_mib))


def cpu_figure(usage: Usage, rows: int) -> Figure:
    return Figure("CPU per million rows", usage.cpu_seconds / rows * 1e6, "s", at_most(1))
