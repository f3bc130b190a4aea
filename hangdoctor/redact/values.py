"""Whether a value could be a secret. The more its name says, the less the value itself has to show."""

from __future__ import annotations

import re
from collections.abc import Callable

from hangdoctor.redact.patterns import lazy

MASK = "***"
# Where a secret starts and ends in a text.
Span = tuple[int, int]
# Whether a value is to be masked.
Test = Callable[[str], bool]

_GENERATED_LENGTH = 16
# A key file has lines with long runs of one letter.
_LINE_OF_BASE64 = 56
_STAND_IN = lazy(
    r"""(\W|(?<=%)[sr])* | \$[A-Z_]+ | (\$[({]|%\(|`).*           # a shell's variable
    | \{[A-Za-z_.]*\d?([\[(!:}].*)?                            # a field to format
    | [A-Z]+(_[A-Z]+)+                                         # the name of an environment variable
    | <.*> | \[.*\]                                            # a tokenizer's <s> and [PAD]
    | None | null | [Tt]rue | [Ff]alse | 0x\w{1,16} | -?\d+(\.\d+)?e-?\d\d? | -?\d+\.\d+
    | [~.]*(/[\w.-]+){2,}/? | [\w./~-]+\.(json|pem|txt|ya?ml)  # the file that has it
    | (,\ |\)|\ [+%]\ ).*                                      # the code after a prompt such as "Password: "
    """,
    re.VERBOSE,
)
_ALPHANUMERIC = lazy(r"[A-Za-z0-9]{8,}")
_DIGITS = lazy(r"[0-9]+")
_TWO_LOWER, _TWO_UPPER = lazy(r"[a-z][^a-z]*[a-z]"), lazy(r"[A-Z][^A-Z]*[A-Z]")
_CAPITALISED = lazy(r"[A-Z][a-z]{2,}")
_WORD = lazy(r"[A-Z][a-z]{2,}|[a-z]{4,}")
_PIECE = lazy(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")


def is_given(value: str) -> bool:
    """Return whether a value is one, and does not only stand for one or say where it is."""
    return not _STAND_IN.fullmatch(value) or is_generated(value)


def is_long_or_mixed(value: str) -> bool:
    """Return whether a value is one word, and longer than most that a tokenizer has or with digits in it."""
    return is_mixed(value) or (len(value) >= 8 and " " not in value and value.isascii() and is_given(value))


def is_mixed(value: str) -> bool:
    """Return whether a value is one word of letters and digits, as a password that somebody chose often is."""
    has_both = bool(_DIGITS.search(value)) and value.lower() != value.upper()
    return len(value) >= 6 and has_both and " " not in value and is_given(value)


def is_irregular(value: str) -> bool:
    """Return whether a value is unlike the names in a program: `val_acc1`, `resnet50` or `runs/3f9a2c1b/last.pt`."""
    if value.islower() and not _DIGITS.search(value):
        return False
    if is_generated(value) and "(" not in value:
        return True
    if any(character in value for character in " /.({[<`\\") or value.startswith("0x"):
        return False
    is_hexadecimal = len(value) >= _GENERATED_LENGTH and not value.lower().strip("0123456789abcdef-")
    runs = [run for run in _ALPHANUMERIC.findall(value) if _length_of(_CAPITALISED, run) < len(run) / 2]
    return is_hexadecimal or any(len(_DIGITS.findall(run)) >= (1 if len(run) >= 20 else 2) for run in runs)


def is_generated(value: str) -> bool:
    """Return whether a value looks drawn at random from letters and digits. A hexadecimal hash does not."""
    if len(value) < _GENERATED_LENGTH or " " in value:
        return False
    if not (_TWO_LOWER.search(value) and _TWO_UPPER.search(value)):
        # In one case, it takes digits all through it to tell it from a name.
        is_hash = not value.lower().removeprefix("0x").strip("0123456789abcdef")
        return value.isalnum() and not is_hash and len(_DIGITS.findall(value)) >= max(4, len(value) // 8)
    pieces = _PIECE.findall(value)
    letters = sum(map(len, pieces))
    # Random text changes between cases and digits at every second character, and spells few words.
    changes_often = letters < 2.8 * len(pieces) or letters >= _LINE_OF_BASE64
    return changes_often and letters > 0.85 * len(value) and _length_of(_WORD, value) < letters / 2


def _length_of(pattern: re.Pattern[str], text: str) -> int:
    return sum(map(len, pattern.findall(text)))
