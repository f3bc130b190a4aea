"""What pip leaves on disk: console scripts, and the record of where a package came from.

The probe and the supervisor both read these. What cannot be read counts as absent. A TimeoutError is let through: in a
job it comes from a signal handler.
"""

from __future__ import annotations

import os

# Bound now, since the job may replace them.
from os import close, listdir, read
from os import open as open_fd

_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_SMALL_BYTES, _RECORD_BYTES = 4096, 4 << 20
# How the other lines of a console script start, as pip, uv, Poetry and conda write it. Quotes are a long path's `#!`.
_WRAPPING = ("#", "'", "import re", "import sys", "if __name__", "if sys.argv[0]", "elif sys.argv[0]", "sys.argv[0]")
_FILE_URL = "file://"
_IS_WINDOWS = os.name == "nt"


def text_of(path: str, limit: int = _SMALL_BYTES) -> str:
    """Return the start of a file."""
    try:
        fd = open_fd(path, _FLAGS)
        try:
            return read(fd, limit).decode("utf-8", "replace")
        finally:
            close(fd)
    except TimeoutError:
        raise
    except (OSError, ValueError):
        return ""


def entry_point_package(script: str) -> str:
    """Return the package that a console script calls. Empty for any other file, such as a script that does more."""
    folder, _, name = script.replace("\\", "/").rpartition("/")
    if folder.rpartition("/")[2] != "bin" or name.endswith(".py"):
        return ""
    lines = [line.strip() for line in text_of(script).splitlines()]
    rest = [line for line in lines if line and not line.startswith(_WRAPPING)]
    if len(rest) != 2 or not rest[0].startswith("from ") or not rest[1].startswith("sys.exit("):
        return ""
    return rest[0].split()[1].partition(".")[0]


def origin(folder: str, package: str, by_name: bool = False) -> str:
    """Return the URL that a package in a `site-packages` was installed from (PEP 610). Empty for an index or conda.

    With `by_name`, only distributions that are named like the package are opened, which is much less work.
    """
    try:
        names = [name for name in listdir(folder) if name.endswith(".dist-info")]
    except TimeoutError:
        raise
    except (OSError, ValueError):
        return ""
    wanted = package.lower().replace("_", "")
    for name in names:
        if by_name and wanted not in name.lower().replace("_", ""):
            continue
        metadata = f"{folder}/{name}"
        url = text_of(f"{metadata}/direct_url.json").partition('"url"')[2].partition('"')[2].partition('"')[0]
        # conda's packages name the folder that they were built in.
        if url and "conda" not in text_of(f"{metadata}/INSTALLER") and _provides(metadata, package):
            return url
    return ""


def is_inside(path: str, url: str) -> bool:
    """Return whether an absolute path is the folder that a URL names, or lies in it."""
    if not url.startswith(_FILE_URL):
        return False
    first, *escaped = url[len(_FILE_URL) :].split("%")
    try:
        folder = first.encode() + b"".join(bytes.fromhex(part[:2]) + part[2:].encode() for part in escaped)
    except ValueError:
        return False
    return _comparable(path).startswith(_comparable(folder.decode("utf-8", "replace")))


def _comparable(path: str) -> str:
    # A Windows URL has a slash before its drive.
    return (path.lower() if _IS_WINDOWS else path).replace("\\", "/").strip("/") + "/"


def _provides(metadata: str, package: str) -> bool:
    files = "\n" + text_of(f"{metadata}/RECORD", _RECORD_BYTES)
    return f"\n{package}/" in files or f"\n{package}.py," in files
