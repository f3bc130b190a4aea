"""`tenacity`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, Entry

LIBRARY = Library(
    packages="tenacity",
    entries=(
        Entry(
            "tenacity",
            advice=(
                Advice(
                    ("busy-loop",),
                    "remove the cause of the error, and give the retry a stop, so that an error which lasts is raised:",
                    "@retry(..., stop=stop_after_attempt(5), reraise=True)",
                ),
            ),
        ),
    ),
)
