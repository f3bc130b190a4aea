"""Finds the secrets that show by their own form: in a URL, by a vendor's prefix, in a PEM block, or as random text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hangdoctor.redact.patterns import lazy
from hangdoctor.redact.values import Span, is_generated, is_given, is_irregular, is_mixed

_AFTER_SCHEME = lazy(r"://((?:(?!://)[^\s\"'])*)")
_WITHOUT_SCHEME = lazy(r"(?<![^\s\"'=(])\w{1,40}:([^\s\"'@/]{1,100})@(?!sha\d)(?=\w)(tcp\()?")
_PEM = lazy(r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[rn])*((?:(?!-----|[\"']|\[caused).)*)", re.DOTALL)
_LONG_WORD = lazy(r"[^\s\"'`(),;<>\[\]{}]{16,}")
_PREFIXED = lazy(
    r"(?<![A-Za-z0-9])(?:(?:hf|gh[pousr]|npm|gsk|[rs]k_live|[rs]k_test)_[A-Za-z0-9]{20,}|A[KS]IA[0-9A-Z]{16}"
    r"|(?:sk-|github_pat_|glpat-|xox[a-z]-|AIza|ya29\.|dapi(?=[0-9a-f]{32}))[\w-]{16,}|eyJ[\w.-]{20,})"
    r"|(?<=hooks\.slack\.com/services/)[\w/-]+|(?<=/api/webhooks/)[\w/-]+"
)
_DIGIT_OR_CAPITAL = lazy(r"[0-9A-Z]")
_BASE64 = lazy(r"[A-Za-z0-9+/]{40,}=*")
_RUN = lazy(r"[\w+-]{16,}=*")
_PART = lazy(r"[A-Za-z0-9]{16,}")
_FILE = lazy(r"/|^[A-Za-z]:\\|\.[a-z]\w{0,11}:?$")
# Inside a string of many lines there is no quote.
_STRING_OR_DATA = lazy(r"[\"'#]|://|[A-Za-z0-9+/-]{20}")
_WEB_SCHEMES = ("http://", "https://", "ws://", "wss://")
# What the probe puts where it has left out the middle of a message.
_CUT = " ... "


def secrets_by_form(text: str, is_source: bool) -> Iterator[Span]:
    """Yield where they are, in no order."""
    if "@" in text:
        for found in _AFTER_SCHEME.finditer(text):
            yield from _user_info(found, is_web=text.endswith(("http", "https"), 0, found.start()))
        for found in _WITHOUT_SCHEME.finditer(text):
            if is_given(found[1]) if found[2] else is_mixed(found[1]):
                yield found.span(1)
    if "PRIVATE KEY" in text:
        for found in _PEM.finditer(text):
            if body := found[1].rstrip():
                yield found.start(1), found.start(1) + len(body)
    for found in _LONG_WORD.finditer(text, _end_of_names(text) if is_source else 0):
        yield from _in_word(found[0], found.start())
        # The name before it may be among what was left out.
        if text.endswith(_CUT, 0, found.start()) and is_irregular(found[0]):
            yield found.span()


def _end_of_names(line: str) -> int:
    """Return how much of a line of source has only names, which may be as irregular as DINOv3ViTEncoder."""
    found = _STRING_OR_DATA.search(line)
    return line.rfind(" ", 0, found.start()) + 1 if found else len(line)


def _user_info(found: re.Match[str], is_web: bool) -> Iterator[Span]:
    """Yield the password before a URL's last `@`, and the user if that is a token. A password may hold `/@#?`."""
    info, start = found[1].rpartition("@")[0], found.start(1)
    user, colon, password = info.partition(":")
    is_port = password.partition("/")[0].isdigit() and "/" in password and (is_web or "." in user)
    if not colon or is_port or "/" in user or user.startswith("["):
        # Any `@` after the first slash is the path's own, as in `org/repo.git@v1`.
        user, password = found[1].partition("/")[0].rpartition("@")[0], ""
    if is_given(password):
        yield start + len(user) + 1, start + len(info)
    if is_irregular(user) or (is_web and not password and user != "git" and is_given(user)):
        yield start, start + len(user)


def _in_word(word: str, offset: int) -> Iterator[Span]:
    found = list(_PREFIXED.finditer(word))
    # A symbol of C++ is as irregular as a key.
    if not word.startswith("_Z") and _DIGIT_OR_CAPITAL.search(word):
        if (whole := _BASE64.fullmatch(word)) and is_generated(word):
            found.append(whole)
        # A file's name may be random too, and a report needs it.
        elif not _FILE.search(word) or any(scheme in word for scheme in _WEB_SCHEMES):
            for run in _RUN.finditer(word):
                parts = [part for part in _PART.finditer(word, *run.span()) if is_generated(part[0])]
                is_whole = is_generated(run[0]) and len(run[0]) >= 32
                found += [run] if is_whole else parts
    for secret in found:
        yield offset + secret.start(), offset + secret.end()
