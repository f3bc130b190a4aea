"""Hugging Face's `tokenizers`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, Entry

LIBRARY = Library(
    packages="tokenizers",
    without_callbacks="tokenizers",
    entries=(
        Entry(
            "tokenizers",
            advice=(
                # Where the variable is unset, a forked child does this by itself.
                Advice(
                    ("fork-thread-pool",),
                    "switch off tokenizers' own threads, wherever the script or its environment has switched them on:",
                    "TOKENIZERS_PARALLELISM=false",
                ),
            ),
        ),
    ),
)
