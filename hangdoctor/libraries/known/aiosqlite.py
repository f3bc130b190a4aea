"""`aiosqlite`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, Entry

LIBRARY = Library(
    packages="aiosqlite",
    entries=(
        Entry(
            "aiosqlite",
            advice=(
                Advice(
                    ("exit-hang",),
                    "close each connection before the event loop ends, since its thread runs until then:",
                    "await db.close()",
                ),
            ),
        ),
    ),
)
