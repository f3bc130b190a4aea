"""Looks for the reason that gloo gives when it aborts a rank. It is written to stderr and nowhere else."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from hangdoctor.libraries.known.torch_distributed import SIZE_MISMATCH
from hangdoctor.model.snapshot import Process

# The job shares it with hangdoctor.
_STDERR = "/proc/self/fd/2"
_TAIL_BYTES = 64 << 10


def with_abort_reason(processes: Sequence[Process]) -> list[Process]:
    """Return the processes. Those that aborted say whether it was for a size, if stderr is a file that can tell."""
    aborted = {p.pid for p in processes if p.group and p.ending and p.ending.signal == "SIGABRT"}
    is_for_size = None
    if aborted and os.path.isfile(_STDERR):
        with suppress(OSError), open(_STDERR, "rb") as log:
            log.seek(max(log.seek(0, io.SEEK_END) - _TAIL_BYTES, 0))
            is_for_size = SIZE_MISMATCH.encode() in log.read(_TAIL_BYTES)
    return [replace(p, aborted_for_size=is_for_size) if p.pid in aborted else p for p in processes]
