"""Settings, from flags, then HANGDOCTOR_* variables, then [tool.hangdoctor] in pyproject.toml.

This is read before the job starts, so whatever only an error or a settings file needs is imported late.
"""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn

from hangdoctor.suggestions import suggest

_DURATION = re.compile(r"(\d+\.?\d*|\.\d+) ?(ms|s|sec|m|min|h|d|)", re.ASCII)
_UNIT_S = {"ms": 0.001, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_PREFIX = "HANGDOCTOR_"
# What --notify hands to its command, which may itself be hangdoctor.
_NOT_SETTINGS = ("HANGDOCTOR_REPORT", "HANGDOCTOR_HEADLINE")
_FILE_LIMIT = 1 << 20
CI_REPORT_DIR = "hangdoctor-report"
ON_HANG = ("report", "kill", "restart")


class Settings(NamedTuple):
    """Durations are in seconds. A timer that is off is infinite, and None is the watchdog's stretching default."""

    stall_timeout: float | None = None
    busy_timeout: float | None = None
    notice_after: float | None = None
    max_time: float = math.inf
    grace: float = 5.0
    on_hang: str = "report"
    max_restarts: int = 3
    report_dir: str | None = None
    python: str | None = None
    ci: bool = False
    notify: str | None = None
    all: bool = False
    ignore: tuple[str, ...] = ()
    user_packages: tuple[str, ...] = ()
    # The settings file's entries about libraries, as JSON. No flag or variable sets them.
    libraries: str = ""


def parse_duration(value: object) -> float:
    """Return the seconds in `90`, `90s`, `2m` or `1.5h`, or raise ValueError."""
    if not (match := _DURATION.fullmatch(str(value).strip().lower())):
        raise ValueError("is not a duration; write it like 90, 90s, 2m or 1.5h")
    return float(match[1]) * _UNIT_S[match[2]]


def _timer(value: object) -> float:
    return parse_duration(value) or math.inf


def _count(value: object) -> int:
    if not re.fullmatch(r"\d{1,9}", text := str(value).strip(), re.ASCII):
        raise ValueError("is not a count; write a whole number, 0 or more")
    return int(text)


def _text(value: object) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("must be text, and not empty")
    return value


def _path(value: object) -> str:
    return os.path.expanduser(_text(value))


def _choice(value: object, choices: Iterable[str]) -> str:
    if (word := str(value).strip().lower()) not in choices:
        raise ValueError(f"is not valid; {suggest(word, choices)}")
    return word


def _switch(value: object) -> bool:
    word = str(value).strip().lower()
    word = {"1": "true", "yes": "true", "on": "true", "0": "false", "no": "false", "off": "false"}.get(word, word)
    return _choice(word, ("true", "false")) == "true"


def _names(value: object) -> list[Any]:
    return value if isinstance(value, list) else str(value).replace(",", " ").split()


def _package_names(value: object) -> tuple[str, ...]:
    names = _names(value)
    if not isinstance(value, str | list) or not all(isinstance(name, str) for name in names):
        raise ValueError('must be names of packages; write it like ["my_project"]')
    for name in names:
        if not name.isidentifier():
            likely = name.strip().rstrip("/").rpartition("/")[2].partition(".")[0].replace("-", "_")
            remedy = f"did you mean {likely[:100]!r}?" if likely.isidentifier() else "write it as after `import`"
            raise ValueError(f"holds {name[:100]!r}, which is not a top-level import name; {remedy}")
        # Their waits are recognised only in a library's frames.
        if name in ("torch", "hangdoctor") or name in sys.stdlib_module_names:
            raise ValueError(
                f"holds {name!r}, which must stay a library; leave it out, and use --all to see its frames"
            )
    return tuple(names)


def _advice_rules(value: object) -> tuple[str, ...]:
    names = _names(value)
    if not names:
        return ()
    from hangdoctor.rules.catalog import CATALOG

    advice = [rule.name for rule in CATALOG if rule.kind == "advice"]
    for name in names:
        if name not in advice:
            raise ValueError(f"holds {name!r}, which is not an advice rule; {suggest(str(name), advice)}")
    return tuple(names)


PARSERS: dict[str, Callable[[object], object]] = {
    "stall-timeout": _timer,
    "busy-timeout": _timer,
    "notice-after": _timer,
    "max-time": _timer,
    "grace": parse_duration,
    "on-hang": lambda value: _choice(value, ON_HANG),
    "max-restarts": _count,
    "report-dir": _path,
    "python": _path,
    "ci": _switch,
    "notify": _text,
    "all": _switch,
    "ignore": _advice_rules,
    "user-packages": _package_names,
}


def load_settings(
    flags: Mapping[str, object],
    warn: Callable[[str], None],
    cwd: str = ".",
    environ: Mapping[str, str] = os.environ,
    flag_prefix: str = "--",
) -> Settings:
    """Return the settings in force, or raise HangdoctorError. `flags` is keyed like PARSERS; None means not given."""
    values = _from_file(cwd, warn) | _from_environment(environ, warn)
    values |= {key: _parse(key, value, flag_prefix + key) for key, value in flags.items() if value is not None}
    if values.get("ci"):
        # A laptop's `on-hang = "report"` in the settings file must not leave a runner hanging, nor a cluster's
        # "restart" let a hang pass as a success.
        values["on-hang"] = values["on-hang"] if flags.get("on-hang") else "kill"
        values.setdefault("report-dir", CI_REPORT_DIR)
    if flags.get("max-restarts") is not None and values.get("on-hang") != "restart":
        warn(f"{flag_prefix}max-restarts has no effect without {flag_prefix}on-hang restart")
    return Settings(**{key.replace("-", "_"): value for key, value in values.items()})


def _from_environment(environ: Mapping[str, str], warn: Callable[[str], None]) -> dict[str, Any]:
    keys = {_PREFIX + key.upper().replace("-", "_"): key for key in PARSERS}
    values = {}
    for name, value in environ.items():
        if name in keys and value:
            values[keys[name]] = _parse(keys[name], value, name)
        elif name.startswith(_PREFIX) and name not in (*keys, *_NOT_SETTINGS):
            import difflib

            # Other variables share the prefix, so only a near miss is worth a word.
            known = [known.removeprefix(_PREFIX) for known in keys]
            for nearest in difflib.get_close_matches(name.removeprefix(_PREFIX), known, 1, 0.7):
                warn(f"{name} is not a setting and has no effect; did you mean {_PREFIX}{nearest}?")
    return values


def _from_file(cwd: str, warn: Callable[[str], None]) -> dict[str, Any]:
    path, table = _nearest_table(cwd)
    values = {}
    for written, value in table.items():
        key = written.replace("_", "-")
        if key == "libraries":
            values[key] = _entries(value, path)
            continue
        if key not in PARSERS:
            _refuse(f"{path}: unknown key {written!r} in [tool.hangdoctor]; {suggest(key, [*PARSERS, 'libraries'])}")
        if key == "notify":
            # The file comes with a clone, and must not be able to run a command.
            warn(f"{path}: notify is ignored in a settings file; use --notify or HANGDOCTOR_NOTIFY")
            continue
        values[key] = _parse(key, value, f"{path}: {written}")
        if key == "report-dir" or (key == "python" and os.path.dirname(values[key])):
            values[key] = os.path.join(os.path.dirname(path), values[key])
    return values


def _entries(tables: object, path: str) -> str:
    from hangdoctor.entries.parse import encode, parse_entries

    try:
        return encode(parse_entries(tables))
    except ValueError as error:
        _refuse(f"{path}: tool.hangdoctor.{error}")


def _nearest_table(cwd: str) -> tuple[str, dict[str, object]]:
    """Search upwards, no further than the repository's root."""
    folder = os.path.abspath(cwd)
    while True:
        path = os.path.join(folder, "pyproject.toml")
        if (table := _read_table(path)) is not None:
            return path, table
        if os.path.dirname(folder) == folder or os.path.exists(os.path.join(folder, ".git")):
            return "", {}
        folder = os.path.dirname(folder)


def _read_table(path: str) -> dict[str, object] | None:
    # Anyone can leave a file in a folder such as /tmp.
    if not (os.path.isfile(path) and os.access(path, os.R_OK)) or _planted(path):
        return None
    with open(path, "rb") as file:
        data = file.read(_FILE_LIMIT + 1)
    # A file that is broken elsewhere, and says nothing about hangdoctor, is no reason to refuse a job.
    if not re.search(rb"(?:^|[\r\n])[^#\r\n=]{0,40}hangdoctor", data.replace(b"\0", b"")):
        return None
    if len(data) > _FILE_LIMIT:
        _refuse(f"{path} is larger than 1 MiB; use flags or HANGDOCTOR_* variables")
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except UnicodeDecodeError:
        _refuse(f"{path} is not UTF-8, which TOML requires; save it as UTF-8")
    except (ValueError, RecursionError) as error:
        _refuse(f"{path} is not valid TOML: {error}")
    table = tools.get("hangdoctor") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        _refuse(f"{path}: tool.hangdoctor must be a table, headed [tool.hangdoctor]")
    return table


def _planted(path: str) -> bool:
    if sys.platform == "win32":
        return False
    return bool(os.stat(os.path.dirname(path)).st_mode & 0o1000) and os.stat(path).st_uid != os.getuid()


def _parse(key: str, value: object, origin: str) -> Any:
    try:
        return PARSERS[key](value)
    except ValueError as error:
        _refuse(f"{origin}: {repr(value)[:100]} {error}")


def _refuse(message: str) -> NoReturn:
    from hangdoctor.model.base import HangdoctorError

    raise HangdoctorError(message) from None
