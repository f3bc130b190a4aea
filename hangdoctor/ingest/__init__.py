"""Tracebacks, stack dumps and logs to Snapshot."""

from hangdoctor.ingest.encoding import refuse_if_too_large
from hangdoctor.ingest.reader import read_text, read_texts

__all__ = ["read_text", "read_texts", "refuse_if_too_large"]
