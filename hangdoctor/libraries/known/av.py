"""PyAV."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, Entry

LIBRARY = Library(
    packages="av",
    entries=(
        Entry(
            "av",
            advice=(
                # A decoder's threads belong to its container, so a new one has its own.
                Advice(
                    ("fork-thread-pool",),
                    "close the parent's container before the fork, and open one in each worker:",
                    "with av.open(path) as container:",
                ),
            ),
        ),
    ),
)
