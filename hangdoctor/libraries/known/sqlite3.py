"""`sqlite3`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, Entry

LIBRARY = Library(
    packages="",
    entries=(
        Entry(
            "sqlite3",
            advice=(
                # A writer waits for another writer, and its commit for every reader.
                Advice(
                    ("file-lock",),
                    "commit each write at once and read each query to its end, since SQLite locks the file until then:",
                    "connection.commit()  # after a query: cursor.fetchall()",
                ),
            ),
        ),
    ),
)
