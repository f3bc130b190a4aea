"""`hangdoctor.watch`: a watchdog for code that hangdoctor did not launch."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from hangdoctor.integrations.sidecar.client import connect, read_settings


@contextmanager
def watched(flags: Mapping[str, object]) -> Iterator[None]:
    """Keep a sidecar for as long as the block runs."""
    settings = read_settings(flags)
    # From a file or a variable it is meant for `hangdoctor run`, and counts as "report" here.
    if flags.get("on-hang") and settings.on_hang == "restart":
        raise ValueError("watch() cannot restart its own process; use `hangdoctor run --on-hang restart`")
    probe = sys.modules.get("_hangdoctor_probe")
    client = None if probe and probe.journal.path() else connect(settings, os.getcwd())
    if not client:
        yield
        return
    try:
        client.notice_pipe.close()
        client.begin("", "kill" if settings.on_hang == "kill" else "report")
        yield
    finally:
        client.close()
