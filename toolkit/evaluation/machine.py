"""The computer that a timing was taken on."""

import platform
from pathlib import Path

from toolkit.base.threads import usable_cores


def describe_machine() -> str:
    """Such as "AMD EPYC 9B14, 2 cores, Linux, Python 3.11.2"."""
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor() or platform.machine()
    return f"{processor}, {usable_cores()} cores, {platform.system()}, Python {platform.python_version()}"
