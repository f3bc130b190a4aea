"""Inside a DataLoader worker: how long it took to start, and what its copy of the dataset changes in itself."""

from __future__ import annotations

import sys
from time import time

from ..introspect.safe_access import (
    SCALARS,
    attributes,
    class_module,
    class_name,
    container_kind,
    entries,
    first,
    is_a,
    is_exactly,
    known_class,
    namespaces,
)
from ..runtime import event_log, lifecycle, stacks
from ..runtime.patching import attempt, hide_frame, in_both_multiprocessings, observe, replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Function, Patches

    # How many entries a container has filled, and a digest of the numbers in it or in a value.
    Fingerprint = tuple[int, object]

_OWNERS = 16
_LOOKED_AT = 64
_SMALL_ARRAY_BYTES = 1 << 18
_MAX_CALLABLE_PARTS = 32
_MAX_DATA_DEPTH = 3
_FUNCTION = type(lambda: None)
_METHOD = type((lambda: None).__get__(0))


def _users_classes(owner: object) -> list[tuple[str, str]]:
    """Return the file and name of each class of the user's that gives an object its methods."""
    found: dict[tuple[str, str], None] = {}
    for space in namespaces(owner):
        for value in list(space.values()):
            if type(value) is _FUNCTION:
                file = value.__code__.co_filename
                if not stacks.is_library(file) and not file.startswith("<") and "." in value.__qualname__:
                    found[file, value.__qualname__.split(".")[-2]] = None
    return list(found)


def _owners(dataset: object) -> list[tuple[str, object]]:
    """Return the dataset and the objects that it holds, where they are the user's. Libraries' objects are left out."""
    seen, queue, owners = {id(dataset)}, [("", dataset)], []
    for path, thing in queue:
        mine = bool(_users_classes(thing))
        if mine:
            owners.append((path, thing))
        # Through Subset, ConcatDataset and Compose.
        if not mine and not class_module(thing).startswith(("torch.utils.data", "torchvision.")):
            continue
        for name, value in attributes(thing):
            # A long list holds samples, not helper objects, and is skipped.
            children = [("", value)]
            if type(value) in (list, tuple):
                children = list(entries(value, 4)) if len(value) <= _OWNERS else []
            for step, child in children:
                if len(queue) < 4 * _OWNERS and id(child) not in seen and class_module(child) != "builtins":
                    seen.add(id(child))
                    queue.append((f"{path}.{name}{step}", child))
    return owners[:_OWNERS]


def _fingerprint(value: Any) -> Fingerprint | None:
    if type(value) in (int, float):
        return 0, repr(value)
    if is_exactly(value, known_class("torch", "Tensor")):
        return None if value.is_shared() or value.is_inference() else (0, value._version)
    if is_exactly(value, known_class("numpy", "ndarray")):
        private = value.flags.owndata and value.nbytes <= _SMALL_ARRAY_BYTES and not value.dtype.hasobject
        return (0, hash(value.tobytes())) if private else None
    kind = container_kind(value)
    if kind is None or kind in (tuple, frozenset) or (class_name(value) == "deque" and kind.maxlen.__get__(value)):
        return None
    values = first(dict.values(value) if kind is dict else kind.__iter__(value), _LOOKED_AT)
    # A cache may start as a list of None.
    filled = kind.__len__(value) * sum(item is not None for item in values) // max(len(values), 1)
    return filled, repr(sum(item for item in values if type(item) in (int, float)))


def _is_data(value: object, depth: int = 0) -> bool:
    """Tell a cached sample from a handle: a file, a connection or a memory map belongs to its process."""
    if is_a(value, SCALARS) or is_a(value, known_class("torch", "Tensor")):
        return True
    if is_exactly(value, known_class("numpy", "ndarray")):
        base: Any = value
        while type(base.base) is type(value):
            base = base.base
        return base.base is None or class_name(base.base) in ("bytes", "Tensor")
    if class_module(value).startswith("PIL.") or is_a(value, known_class("numpy", "generic")):
        return True
    if depth == _MAX_DATA_DEPTH:
        return False
    if container_kind(value):
        return all(_is_data(item, depth + 1) for _, item in first(entries(value, 8), 8))
    record = any("__dataclass_fields__" in space for space in namespaces(value))
    return record and all(_is_data(item, depth + 1) for _, item in attributes(value)[:8])


def _functions_of(collate: object) -> stacks.Stack:
    """Return where each function of the user's begins that a callable is made of."""
    places = []
    parts: list[Any] = [collate]
    for part in parts:
        if is_exactly(part, _FUNCTION):
            code = part.__code__
            if not stacks.is_library(code.co_filename):
                places.append(stacks.place(code, code.co_firstlineno))
        parts += _parts_of(part)[: _MAX_CALLABLE_PARTS - len(parts)]
    return places


def _parts_of(thing: Any) -> list[object]:
    if is_exactly(thing, _FUNCTION):
        # A decorator keeps the function that it wraps in its closure.
        return [attempt(getattr, cell, "cell_contents") for cell in thing.__closure__ or ()]
    if is_exactly(thing, _METHOD):
        return [thing.__func__]
    if is_exactly(thing, known_class("functools", "partial")):
        return [thing.func, *thing.args, *thing.keywords.values()]
    calls = [space["__call__"] for space in namespaces(thing) if is_exactly(space.get("__call__"), _FUNCTION)]
    return [*calls, *(value for _, value in attributes(thing))] if calls else []


class _State:
    """The dataset's attributes as they were before the first fetch."""

    def __init__(self, dataset: object, collate: object = None) -> None:
        self.owners = _owners(dataset)
        self._collate_places = attempt(_functions_of, collate) or []
        self.dataset, self.fetches, self.samples = dataset, 0, 0
        self._fingerprints = {
            (path, name): _fingerprint(value) for path, owner in self.owners for name, value in attributes(owner)
        }

    def compare(self) -> None:
        for path, owner in self.owners:
            for name, value in attributes(owner):
                before, now = self._fingerprints.get((path, name)), _fingerprint(value)
                if before is None:
                    # Set on first use, as handles are. Only what happens to it from here on counts.
                    self._fingerprints[path, name] = now
                elif now is not None and now != before and _is_data(value):
                    fields = {"owner": path, "attribute": name, "grown": now[0] - before[0], "samples": self.samples}
                    fields.update(classes=_users_classes(owner), frames=self._collate_places)
                    event_log.record("changed", fields, f"{path}.{name}")


# Empty until this process's first fetcher is made. A persistent worker makes one for each epoch.
_state: list[_State | None] = []
lifecycle.ON_BEGIN.append(_state.clear)
_patched: list[type] = []


def _in_worker() -> bool:
    return getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None) is not None


def _before_fetcher(_: object, dataset: object, __: object = None, collate: object = None, *___: object) -> None:
    if not _state and _in_worker() and event_log.is_on():
        event_log.record("worker", {"at": time(), **(attempt(_scheduling) or {})})
        _state.append(attempt(_State, dataset, collate))


def _scheduling() -> dict[str, float]:
    with open("/proc/self/schedstat", "rb", buffering=0) as file:
        running, queued = file.read().split()[:2]
    return {"cpu_s": int(running) / 1e9, "queued_s": int(queued) / 1e9}


def _watch_fetcher(fetcher: object, *_: object) -> None:
    # Only a worker's copy of the class is patched, so a loader without workers pays nothing.
    state = _state[0] if _state else None
    if state and state.owners and getattr(fetcher, "dataset", None) is state.dataset:
        state.fetches = 0
        if type(fetcher) not in _patched:
            _patched.append(type(fetcher))
            replace(type(fetcher), "fetch", _wrap_fetch)


def _wrap_fetch(original: Function) -> Function:
    def fetch(fetcher: object, possibly_batched_index: Any) -> object:
        state, due = _state[0] if _state else None, False
        # A dataset may have a loader of its own inside.
        if state and getattr(fetcher, "dataset", None) is state.dataset:
            state.fetches += 1
            state.samples += len(possibly_batched_index) if type(possibly_batched_index) is list else 1
            # After the 1st, 2nd, 4th, 8th... fetch.
            due = state.fetches & (state.fetches - 1) == 0
        try:
            return original(fetcher, possibly_batched_index)
        except BaseException as error:
            hide_frame(error)
            due = isinstance(error, StopIteration)
            raise
        finally:
            if state and due:
                attempt(state.compare)

    return fetch


def _watch_spawn(module: Any) -> None:
    observe(module, "prepare", after=lambda *_: event_log.record("imported", {"at": time()}))


PATCHES: Patches = in_both_multiprocessings(
    {
        "multiprocessing.spawn": _watch_spawn,
        "torch.utils.data.dataloader": lambda module: observe(
            module._DatasetKind, "create_fetcher", before=_before_fetcher, after=_watch_fetcher
        ),
    }
)
