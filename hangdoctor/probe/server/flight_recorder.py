"""Reads torch's flight recorder, on the server thread, while the rank's own thread waits in a collective."""

from __future__ import annotations

import sys

from ..runtime.patching import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# gloo's and NCCL's recorders are separate, and a build may lack either.
_DUMPS = ("_dump_fr_trace", "_dump_nccl_trace")
_KEPT_PER_GROUP, _KEPT_FRAMES = 8, 48


def _traces(with_entries: bool, with_stacks: bool) -> list[dict[str, Any]]:
    native = sys.modules["torch._C"]._distributed_c10d
    dumps = (attempt(getattr(native, name), with_entries, with_stacks) for name in _DUMPS if hasattr(native, name))
    return [sys.modules["pickle"].loads(dump) for dump in dumps if dump]


def position(_: object) -> str:
    """Return a text that changes whenever a collective begins or ends. This does not touch the GPU."""
    return repr([trace.get("pg_status") for trace in _traces(False, False)])


def _entries() -> list[dict[str, Any]]:
    # To name frames, torch imports its compiler: 800 modules, which the probe must not cause.
    with_stacks = "_inductor" in vars(sys.modules["torch"])
    return [entry for trace in _traces(True, with_stacks) for entry in trace.get("entries", ())]


def _is_open(entry: dict[str, Any]) -> bool:
    # gloo never moves `state` on, and NCCL retires an entry only at its watchdog's next round.
    return not entry.get("retired") and entry.get("state") != "completed"


def open_collectives(_: object) -> list[dict[str, object]] | None:
    """Return each group's oldest unfinished collectives, or None if nothing is recorded."""
    if not (entries := _entries()):
        return None
    by_group: dict[str, list[dict[str, Any]]] = {}
    for entry in filter(_is_open, entries):
        by_group.setdefault(entry["process_group"][0], []).append(entry)
    members = attempt(_members) or {}
    return [
        _described(entry, members.get(group, [])) for group, own in by_group.items() for entry in own[:_KEPT_PER_GROUP]
    ]


def _members() -> dict[str, list[int]]:
    """Return the ranks of each group but the default one. The recorder's own list is empty for gloo."""
    world = sys.modules["torch.distributed.distributed_c10d"]._world
    groups = [(group, name) for group, name in list(world.pg_names.items()) if group is not world.default_pg]
    return {name: sorted(world.pg_group_ranks.get(group, ())) for group, name in groups}


def _described(entry: dict[str, Any], members: list[int]) -> dict[str, object]:
    frames = entry.get("frames", [])[:_KEPT_FRAMES]
    return {
        "name": entry["profiling_name"],
        "sequence": None if entry.get("is_p2p") else entry.get("collective_seq_id", entry.get("seq_id")),
        "group": entry["process_group"][0],
        "members": members,
        "sizes": [list(shape) for shape in entry.get("input_sizes", [])[:4]],
        "stack": [(frame["filename"], frame["line"], frame["name"]) for frame in frames],
    }
