"""Checks a team's entries about its libraries, as TOML gives them. They are data."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, get_args

import msgspec

from hangdoctor.model.entries import Advice, Awaited, DeclaredWait, Entry
from hangdoctor.suggestions import suggest

_TEXT_LIMIT, _LIST_LIMIT = 600, 100
_SITE = re.compile(r"[\w.*?]+:[\w*?<>]+")
_SHAPES: dict[str, type[msgspec.Struct]] = {"waits": DeclaredWait, "advice": Advice}


def parse_entries(tables: object) -> tuple[Entry, ...]:
    """Return the entries of `[tool.hangdoctor.libraries]`, or raise ValueError with the key at fault."""
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise ValueError("libraries must have a table for each package, headed [tool.hangdoctor.libraries.NAME]")
    return tuple(parse_entry(package, table, f"libraries.{package[:100]}") for package, table in tables.items())


def encode(entries: Iterable[Entry]) -> str:
    return msgspec.json.encode(list(entries)).decode()


def decode(text: str) -> tuple[Entry, ...]:
    return msgspec.json.decode(text or "[]", type=tuple[Entry, ...])


def parse_entry(package: str, table: Mapping[str, Any], where: str) -> Entry:
    """Return one package's entry, or raise ValueError with a sentence that starts with `where`."""
    if not package.isidentifier():
        raise ValueError(f"{where} is not a top-level import name; write it as after `import`")
    if package in ("torch", "hangdoctor") or package in sys.stdlib_module_names:
        raise ValueError(f"{where} cannot be described, since every finding rests on it; describe its caller")
    fields = _fields(table, Entry, where)
    if isinstance(patterns := fields.get("plumbing"), list) and any(not str(p).strip("*?:") for p in patterns):
        raise ValueError(f"{where}.plumbing would match every thread; give the start of their names, like blob-io-*")
    for pattern in patterns if isinstance(patterns, list) else ():
        is_function = isinstance(pattern, str) and pattern.startswith((f"{package}.", f"{package}:"))
        if is_function and not _SITE.fullmatch(pattern):
            raise ValueError(f"{where}.plumbing holds {pattern!r}; write module:function without the class")
    for name, shape in _SHAPES.items():
        if not isinstance(parts := fields.get(name, []), list) or not all(isinstance(part, dict) for part in parts):
            raise ValueError(f"{where}.{name} must be a list of tables; head each with double brackets, [[...{name}]]")
        fields[name] = [
            _checked(package, _fields(p, shape, f"{where}.{name}[{n}]"), f"{where}.{name}[{n}]")
            for n, p in enumerate(parts)
        ]
    try:
        return msgspec.convert({**fields, "package": package}, Entry)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        raise ValueError(f"{where}{place.rstrip('`')}: {problem[0].lower()}{problem[1:]}") from None


def _fields(table: Mapping[str, Any], shape: type[msgspec.Struct], where: str) -> dict[str, Any]:
    known = [name.replace("_", "-") for name in shape.__struct_fields__ if name != "package"]
    for key, value in table.items():
        if key.replace("_", "-") not in known:
            raise ValueError(f"{where} has an unknown key {key[:100]!r}; {suggest(key, known)}")
        parts = value if isinstance(value, list) else [value]
        if len(parts) > _LIST_LIMIT or any(isinstance(part, str) and len(part) > _TEXT_LIMIT for part in parts):
            raise ValueError(
                f"{where}.{key} is too long; the limits are {_TEXT_LIMIT} characters and {_LIST_LIMIT} items"
            )
    # One name may stand for a list of one.
    return {
        key.replace("-", "_"): [value] if key in ("rules", "plumbing") and isinstance(value, str) else value
        for key, value in table.items()
    }


def _checked(package: str, part: dict[str, Any], where: str) -> dict[str, Any]:
    """Return a wait or a piece of advice whose names mean something."""
    from hangdoctor.rules.catalog import CATALOG

    call, is_wait = str(part.get("call", "")), ".waits[" in where
    if "call" in part and not _SITE.fullmatch(call) and (is_wait or not call.isidentifier()):
        raise ValueError(
            f"{where}.call is {call!r}; write module:function without the class, like blobstore.pool:borrow"
        )
    if is_wait and call and not fnmatchcase(package, call.replace(":", ".").partition(".")[0]):
        raise ValueError(f"{where}.call is {call!r}; its module must be {package} or lie inside it")
    for key in ("rules", "text"):
        if key in part and not part[key]:
            raise ValueError(f"{where}.{key} is empty; fill it in, or remove this advice")
    if isinstance(part.get("on"), str):
        part["on"] = part["on"].strip().lower()
    if "on" in part and part["on"] not in get_args(Awaited):
        raise ValueError(f"{where}.on is {str(part['on'])[:100]!r}; {suggest(str(part['on']), get_args(Awaited))}")
    hangs = [rule.name for rule in CATALOG if rule.kind == "hang"]
    for rule in part["rules"] if isinstance(part.get("rules"), list) else ():
        if rule not in hangs:
            raise ValueError(
                f"{where}.rules holds {str(rule)[:100]!r}, which is no cause of a hang; {suggest(str(rule), hangs)}"
            )
    return part
