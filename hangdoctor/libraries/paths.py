"""What a full path, with forward slashes, says about whose file it is."""

from __future__ import annotations

import re
import sys
from functools import lru_cache
from typing import NamedTuple

from hangdoctor.libraries import registry

_LIBRARY_FORMS = (
    r"/(site|dist)-packages/",
    r"/lib(64)?/(python|pypy)\d[\d.]*t?/",
    r"^<frozen |^<(string|built-in|unknown)>$",
    r"(?i:^[a-z]:/(.*/)?(python[\d.-]*|\w*conda\d?|miniforge\d?|envs/[^/]+)/lib/)",
    # On Windows, Python may lie in any folder. Elsewhere only a build from source or a mounted drive has a `Lib`.
    r"^(?!/[^/]).*/Lib/|/(?i:cpython[^/]*|python-?\d[^/]*)/Lib/",
    r"/bin/(torchrun|pytest|accelerate)$",
    r"/hangdoctor/(integrations/|__init__\.py$)",
)
_LIBRARY = re.compile("|".join(_LIBRARY_FORMS))
_INSTALLED = re.compile(r"(|.*/)((?:site|dist)-packages)/(?:[^/]+\.egg/)?(\w+)(?:/|\.py$)")
_SCRIPT = re.compile(r"(?:^|/)bin/(?![^/]*\.py$)[^/]+$")


class Installed(NamedTuple):
    """A top-level package or module, and the `site-packages` that it is in."""

    folder: str
    package: str


@lru_cache(maxsize=4096)
def is_library_file(path: str) -> bool:
    """Return whether a path is in the standard library or an installed package, which may yet be the user's own."""
    return bool(_LIBRARY.search(path))


def installed_at(path: str) -> Installed | None:
    """Return the installed package that a file is part of."""
    found = _INSTALLED.match(path)
    return Installed(found[1] + found[2], found[3]) if found else None


def may_be_console_script(path: str) -> bool:
    """Return whether a path is like those of the programs that pip writes for a package's entry points."""
    return bool(_SCRIPT.search(path))


def is_known_package(name: str) -> bool:
    """Return whether a top-level name is that of a library or tool, so that running it does not make it the user's."""
    return name in registry.PACKAGES or name in sys.stdlib_module_names or name == "hangdoctor"


def is_probe_file(path: str) -> bool:
    return "/hangdoctor/probe/" in path
