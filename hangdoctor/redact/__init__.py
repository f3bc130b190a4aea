"""Masks what looks like a secret, because reports get pasted in public.

A secret is known by the name before it (`named`) or by its own form (`forms`).
Every search looks a bounded way ahead, or goes on from where it stopped, so the time is linear in the text.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from hangdoctor.redact.forms import secrets_by_form
from hangdoctor.redact.named import secrets_by_name
from hangdoctor.redact.values import MASK, Span

MESSAGE_LIMIT = 400
_ARGUMENT_LIMIT = 200
# How much of a text is read, as a multiple of what is kept.
_READ = 4
# Masking one secret can put the next within a name's reach.
_PASSES = 4


def mask(text: str, *, is_source: bool = False) -> str:
    """Return the text with its secrets masked and its undecodable bytes made visible, so that it can be saved."""
    text = printable(text)
    for _ in range(_PASSES):
        if not (spans := _secrets(text, is_source)) or (masked := _without(text, spans)) == text:
            break
        text = masked
    return text


def printable(text: str) -> str:
    """Return the text with lone surrogates, which file names can hold and JSON cannot, as escapes."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def mask_message(text: str, limit: int = MESSAGE_LIMIT, *, is_source: bool = False) -> str:
    """Return a message masked and cut short. In a line of source, a word without quotes is a variable, and stays."""
    masked = mask(text[: _READ * limit].strip(), is_source=is_source)
    if len(masked) <= 2 * limit and text[_READ * limit : _READ * limit + 1].strip():
        # The last word is cut, and half of a secret may not be recognised.
        masked = masked.rpartition(" ")[0] + "…"
    return masked if len(masked) <= limit else masked[: limit - 1] + "…"


def mask_arguments(arguments: Iterable[str]) -> tuple[str, ...]:
    """Return a command line masked. It is read as one text, since an argument may name the secret in the next."""
    words = [word[: _READ * _ARGUMENT_LIMIT + 1] for word in arguments]
    spans = _secrets(" ".join(words), is_source=False)
    return tuple(mask_message(word, _ARGUMENT_LIMIT) for word in _words_without(words, spans))


def _secrets(text: str, is_source: bool) -> list[Span]:
    """Return where the secrets are, in order and without overlaps."""
    merged: list[Span] = []
    for start, end in sorted([*secrets_by_name(text, is_source), *secrets_by_form(text, is_source)]):
        if start == end:
            continue
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _without(text: str, spans: Iterable[Span]) -> str:
    kept, position = [], 0
    for start, end in spans:
        kept.append(text[position:start])
        position = end
    return MASK.join([*kept, text[position:]])


def _words_without(words: list[str], spans: list[Span]) -> Iterator[str]:
    """Yield each word without its part of the spans, which count in the words joined by spaces."""
    offset = first = 0
    for word in words:
        while first < len(spans) and spans[first][1] <= offset:
            first += 1
        last = first
        while last < len(spans) and spans[last][0] < offset + len(word):
            last += 1
        own = [(max(start - offset, 0), end - offset) for start, end in spans[first:last]]
        if own and own[0][0] in (0, word.find("=") + 1) and (not own[0][0] or word[0] == "-" or " " not in word):
            # The shell has shown where this value ends, whatever spaces or quotes it holds.
            own = [(own[0][0], len(word))]
        yield _without(word, own)
        offset += len(word) + 1
