"""`grpcio`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, Entry

LIBRARY = Library(
    packages="grpc",
    entries=(
        Entry(
            "grpc",
            advice=(
                # The first channel starts threads that all later ones share, even if it makes no call.
                Advice(
                    ("fork-thread-pool",),
                    "create the channel in each worker, and no channel or server in the parent before the fork.",
                ),
            ),
        ),
    ),
)
