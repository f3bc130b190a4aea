"""`hangdoctor.expect`: a stretch of the job that is known to be long."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hangdoctor.settings import parse_duration


@contextmanager
def phase(name: str, duration: float | str) -> Iterator[None]:
    """Tell the watchdog, if there is one, while the block runs."""
    # Checked even when nothing watches, so that being watched never adds an exception.
    try:
        seconds = duration if isinstance(duration, int | float) and duration >= 0 else parse_duration(duration)
    except ValueError as error:
        raise ValueError(f"hangdoctor.expect: {duration!r} {error}") from None
    probe = sys.modules.get("_hangdoctor_probe")
    token = probe.begin_phase(name, seconds or math.inf) if probe else None
    try:
        yield
    finally:
        if probe:
            probe.end_phase(token)
