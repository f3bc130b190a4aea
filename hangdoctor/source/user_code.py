"""Decides which of a live job's files are the user's, also when the project is installed like a library."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from hangdoctor.libraries.paths import installed_at, is_known_package, is_library_file, may_be_console_script
from hangdoctor.probe import installed
from hangdoctor.redact import printable


@dataclass(frozen=True)
class Clues:
    """What a job's commands say about the installed packages that are the user's."""

    # The packages that the job was started to run.
    programs: frozenset[str] = frozenset()
    # Those that such a program starts in turn. One from a package index is more likely a library's helper.
    subprograms: frozenset[str] = frozenset()
    # The job's working directories and scripts. A package that was installed from a folder around them is the user's.
    places: frozenset[str] = frozenset()

    def __or__(self, other: Clues) -> Clues:
        return Clues(self.programs | other.programs, self.subprograms | other.subprograms, self.places | other.places)


class UserCode:
    """The user's files in one job. `named` are the packages of the `user-packages` setting.

    `libraries` are those that have an entry. They are not the user's wherever they lie, unless they are named too.
    """

    def __init__(self, named: Iterable[str] = (), libraries: Iterable[str] = ()) -> None:
        self._named = frozenset(named)
        self._libraries = frozenset(libraries) - self._named
        self.library_module = lru_cache(maxsize=4096)(self._library_module)
        self._clues = Clues()
        self._origin = lru_cache(maxsize=1024)(installed.origin)
        self.has = lru_cache(maxsize=4096)(self._has)

    def learn(self, clues: Clues) -> bool:
        """Add to the clues so far, and return whether an earlier answer may no longer hold."""
        earlier, self._clues = self._clues, self._clues | clues
        if changed := self._clues != earlier:
            self.has.cache_clear()
        return changed

    def _library_module(self, file: str) -> str:
        """Return the module of a file of a library that has an entry and is not installed; empty for any other."""
        parts = file.removesuffix(".py").split("/")
        for depth in range(len(parts)) if self._libraries and not installed_at(file) else ():
            if parts[depth] in self._libraries:
                is_package = os.path.isfile("/".join([*parts[: depth + 1], "__init__.py"]))
                if is_package or depth == len(parts) - 1:
                    return printable(".".join(parts[depth:]).removesuffix(".__init__"))
        return ""

    def _has(self, file: str) -> bool:
        """Return whether a full path, with forward slashes, is the user's."""
        if not (found := installed_at(file)):
            is_generated = may_be_console_script(file) and installed.entry_point_package(file)
            return not is_generated and not is_library_file(file) and not self.library_module(file)
        if found.package in self._named:
            return True
        if is_known_package(found.package) or found.package in self._libraries:
            return False
        if found.package in self._clues.programs:
            return True
        if not (url := self._origin(found.folder, found.package)):
            return False
        is_from_here = any(installed.is_inside(place, url) for place in self._clues.places)
        return is_from_here or found.package in self._clues.subprograms
