"""The process's rank and group: from its launcher's variables at first, then from the process group itself."""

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


_RECORDER_SIZES = ("TORCH_NCCL_TRACE_BUFFER_SIZE", "TORCH_FR_BUFFER_SIZE")
# torch's own default from 2.11 on.
_RECORDED_ENTRIES = "2000"
_BLOCKING_WAIT = ("TORCH_NCCL_BLOCKING_WAIT", "NCCL_BLOCKING_WAIT")
_NAMES_THREADS = "NCCL_SET_THREAD_NAME"
_ERROR_HANDLING = ("TORCH_NCCL_ASYNC_ERROR_HANDLING", "NCCL_ASYNC_ERROR_HANDLING")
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
    # Only srun sets this. A batch script has SLURM_NTASKS and SLURM_PROCID too, and is one process.
    if (_number("SLURM_STEP_NUM_TASKS") or 0) > 1:
        return "SLURM_PROCID", _number("SLURM_PROCID"), _number("SLURM_STEP_NUM_TASKS")
    return "", None, None


def _record(source: str, rank: int | None, world_size: int | None) -> None:
    if rank is not None:
        event_log.record("rank", {"source": source, "rank": rank, "world_size": world_size})


def _turn_recorder_on() -> None:
    """Up to torch 2.10 the flight recorder is off by default. Its size is read when the first group is made."""
    if event_log.is_on() and not any(map(_variable, _RECORDER_SIZES)):
        # The torch that has a recorder for gloo warns about the older name (pytorch#152563).
        os.environ[_RECORDER_SIZES[_is_built_with("_dump_fr_trace")]] = _RECORDED_ENTRIES


def _name_nccl_threads() -> None:
    """They poll, and without names they look like threads that may run the job's code, which rules out any proof."""
    if event_log.is_on() and _is_built_with("ProcessGroupNCCL") and not _variable(_NAMES_THREADS):
        os.environ[_NAMES_THREADS] = "1"


def _is_built_with(name: str) -> bool:
    return hasattr(sys.modules["torch._C"]._distributed_c10d, name)


def _record_numbers(given: dict[str, Any]) -> None:
    _, rank, world_size = _from_environment()
    _record(
        "group",
        int(given["rank"]) if given.get("rank", -1) >= 0 else rank,
        int(given["world_size"]) if (given.get("world_size") or -1) > 0 else world_size,
    )


def _record_request(given: dict[str, Any]) -> None:
    _record_numbers(given)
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


def _record_group(c10d: Any, given: dict[str, Any]) -> None:
    if not c10d.is_initialized():
        return
    _record("group", c10d.get_rank(), c10d.get_world_size())
    if c10d.get_world_size() > 1:
        server_thread.start()
    backend = c10d.get_backend()
    # Before torch 2.2 every backend has the same default.
    default = c10d._get_default_timeout(backend) if hasattr(c10d, "_get_default_timeout") else c10d.default_pg_timeout
    timeout_s = float((given.get("timeout") or default).total_seconds())
    # With these NCCL only logs its timeout, or raises it.
    is_mild = "0" in map(_variable, _ERROR_HANDLING) or "1" in map(_variable, _BLOCKING_WAIT)
    event_log.record(
        "group", {"backend": "".join(backend), "timeout_s": None if is_mild and "nccl" in backend else timeout_s}
    )


def _watch_c10d(c10d: Any) -> None:
    def wrap(original: Function) -> Function:
        def init_process_group(*args: Any, **kwargs: Any) -> Any:
            given = dict(zip(("backend", "init_method", "timeout", "world_size", "rank"), args), **kwargs)
            attempt(_turn_recorder_on)
            attempt(_name_nccl_threads)
            # Before the call, since the rendezvous may be what hangs.
            attempt(_record_request, given)
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            attempt(_record_group, c10d, given)
            return result

        return init_process_group

    unwrapped = c10d.init_process_group
    replace(c10d, "init_process_group", wrap)
    # In a late installation the package has already copied the name.
    package: Any = sys.modules.get("torch.distributed")
    if getattr(package, "init_process_group", None) is unwrapped:
        package.init_process_group = c10d.init_process_group
        _record_group(c10d, {})


def _watch_rpc(rpc: Any) -> None:
    def wrap(original: Function) -> Function:
        def init_rpc(*args: Any, **kwargs: Any) -> Any:
            attempt(_record_numbers, dict(zip(("name", "backend", "rank", "world_size"), args), **kwargs))
            try:
                return original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return init_rpc

    replace(rpc, "init_rpc", wrap)


lifecycle.ON_BEGIN.append(lambda: _record(*_from_environment()))

server_thread.HANDLERS.update(position=flight_recorder.position, collectives=flight_recorder.collectives)

PATCHES: Patches = {
    "torch.distributed.distributed_c10d": _watch_c10d,
    "torch.distributed.rpc": _watch_rpc,
    "torch.distributed.launcher.api": lambda api: observe(api, "launch_agent", before=_record_agent),
}
