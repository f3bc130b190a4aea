"""Recognises the waits of torch.distributed: collectives, stores, the rendezvous, and torchrun's agent."""

from __future__ import annotations

import re

from msgspec.structs import replace

from hangdoctor.analyze.frames import find, function_of, module_of
from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import Role
from hangdoctor.analyze.waits.cuda import may_wait_for_device
from hangdoctor.analyze.waits.objects import variable
from hangdoctor.analyze.waits.types import Op, Wait
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Collective
from hangdoctor.model.snapshot import Activity

C10D = "torch.distributed.distributed_c10d"
_DDP = "torch.nn.parallel.distributed"
_AGENT = "torch.distributed.elastic.agent.server.api"
# Operations that can answer each other, by how their names begin once underscores are gone.
_FAMILIES = {
    "allreducebarrier": "barrier",
    "barrier": "barrier",
    "monitoredbarrier": "barrier",
    "allreduce": "all_reduce",
    "sparseallreduce": "all_reduce",
    "allgather": "all_gather",
    "alltoall": "all_to_all",
    "reducescatter": "reduce_scatter",
    "reduce": "reduce",
    "broadcast": "broadcast",
    "gather": "gather",
    "scatter": "scatter",
    "send": "send",
    "recv": "recv",
    "isend": "send",
    "irecv": "recv",
    "newgroup": "new_group",
    "newsubgroups": "new_group",
    "destroyprocessgroup": "destroy_process_group",
    "store": "store",
}
# DDP's own collectives are issued from C++, so these are the innermost frames.
_DDP_SYNC = {
    "_pre_forward": "broadcast",
    "_distributed_broadcast_coalesced": "broadcast",
    "_sync_params_and_buffers": "broadcast",
    "_verify_param_shape_across_processes": "allgather",
}
IN_BACKWARD, IN_FORWARD = "backward()'s all_reduce", "forward()'s broadcast"
EXIT_BARRIER = "exit barrier"
# What a thread can look like from outside while it is in one of torch's C++ waits.
_OPAQUE = (Op.NATIVE, Op.UNKNOWN, Op.IO, Op.SLEEP, Op.RUNNING, Op.FILE_LOCK, Op.ACCEPT)
# They poll, or serve others' polls, whether or not anything moves.
_POLLERS = re.compile(r"pt_tcpstore|pt_nccl|NCCL|gloo_tcp")
# A timeout this short was given in order to be waited out.
_SHORT_TIMEOUT_S = 60.0


def operation_family(operation: str) -> str:
    """Return the usual name of an operation, whatever its variant; empty if it is not known."""
    name = operation.replace("_", "").lower()
    return next((known for start, known in _FAMILIES.items() if name.startswith(start)), "")


def named_by(frames: tuple[Frame, ...]) -> tuple[str, str] | None:
    """Return what the user calls the collective that a stack is in, and its operation, if the stack alone says."""
    library = frames[: next((depth for depth, frame in enumerate(frames) if frame.user), len(frames))]
    if not library or not module_of(library[0]).startswith(("torch.distributed", _DDP)):
        return None
    calls = [function_of(frame) for frame in library if module_of(frame) == C10D]
    if operations := [call for call in calls if operation_family(call)]:
        # Around its collectives, `all_gather_object` pickles, which is work.
        waits = operation_family(calls[0]) or operation_family(operations[-1]) == "new_group"
        return (operations[-1].lstrip("_"), operation_family(operations[-1])) if waits else None
    if operation := _DDP_SYNC.get(function_of(library[0])):
        building = find(library, f"{_DDP}:__init__")
        return ("DDP's constructor" if building else IN_FORWARD), operation
    return None


def in_backward(frames: tuple[Frame, ...]) -> bool:
    """Return whether the innermost frame has handed over to the autograd engine."""
    return bool(find(frames[:1], "torch.autograd.graph:_engine_run_backward", "torch.autograd:backward"))


def in_rendezvous(frames: tuple[Frame, ...]) -> bool:
    """Return whether a stack is inside `init_process_group`, or an agent's search for the other machines."""
    # Before torch 1.0 it was in the package's own module.
    sites = (f"{C10D}:init_process_group", "torch.distributed:init_process_group", f"{_AGENT}:_rendezvous")
    return bool(find(frames, *sites))


def settle(index: ThreadIndex) -> None:
    """Give the threads that wait for other ranks their kind."""
    candidates = [node for node in index.live if node.frames and not node.idle]
    for node in candidates:
        if node.kind in _OPAQUE or node.role is Role.LAUNCHER:
            node.wait = _wait(node) or node.wait
    # Dumps name no ranks. One process in a collective shows that the others in backward() are ranks too.
    distributed = any(node.kind is Op.COLLECTIVE for node in candidates)
    for node in candidates:
        if node.kind in (Op.NATIVE, Op.UNKNOWN, Op.RUNNING):
            is_rank = distributed if node.process.rank is None else node.process.world_size != 1
            node.wait = (_inferred(index, node) if is_rank else None) or node.wait
    for node in candidates:
        if node.kind in (Op.COLLECTIVE, Op.RENDEZVOUS):
            _discount_spinning(index, node)
    for node in index.live:
        node.spins = node.spins or (node.role is Role.NATIVE and bool(_POLLERS.match(node.thread.os_name)))


def _wait(node: Node) -> Wait | None:
    frames = node.frames
    if node.kind in (Op.STOPPED, Op.GIL):
        return None
    if in_rendezvous(frames) and not any(module_of(frame).startswith("importlib") for frame in frames[:12]):
        return Wait(Op.RENDEZVOUS, "rendezvous", timed=False)
    if node.role is Role.LAUNCHER:
        if find(frames, f"{_AGENT}:_exit_barrier"):
            return Wait(Op.RENDEZVOUS, EXIT_BARRIER, timed=False)
        # It looks at its ranks ten times a second, and may be caught doing so.
        return node.wait if node.kind is Op.PROCESS else Wait(Op.PROCESS, timed=True)
    if named := named_by(frames):
        return _collective(node, *named)
    for call in frames[0].calls:
        value = frames[0].values.get(call.receiver)
        is_store = (
            re.fullmatch(r"torch\..*Store", value.type) if value else call.receiver.lower().endswith("store")
        ) and (value or node.process.rank is not None)
        if is_store and call.method in ("get", "wait") and node.kind is not Op.RUNNING:
            return _collective(node, f"store.{call.method}", "store")
        if call.method == "TCPStore":
            return Wait(Op.RENDEZVOUS, "rendezvous", timed=False)
    return None


def _inferred(index: ThreadIndex, node: Node) -> Wait | None:
    """Recognise a collective that has no frame of its own: in backward(), in `work.wait()`, behind a CUDA call."""
    process, thread = node.process, node.thread
    if not (thread.main or node.trains) or "omp" in node.wait.name:
        return None
    pending = next((entry for entry in process.collectives if not entry.finished), None)
    backward = in_backward(node.frames)
    if node.kind is Op.RUNNING:
        # NCCL returns at once, and the rank spins in whichever call next needs the device.
        if not (pending and pending.backend == "nccl" and may_wait_for_device(node)):
            return None
    elif backward and _runs_hooks(index, node):
        return None
    if pending and process.recorded:
        by_ddp = backward and operation_family(pending.operation) == "all_reduce"
        name = IN_BACKWARD if by_ddp else operation_family(pending.operation) or pending.operation
        return _collective(node, name, pending.operation)
    if backward and (process.recorded or process.cuda):
        return None
    if backward:
        return _collective(node, IN_BACKWARD, "allreduce")
    frame = node.frames[0]
    if find([frame], f"{_DDP}:forward"):
        return _collective(node, IN_FORWARD, "broadcast")
    for call in frame.calls:
        value = frame.values.get(call.receiver)
        known = value.type.endswith(".Work") if value else re.search("(?i)work|handle|req|irecv|isend", call.receiver)
        if call.method == "wait" and known:
            return _collective(node, "work.wait", "")
    return None


def _runs_hooks(index: ThreadIndex, node: Node) -> bool:
    """Return whether a device's autograd thread is in Python code, which is then what backward() waits for."""
    return any(o.frames and o.thread.os_name.startswith("pt_autograd") for o in index.threads(node.process))


def _collective(node: Node, name: str, operation: str) -> Wait:
    entry = Collective(operation)
    if operation in ("send", "recv"):
        peer = variable(node.frames, "dst" if operation == "send" else "src")
        entry = Collective(operation, members=(peer.number,) if peer and peer.number is not None else ())
    elif operation not in ("store", "new_group") and node.process.recorded:
        pending = [known for known in node.process.collectives if not known.finished]
        # A rank that has several under way is held up by the oldest.
        entry = (
            next((known for known in pending if operation_family(known.operation) == operation_family(operation)), None)
            or entry
        )
        entry = next((known for known in pending if known.group == entry.group or not entry.group), entry)
        if (
            entry.sequence is not None
            and operation_family(entry.operation) != operation_family(operation)
            and operation != "barrier"
        ):
            name = operation_family(entry.operation) or entry.operation
    call = node.thread.syscall
    short = bool(call and call.name == "futex" and call.timed and 1 < (call.remaining_s or 0) <= _SHORT_TIMEOUT_S)
    return Wait(Op.COLLECTIVE, name, timed=short, collective=entry)


def _discount_spinning(index: ThreadIndex, node: Node) -> None:
    activity = node.thread.activity
    if node.kind is Op.RENDEZVOUS or (node.wait.collective and node.wait.collective.operation == "store"):
        # A store is asked again and again, so the traffic and the moving stack mean nothing.
        node.spins = True
        node.thread = replace(node.thread, activity=activity and Activity(activity.seconds))
    elif node.process.cuda and not (activity and activity.moved):
        for other in index.threads(node.process):
            other.spins = other.spins or other is node or other.role is Role.NATIVE
