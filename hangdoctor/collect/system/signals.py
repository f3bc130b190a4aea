"""The names of signals, as snapshots hold them."""

from __future__ import annotations

import signal


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def signal_names(mask: int) -> tuple[str, ...]:
    """Return the signals of a mask whose lowest bit is signal 1."""
    return tuple(signal_name(number) for number in range(1, mask.bit_length() + 1) if mask >> number - 1 & 1)
