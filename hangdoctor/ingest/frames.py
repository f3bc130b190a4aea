"""Makes frames from what text shows of them."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec.structs import replace

from hangdoctor.ingest.records import Evidence
from hangdoctor.libraries.short_paths import is_library_path, libraries_shown_by, top_name
from hangdoctor.model.frames import Frame
from hangdoctor.redact import mask_message, printable
from hangdoctor.source.ast_facts import calls_in_line

_COMMENT = re.compile(r"\s+#[^\"']*$")
# In characters.
_MAX_PATH, _MAX_NAME, _MAX_SOURCE = 1000, 200, 200


@lru_cache(maxsize=16384)
def python_frame(function: str, file: str, line: int, source: str = "") -> Frame:
    """Return a Python frame, with its secrets masked."""
    path = printable(re.sub(r"\\+", "/", file.strip()[:_MAX_PATH]))
    source = mask_message(source, _MAX_SOURCE, is_source=True)
    calls = tuple(calls_in_line(_COMMENT.sub("", source), line)) if source else ()
    return Frame(printable(function[:_MAX_NAME]), path, line, not is_library_path(path), source=source, calls=calls)


def native_frame(function: str, library: str) -> Frame:
    """Return a frame of compiled code."""
    return Frame(printable(function[:_MAX_NAME]), printable(library[:_MAX_PATH].replace("\\", "/")), native=True)


def mark_libraries(evidence: Evidence) -> None:
    """Correct the dumps' frames whose short path passed for the user's, where the whole text shows a library."""
    dumped = [thread.frames for dump in evidence.dumps for thread in dump.threads]
    libraries = libraries_shown_by([*dumped, *(trace.frames for trace in evidence.traces)])
    if not libraries:
        return

    def corrected(frame: Frame) -> Frame:
        return replace(frame, user=False) if top_name(frame.file) in libraries else frame

    for dump in evidence.dumps:
        dump.threads = [replace(thread, frames=tuple(map(corrected, thread.frames))) for thread in dump.threads]
