"""Finds the secrets that the name before them gives away: in assignments, options, headers, calls and sentences."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hangdoctor.libraries.passwords import PASSWORD_CALLS, PASSWORD_OPTIONS, USER_OPTIONS
from hangdoctor.redact.literals import JUDGED, OPENING, literal
from hangdoctor.redact.names import HINTS, test_for
from hangdoctor.redact.patterns import lazy
from hangdoctor.redact.values import Span, Test, is_given, is_irregular, is_mixed

_NAME_LIMIT = 60
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_TO_LOWER = str.maketrans(_LETTERS.upper(), _LETTERS)
_IN_NAME = f"{_LETTERS}0123456789_.-"
_HINT = lazy("|".join((HINTS, "-u", *PASSWORD_OPTIONS)))
_REST_OF_NAME = lazy(rf"[\w-]{{0,{_NAME_LIMIT}}}")

_SEPARATOR = lazy(
    r"""(?:\\{0,3}["'])?\]?(?:
      (?P<assigned> (?: :\ ?(?:str|bytes|Final|Optional|Secret)[\w\[\]|.\ ]{0,30}=
                      | [\ \t]{0,20}(?: := | => | =(?!=) | :(?!:) | %3D ) )\s{0,20} )
    | (?P<compared> \ ?[=!]=\ ? )
    | (?P<listed> (?<=["'])(?: ,[^()]{0,60}default= | \ value= | ,\ ? | \)\ or\  ) )
    | (?P<called> \( )
    | (?P<tagged> >(?=[^<\s]{1,120}</) )
    | (?P<said> \ (?:(?:is|was|provided|given|value):?\ )? ) )""",
    re.VERBOSE,
)
_EXPRESSION = lazy(r"[A-Za-z_.]+[(\[].*|[(\[].*|str|SecretStr|bytes|bool|int")
_ATTRIBUTE = lazy(r"[a-z_]+(\.[A-Za-z_]+)+")
_SCHEME = lazy(r"[A-Za-z][A-Za-z0-9-]{1,19} (?:[\"'] ?\+ ?(?=[\"']))?")
_FIELDS = lazy(r"(?:[\w.-]{1,60}=(?!\{)(?:\\?\"[\w /+=:.@-]{0,999}\\?\"|[^\s\"',;]*)(?:[,;] ?(?=[\w.-]{1,60}=))?)+")
_LAST_ARGUMENT = lazy(r" ?=? ?\((?:[^,()=]{1,60}, ?){0,2}b?([\"'])([^\"']{1,200})\1\)")
# The words of a command are apart by spaces for a shell, and by quotes and a comma in a list.
_USER = lazy(r"(?:[\"'], ?| |=)?[\"']?[\w.@\\-]{0,60}(?::|(?<=\w\w)%)(?!\d{1,10}(?![^\s\"'])|//)")
_OPTION = lazy(r"[\s\"'](-\w)((?:[\"'], ?| )?)(?=[^\s-])")


def secrets_by_name(text: str, is_source: bool) -> Iterator[Span]:
    """Yield where they are. A span may be empty."""
    lowered = text.lower() if text.isascii() else text.translate(_TO_LOWER)
    position = 0
    while hint := _HINT.search(lowered, position):
        left = max(position, hint.start() - _NAME_LIMIT)
        start = left + len(lowered[left : hint.start()].rstrip(_IN_NAME))
        rest = _REST_OF_NAME.match(text, hint.end())
        position = rest.end() if rest else hint.end()
        name = text[start:position]
        span = _in_command(text, name, position)
        if not span and (test := test_for(name)):
            span = _in_call(text, name, position) or _after_name(text, name, position, test, is_source)
        if span:
            yield span
            position = span[1]


def _in_command(text: str, name: str, position: int) -> Span | None:
    """Return the password in `-u user:password`, or after a program's own option for one."""
    if name in USER_OPTIONS or (name.startswith("-u") and text.startswith(":", position)):
        found = _USER.match(text, position)
        return literal(text, found.end(), is_given) if found else None
    if wanted := PASSWORD_OPTIONS.get(name):
        for found in _OPTION.finditer(text, position, position + JUDGED):
            if wanted.startswith(found[1]) and not (found[2] and wanted.endswith("PASSWORD")):
                return literal(text, found.end(), is_given)
    return None


def _in_call(text: str, name: str, position: int) -> Span | None:
    """Return the password in `login(user, "...")` or `auth=(user, "...")`."""
    found = _LAST_ARGUMENT.match(text, position) if name.lower().endswith(PASSWORD_CALLS) else None
    return found.span(2) if found and is_given(found[2]) else None


def _after_name(text: str, name: str, position: int, test: Test, is_source: bool) -> Span | None:
    """Return the value that follows a name, if it is a secret."""
    if not (separator := _SEPARATOR.match(text, position)):
        return None
    kind, start = separator.lastgroup, separator.end()
    opening = OPENING.match(text, start)
    first = opening.end() if opening else start
    if kind in ("said", "listed") and text.startswith("-", first):
        return None
    if kind in ("assigned", "listed") and (header := _in_header(text, name.lower(), first)):
        return header
    test = _test_in_place(name, separator, test, is_quoted=bool(opening))
    if kind == "tagged":
        end = text.index("</", start)
        return (start, end) if test(text[start:end]) else None
    if opening or (name.startswith("-") and kind != "listed"):
        return literal(text, start, test)
    if kind not in ("assigned", "said"):
        return None
    return literal(text, start, lambda word: test(word) and not _is_code(word, name, separator, is_source))


def _test_in_place(name: str, separator: re.Match[str], test: Test, is_quoted: bool) -> Test:
    """Return a name's test, made stricter in a sentence or a list, where words follow each other for many reasons."""
    kind, is_option = separator.lastgroup, name.startswith("-")
    if name.lower().lstrip("-") == "pass" and (is_option or separator[0] in ("=", ":") or is_quoted):
        # Not the noun or the verb, as in "first pass: ...".
        test = is_given
    is_variable_or_header = kind == "listed" and (name.isupper() or "-" in name)
    if kind == "assigned" or is_option or is_variable_or_header:
        return test
    if test is is_given:
        # SQL has `PASSWORD '...'`.
        is_sql = kind == "said" and is_quoted and name.isupper()
        return test if kind in ("compared", "tagged") or is_sql else is_mixed
    return test if name.lower() in ("bearer", "login") else is_irregular


def _is_code(word: str, name: str, separator: re.Match[str], is_source: bool) -> bool:
    """Return whether a value without quotes is a variable or an expression, as in `login(token=args.token)`."""
    if _EXPRESSION.fullmatch(word):
        return True
    if separator.lastgroup != "assigned" or is_irregular(word):
        return False
    text = separator.string
    is_argument = text.startswith((",", ")", " |", " ="), separator.end() + len(word))
    if not is_source:
        # A message may quote code.
        is_variable = word.isidentifier() and not is_mixed(word) and (test_for(word) or test_for(name) is not is_given)
        return bool(is_variable or _ATTRIBUTE.fullmatch(word)) and (is_argument or " = " in separator[0])
    before = text[max(0, separator.start() - JUDGED) : separator.end()]
    in_string = before.count('"') % 2 or before.count("'") % 2 or "#" in before
    # A string of many lines may hold YAML or a shell's script.
    is_setting = before.lstrip(" -").removeprefix("export ") == name + ("=" if name.isupper() else ": ")
    return bool(_ATTRIBUTE.fullmatch(word)) or (not in_string and (is_argument or not is_setting))


def _in_header(text: str, name: str, start: int) -> Span | None:
    """Return the cookies of a header, or the credentials after its scheme."""
    if name.endswith("cookie"):
        fields = _FIELDS.match(text, start)
        return fields.span() if fields else None
    scheme = _SCHEME.match(text, start) if name.endswith("authorization") else None
    if not scheme or is_mixed(re.split("[ -]", scheme[0])[0]):
        return None
    start = scheme.end()
    if fields := _FIELDS.match(text, start):
        return fields.span()
    # The span is empty where no value follows, so that the scheme is not taken for one.
    return literal(text, start, is_given) or (start, start)
