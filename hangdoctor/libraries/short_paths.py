"""Tells libraries from the user's code in pasted text, where a path may not say where its package is installed.

py-spy prints a *short path*, which starts at the top package: `polars/lazyframe/frame.py`. A package that is not known
by name, and that nothing in the text shows to be a library, counts as the user's.
"""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

from hangdoctor.libraries import registry
from hangdoctor.libraries.frames import module_of_file
from hangdoctor.libraries.known.python import STANDARD_PACKAGES
from hangdoctor.libraries.paths import is_library_file
from hangdoctor.model.frames import Frame

_TOP_NAME = re.compile(r"(\w+)(?:/|\.py$)")
_SITE_PACKAGES = re.compile(r"^.*/(?:site|dist)-packages/")
_COMPILED_MODULE = re.compile(r"\.(?:so|pyd)$")
# By a package's top name: the top names of other code that it is seen with. Code with a full path has an empty name.
_Neighbours = dict[str, set[str]]


def is_library_path(path: str) -> bool:
    """Return whether a full or short path, with forward slashes, is by itself known to be a library's."""
    if is_library_file(path) or registry.OWN_PATH.search(path):
        return True
    name = top_name(path)
    if name in registry.COMMON_NAMES:
        return bool(registry.COMMON_NAMES[name].match(module_of_file(path)))
    # A folder named like a module of the standard library, such as `code/`, is the user's.
    standard = STANDARD_PACKAGES if "/" in path else sys.stdlib_module_names
    return name in registry.PACKAGES or name in standard


def top_name(path: str) -> str:
    """Return the package or module that a short path starts with; empty for any other path."""
    found = _TOP_NAME.match(path)
    return found[1] if found else ""


def libraries_shown_by(stacks: Sequence[Sequence[Frame]]) -> set[str]:
    """Return the top names, among the short paths that count as the user's, that the stacks show to be libraries."""
    files = {frame.file: frame for stack in stacks for frame in stack}.values()
    doubtful = {top_name(frame.file) for frame in files if frame.user} - {""}
    if not doubtful:
        return set()
    callers, callees = _calls_between_packages(stacks)
    # The user's own package may have an extension module too, but then it also calls other packages.
    compiled = {name for name in _compiled(files) if callees[name] <= sys.stdlib_module_names}
    found = doubtful & (_installed(files) | _confirmed(files) | compiled)
    return found | _dependencies(doubtful, callers, callees)


def _installed(files: Collection[Frame]) -> set[str]:
    """Return the packages of which one file is seen both by its short path and inside an installation."""
    installed = {_SITE_PACKAGES.sub("", frame.file) for frame in files if not frame.user}
    return {top_name(frame.file) for frame in files if frame.user and frame.file in installed}


def _confirmed(files: Collection[Frame]) -> set[str]:
    """Return the names, of those that users give their own packages too, whose library is seen to be in use."""
    modules = {module_of_file(frame.file) for frame in files if not frame.user and not frame.native}
    return {name for name, pattern in registry.COMMON_NAMES.items() if any(map(pattern.match, modules))}


def _compiled(files: Collection[Frame]) -> set[str]:
    modules = (frame.file for frame in files if frame.native and _COMPILED_MODULE.search(frame.file))
    return {top_name(_SITE_PACKAGES.sub("", file)) for file in modules}


def _calls_between_packages(stacks: Sequence[Sequence[Frame]]) -> tuple[_Neighbours, _Neighbours]:
    """Return each package's callers and callees. A stack's outermost frame has a caller with an empty name."""
    callers: _Neighbours = defaultdict(set)
    callees: _Neighbours = defaultdict(set)
    for stack in stacks:
        names = [top_name(frame.file) for frame in stack if not frame.native]
        for callee, caller in pairwise([*names, ""]):
            if callee != caller:
                callers[callee].add(caller)
                callees[caller].add(callee)
    return callers, callees


def _dependencies(doubtful: set[str], callers: _Neighbours, callees: _Neighbours) -> set[str]:
    """Return the packages that are called only by libraries which do not call the user's code, and so on down."""
    libraries = set(registry.WITHOUT_CALLBACKS)
    pending = list(libraries)
    while pending:
        called = (callees[pending.pop()] & doubtful) - libraries
        added = {name for name in called if callers[name] <= libraries}
        libraries |= added
        pending += added
    return libraries & doubtful
