"""The seam between the collector and the operating system: procfs on Linux, psutil elsewhere."""

import sys

if sys.platform == "linux":
    from hangdoctor.collect.system.descriptors import Descriptors
    from hangdoctor.collect.system.procfs import cpu_seconds, read_process
else:
    from hangdoctor.collect.system.fallback import Descriptors, cpu_seconds, read_process

__all__ = ["Descriptors", "cpu_seconds", "read_process"]
