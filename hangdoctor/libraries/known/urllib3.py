"""`urllib3`, which also holds the connections of `requests`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, DeclaredWait, Entry

LIBRARY = Library(
    packages="urllib3",
    without_callbacks="urllib3",
    entries=(
        Entry(
            "urllib3",
            waits=(DeclaredWait("urllib3.connectionpool:_get_conn", "slot", "a free connection"),),
            advice=(
                # requests does not come through request(), and its own close() does release.
                Advice(
                    ("pool-exhausted",),
                    "release each streamed response on every path, since close() and `with` alone keep its connection:",
                    "response.close(); response.release_conn()",
                    call="urllib3.*request*:request",
                ),
            ),
        ),
    ),
)
