"""One file per cause. `diagnose` asks them all and assembles the Report."""

from hangdoctor.rules.diagnosis import diagnose

__all__ = ["diagnose"]
