"""The known libraries, merged into the tables that the rest of hangdoctor looks things up in."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable

from hangdoctor.libraries.known import (
    accelerate,
    aiosqlite,
    asyncio,
    av,
    dask,
    datasets,
    debuggers,
    deepspeed,
    filelock,
    futures,
    grpc,
    ipython,
    joblib,
    lightning,
    lmdb,
    logging,
    multiprocessing,
    numba,
    numpy,
    others,
    pytest,
    python,
    rich,
    socket,
    sqlite3,
    subprocess,
    tenacity,
    tensorboard,
    threading,
    tokenizers,
    tools,
    torch,
    torch_cuda,
    torch_data,
    torch_distributed,
    tqdm,
    transformers,
    urllib3,
    webdataset,
    zmq,
)
from hangdoctor.libraries.spec import Library, Place
from hangdoctor.model.reach import Effect
from hangdoctor.model.waits import Role

_MODULES = (
    accelerate,
    aiosqlite,
    asyncio,
    av,
    dask,
    datasets,
    debuggers,
    deepspeed,
    filelock,
    futures,
    grpc,
    ipython,
    joblib,
    lightning,
    lmdb,
    logging,
    multiprocessing,
    numba,
    numpy,
    others,
    pytest,
    python,
    rich,
    socket,
    sqlite3,
    subprocess,
    tenacity,
    tensorboard,
    threading,
    tokenizers,
    tools,
    torch,
    torch_cuda,
    torch_data,
    torch_distributed,
    tqdm,
    transformers,
    urllib3,
    webdataset,
    zmq,
)
LIBRARIES: tuple[Library, ...] = tuple(module.LIBRARY for module in _MODULES)


def _names(lists: Iterable[str]) -> frozenset[str]:
    return frozenset(" ".join(lists).split())


def _globs(lists: Iterable[str]) -> re.Pattern[str]:
    """Return one expression whose `match` accepts what any of some patterns does."""
    return re.compile("|".join(map(fnmatch.translate, sorted(_names(lists)))) or "(?!)")


PACKAGES = _names(library.packages for library in LIBRARIES)
ALIASES = [(re.compile(f"^{start}"), own) for library in LIBRARIES for start, own in library.aliases.items()]
WAITS = {
    f"{module}:{function}": operation
    for library in LIBRARIES
    for module, operations in library.waits.items()
    for operation, functions in operations.items()
    for function in functions.split()
}
CLASSES = {name: known for library in LIBRARIES for name, known in library.classes.items()}
FLAGS = {name: dict(paths) for library in LIBRARIES for name, paths in library.flags.items()}
FIELDS = {name: dict(known.fields) for name, known in CLASSES.items()} | FLAGS
FLAG_SETTERS = {flag: names.split() for library in LIBRARIES for flag, names in library.flag_setters.items()}
SPELLINGS = {name: library.spellings for library in LIBRARIES for name in library.packages.split()}
VARIABLES = tuple(sorted(_names(library.variables for library in LIBRARIES)))
PLACES = {place: _globs(library.places.get(place, "") for library in LIBRARIES) for place in Place}
ROLES = {role: _globs(library.roles.get(role, "") for library in LIBRARIES) for role in Role}
WORKERS = {role: _globs(library.workers.get(role, "") for library in LIBRARIES) for role in Role}
HELPER_PROGRAM = re.compile("|".join(part for library in LIBRARIES for part in library.helper_programs))
INERT_THREAD = _globs(library.inert_threads for library in LIBRARIES)
POLLING_THREAD = _globs(library.polling_threads for library in LIBRARIES)
SELF_CONTAINED = _globs(library.self_contained for library in LIBRARIES)
EFFECTS: dict[str, Effect] = {
    name: effect for library in LIBRARIES for effect, names in library.effects.items() for name in names.split()
}
PLAIN_DATA = _globs(library.plain_data for library in LIBRARIES)
DEVICE_CALLS = {site: words for library in LIBRARIES for site, words in library.device_calls.items()}
RANK_NAMES = _names(library.rank_names for library in LIBRARIES)
ACTS_ON = {name: what.split() for library in LIBRARIES for name, what in library.acts_on.items()}
OWN_PATH = re.compile("|".join(part for library in LIBRARIES for part in library.own_paths))
COMMON_NAMES = {name: _globs([modules]) for library in LIBRARIES for name, modules in library.common_names.items()}
WITHOUT_CALLBACKS = _names(library.without_callbacks for library in LIBRARIES)
INTERRUPTS = _names(library.interrupts for library in LIBRARIES)
STOP_HANDLERS = _globs(library.stop_handlers for library in LIBRARIES)
CALLS = {name: methods.split() for library in LIBRARIES for name, methods in library.calls.items()}
WEAK_CONTAINERS = _globs(library.weak_containers for library in LIBRARIES)
SOCKET_PROMPT = re.compile("|".join(part for library in LIBRARIES for part in library.socket_prompts))
STDIN_PROMPT = re.compile("|".join(part for library in LIBRARIES for part in library.stdin_prompts))
PICKLED_WHOLE = _globs(library.pickled_whole for library in LIBRARIES)
SENT_TO_CHILD = {site: names.split() for library in LIBRARIES for site, names in library.sent_to_child.items()}
ENTRIES = {entry.package: entry for library in LIBRARIES for entry in library.entries}
NEVER_PICKLED = _globs(library.never_pickled for library in LIBRARIES)
PICKLED_BY_ATTRIBUTE = _globs(library.pickled_by_attribute for library in LIBRARIES)
