"""The seam between the collector and the operating system: procfs on Linux, psutil elsewhere."""

import sys

if sys.platform == "linux":
    from hangdoctor.collect.system.descriptors import Descriptors, file_offsets
    from hangdoctor.collect.system.outsiders import holders_outside, shared_outside
    from hangdoctor.collect.system.procfs import cpu_seconds, has_woken, read_process
else:
    from hangdoctor.collect.system.fallback import (
        Descriptors,
        cpu_seconds,
        file_offsets,
        has_woken,
        holders_outside,
        read_process,
        shared_outside,
    )

__all__ = [
    "Descriptors",
    "cpu_seconds",
    "file_offsets",
    "has_woken",
    "holders_outside",
    "read_process",
    "shared_outside",
]
