"""`numba`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, Entry

LIBRARY = Library(
    packages="numba",
    entries=(
        Entry(
            "numba",
            advice=(
                Advice(
                    ("fork-thread-pool",),
                    "run the job with a threading layer of numba's that survives a fork:",
                    "NUMBA_THREADING_LAYER=forksafe",
                ),
            ),
            # On GNU OpenMP it raises SIGTERM in the child.
            ends_forked_children=True,
        ),
    ),
)
