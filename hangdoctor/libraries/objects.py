"""What the objects in a snapshot are, and when two references mean the same resource."""

from __future__ import annotations

from collections.abc import Mapping

from hangdoctor.libraries.known.multiprocessing import PROXY_TYPES
from hangdoctor.libraries.registry import CLASSES, FLAGS
from hangdoctor.model.frames import Frame, Value
from hangdoctor.model.waits import ResourceId, ResourceType, Space


def resource_type(value: Value | None) -> ResourceType | None:
    """Return what an object is to its user; None if it is nothing that one waits on."""
    known = CLASSES.get(value.type) if value else None
    if value is None or known is None or known.type is ResourceType.UNKNOWN:
        return None
    return PROXY_TYPES.get(str(value.fields.get("typeid")).lower(), known.type)


def number(value: Value | None, field: str) -> int | None:
    found = value.fields.get(field) if value else None
    return found if isinstance(found, int) else None


def resource_id(value: Value | None, targets: Mapping[int, str], semaphores: Mapping[int, int]) -> ResourceId | None:
    """Return an object's identity, given its process's descriptors and semaphores; None if that cannot be told."""
    if value is None or not resource_type(value):
        return None
    expected = CLASSES[value.type].fields
    if "proxy" in expected:
        return ResourceId(Space.PROXY, str(value.fields["proxy"])) if "proxy" in value.fields else None
    if "sem" in expected:
        inode = semaphores.get(number(value, "sem") or 0)
        return None if inode is None else ResourceId(Space.SEMAPHORE, str(inode))
    if "fd" in expected:
        fd = number(value, "fd")
        return None if fd is None else ResourceId.parse(targets.get(fd, ""))
    # A condition is held by holding its lock.
    return ResourceId.of_object(number(value, "lock") or value.address)


def flags_in(frames: tuple[Frame, ...]) -> dict[str, bool]:
    """Return by name a framework's flags, and the true or false variables that end a loop of the user's."""
    flags: dict[str, bool] = {}
    for frame in frames:
        for value in (value for value in frame.values.values() if value.type in FLAGS):
            flags |= {name: bool(state) for name, state in value.fields.items()}
        values = ((name, frame.values.get(name)) for b in frame.branches if b.ends_loop for name in b.operands)
        flags |= {name: bool(value.number) for name, value in values if value and value.type == "bool"}
    return flags


def variable(frames: tuple[Frame, ...], name: str) -> Value | None:
    """Return the innermost library variable of a name."""
    return next((frame.values[name] for frame in frames if not frame.user and name in frame.values), None)
