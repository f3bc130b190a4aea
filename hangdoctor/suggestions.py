"""The nearest valid spelling of a word, for error messages."""

from __future__ import annotations

from collections.abc import Iterable


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return `did you mean ...?`, or all the choices if none is near."""
    # Settings are read before the job starts, and only an error needs this.
    import difflib

    nearest = difflib.get_close_matches(word[:100], list(choices), 1, 0.5)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
