"""`lmdb`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, Entry

LIBRARY = Library(
    packages="lmdb",
    without_callbacks="lmdb",
    entries=(
        Entry(
            "lmdb",
            advice=(
                Advice(
                    ("file-lock",),
                    "commit the open write transaction before another is needed, since LMDB has one writer at a time:",
                    "txn.commit()",
                ),
            ),
        ),
    ),
)
