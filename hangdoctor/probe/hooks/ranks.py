"""The process's rank: from its launcher's variables at first, then from the process group itself."""

from __future__ import annotations

import os
import sys

from .. import protocol
from ..runtime import counters, event_log, lifecycle
from ..runtime.patching import attempt, hide_frame, observe, replace
from ..server import flight_recorder, server_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Function, Patches


# The dictionary behind os.environ, whose methods the job can replace. Except on Windows it holds bytes.
_environment: dict[Any, Any] = vars(os.environ).get("_data", {})


def _variable(name: str) -> str:
    return str(_environment.get(name) or _environment.get(name.encode(), b"").decode("utf-8", "replace"))


def _number(variable: str) -> int | None:
    text = _variable(variable)
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _from_environment() -> tuple[str, int | None, int | None]:
    if _number("RANK") is not None:
        return "RANK", _number("RANK"), _number("WORLD_SIZE")
    # Lightning sets no RANK. On its first node the local rank is the same thing.
    if _number("LOCAL_RANK") is not None and _number("WORLD_SIZE") and not _number("NODE_RANK"):
        return "LOCAL_RANK", _number("LOCAL_RANK"), _number("WORLD_SIZE")
    if (_number("SLURM_NTASKS") or 0) > 1:
        return "SLURM_PROCID", _number("SLURM_PROCID"), _number("SLURM_NTASKS")
    return "", None, None


def _record(source: str, rank: int | None, world_size: int | None) -> None:
    if rank is not None:
        event_log.record("rank", {"source": source, "rank": rank, "world_size": world_size})


def _record_request(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    # Before the call, since the rendezvous may be what hangs.
    given = dict(zip(("backend", "init_method", "timeout", "world_size", "rank"), args), **kwargs)
    _, rank, world_size = _from_environment()
    _record(
        "group",
        int(given["rank"]) if given.get("rank", -1) >= 0 else rank,
        int(given["world_size"]) if given.get("world_size", -1) > 0 else world_size,
    )
    address = given.get("init_method") or "env://"
    if given.get("store") is not None or address.startswith("env://"):
        address = f"{_variable('MASTER_ADDR')}:{_variable('MASTER_PORT')}".strip(":")
    _record_rendezvous({"address": address.removeprefix("tcp://").partition("?")[0]})


def _record_agent(config: Any, *_: object) -> None:
    nodes = [config.min_nodes, config.max_nodes]
    _record_rendezvous({"address": config.rdzv_endpoint, "run_id": str(config.run_id or ""), "nodes": nodes})


def _record_rendezvous(fields: dict[str, object]) -> None:
    event_log.record("rendezvous", fields)
    # The supervisor watches this count, and so need not read the logs of a job that has no ranks.
    counters.page.header[protocol.RENDEZVOUS] += 1


def _record_group(c10d: Any) -> None:
    if c10d.is_initialized():
        _record("group", c10d.get_rank(), c10d.get_world_size())
        if c10d.get_world_size() > 1:
            server_thread.start()


def _watch_c10d(c10d: Any) -> None:
    def wrap(original: Function) -> Function:
        def init_process_group(*args: Any, **kwargs: Any) -> Any:
            attempt(_record_request, args, kwargs)
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            attempt(_record_group, c10d)
            return result

        return init_process_group

    unwrapped = c10d.init_process_group
    replace(c10d, "init_process_group", wrap)
    # In a late installation the package has already copied the name.
    package: Any = sys.modules.get("torch.distributed")
    if getattr(package, "init_process_group", None) is unwrapped:
        package.init_process_group = c10d.init_process_group
        _record_group(c10d)


lifecycle.ON_BEGIN.append(lambda: _record(*_from_environment()))

server_thread.HANDLERS.update(position=flight_recorder.position, collectives=flight_recorder.open_collectives)

PATCHES: Patches = {
    "torch.distributed.distributed_c10d": _watch_c10d,
    "torch.distributed.launcher.api": lambda api: observe(api, "launch_agent", before=_record_agent),
}
