"""Finds the entries that installed packages offer through an entry point, without importing any of them."""

from __future__ import annotations

import glob
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hangdoctor.entries.parse import parse_entry
from hangdoctor.model.entries import Entry

GROUP = "hangdoctor.libraries"
_FILE_LIMIT = 1 << 16
_RESOURCE = re.compile(r"(\w+(?:\.\w+)*):(\w+\.toml)")


class InstalledEntries:
    """The job may run in another environment than hangdoctor, so folders are added as they are seen."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        # A sentence for each that could not be used.
        self.problems: dict[str, str] = {}
        self._folders: set[str] = set()

    def search(self, folders: Iterable[str]) -> None:
        """Look in those of some folders of installed packages that are new."""
        for folder in sorted({folder for folder in folders if folder.endswith("-packages")} - self._folders):
            self._folders.add(folder)
            for listing in sorted(glob.glob(f"{glob.escape(folder)}/*-info/entry_points.txt")):
                for name, value in _entry_points(Path(listing)):
                    try:
                        self.entries.setdefault(name, parse_entry(name, _read(folder, value), name))
                    except (OSError, ValueError, RecursionError) as error:
                        where = f"The entry point {name[:100]} = {value[:100]} of {GROUP}"
                        self.problems[name] = f"{where} is not used: {error}."


def _entry_points(listing: Path) -> list[tuple[str, str]]:
    # Another package's broken metadata is none of this job's business.
    with suppress(OSError, TypeError, ValueError):
        if GROUP.encode() in listing.read_bytes():
            # It costs the supervisor 2 MB, and few environments have an entry.
            from importlib.metadata import PathDistribution

            points = PathDistribution(listing.parent).entry_points
            return [(point.name, point.value) for point in points if point.group == GROUP]
    return []


def _read(folder: str, value: str) -> dict[str, Any]:
    """Read `package:file.toml` without importing the package."""
    if not (found := _RESOURCE.fullmatch(value)):
        raise ValueError("it must name a TOML file in a package, like blobstore:hangdoctor.toml")
    top, *inner = found[1].split(".")
    folders = [os.path.join(folder, top)]
    # An editable install lies elsewhere. Finding a top-level package runs none of it.
    if not os.path.isdir(folders[0]) and (spec := importlib.util.find_spec(top)):
        folders = [*(spec.submodule_search_locations or ()), *folders]
    if not os.path.isfile(path := os.path.join(folders[0], *inner, found[2])):
        raise ValueError(f"there is no file {path}; ship it as package data")
    with open(path, "rb") as file:
        if len(data := file.read(_FILE_LIMIT + 1)) > _FILE_LIMIT:
            raise ValueError("its file is larger than 64 KiB")
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("its file is not UTF-8, which TOML requires; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"its file is not valid TOML: {error}") from None
