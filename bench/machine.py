"""Describes the machine and the servers that the figures come from."""

import os
import platform
import re
import subprocess
import time
from pathlib import Path

from tests.support.clickhouse import ClickHouse
from tests.support.postgres import default_bin


def describe() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    postgres = subprocess.check_output([default_bin() / "postgres", "--version"], text=True)
    with ClickHouse() as clickhouse:
        engine = clickhouse.value("SELECT version()")
    return (f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
            f"{memory:.0f} GiB, {platform.freedesktop_os_release()['PRETTY_NAME']}; "
            f"PostgreSQL {postgres.split()[2]}, ClickHouse {engine}")


def busy_share() -> float:
    """How much of the processors others use in the next second, from 0 to 1."""
    def ticks() -> tuple[int, int]:
        counts = [int(count) for count in Path("/proc/stat").read_text().split()[1:9]]
        return sum(counts), counts[3] + counts[4]

    total, idle = ticks()
    time.sleep(1)
    later_total, later_idle = ticks()
    return 1 - (later_idle - idle) / (later_total - total)
