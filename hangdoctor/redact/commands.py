"""What is kept of the command line of any process but the job's own: the words that say which program it is."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import lru_cache

from hangdoctor.libraries.commands import naming_words
from hangdoctor.redact import mask_message

_WORD_LIMIT = 200
# It is never saved, so an id cannot be used to check a guess at the words that were left out.
_SALT = os.urandom(16).hex()


def short_command(words: Sequence[str]) -> tuple[str, ...]:
    """Return the program and its script or module, with `...` for the rest."""
    return tuple(map(_masked, naming_words(words)))


def command_id(words: Sequence[str]) -> int:
    """Return a number that is equal for equal command lines, within one run of hangdoctor."""
    return hash("\0".join((_SALT, *words))) & 0xFFFFFFFF


@lru_cache(maxsize=256)
def _masked(word: str) -> str:
    return mask_message(word, _WORD_LIMIT)
