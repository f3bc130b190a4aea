"""Where a value ends, with quotes or without, in Python, JSON, YAML, a command, a URL or a connection string."""

from __future__ import annotations

from hangdoctor.redact.patterns import lazy
from hangdoctor.redact.values import Span, Test

# How much of a value is judged. Only one that is masked is read to its end.
JUDGED = 120
OPENING = lazy(r"(?:SecretStr\()?[bfr]{0,2}(\"\"\"|'''|\\{0,3}[\"'])")
# It ends where the next field of a query or a connection string begins.
_BARE = lazy(r"(?:[^\s\"'&,;\\]+|[&,;](?![\w .-]{1,40}=)|\\(?![rn]))*")


def literal(text: str, start: int, test: Test) -> Span | None:
    """Return the value that starts here, less its quotes, if it passes a test."""
    opening = OPENING.match(text, start)
    start, quote = (opening.end(), opening[1]) if opening else (start, "")
    value = text[start : _end(text, start, quote, min(start + JUDGED, len(text)))]
    return (start, _end(text, start, quote, len(text))) if value and test(value) else None


def _end(text: str, start: int, quote: str, limit: int) -> int:
    if not quote:
        bare = _BARE.match(text, start, limit)
        return start + len(bare[0].rstrip(",;:.)]}`\\") if bare else "")
    end = text.find(quote, start, limit)
    while end > start and text[end - 1] == "\\" and len(quote) == 1:
        end = text.find(quote, end + 1, limit)
    return end if end >= 0 else limit
