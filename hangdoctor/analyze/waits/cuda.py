"""Recognises a thread that waits for a GPU. CUDA spins while it waits, so such a thread looks as if it computed."""

from __future__ import annotations

import re

from hangdoctor.analyze.frames import find, site
from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import Role
from hangdoctor.analyze.waits.types import Op, Wait

# Functions of torch that do nothing but call CUDA, with the words for each.
SITES = {
    "torch.cuda:synchronize": "synchronize()",
    "torch.cuda.streams:synchronize": "synchronize()",
    "torch.accelerator:synchronize": "synchronize()",
    "torch.cuda:_lazy_init": "CUDA's initialisation",
    "torch.cuda:set_device": "set_device()",
    "torch.cuda.memory:empty_cache": "empty_cache()",
    "torch.utils.data._utils.pin_memory:pin_memory": "pin_memory()",
    "torch.nn.parallel.comm:scatter": "a copy between GPUs",
    "torch.nn.parallel.comm:gather": "a copy between GPUs",
    "torch.nn.parallel.comm:broadcast": "a copy between GPUs",
    "torch.nn.parallel.comm:broadcast_coalesced": "a copy between GPUs",
    "torch.nn.parallel.comm:reduce_add": "a copy between GPUs",
    "torch.cuda.nccl:reduce": "a copy between GPUs",
}
PEER_COPY = SITES["torch.nn.parallel.comm:scatter"]
# A tensor's methods that wait for its device.
_SYNCHRONISING = ("item", "cpu", "cuda", "to", "tolist", "nonzero", "synchronize", "pin_memory")
_DRIVER = re.compile(r"libcuda(?:rt)?[.-]")
_OPAQUE = (Op.RUNNING, Op.NATIVE, Op.UNKNOWN, Op.SLEEP, Op.IO)


def settle(index: ThreadIndex) -> None:
    """Give the threads that stand in a CUDA call their kind. Collectives are settled first."""
    for node in index.live:
        if node.kind in _OPAQUE and node.frames and not node.idle and (call := _call(index, node)):
            node.wait = Wait(Op.GPU, call, timed=False)
            for other in index.threads(node.process):
                other.spins = other.spins or other is node or other.role is Role.NATIVE


def may_wait_for_device(node: Node) -> bool:
    """Return whether a thread has stayed in one call that let go of the GIL, as torch does around CUDA."""
    activity = node.thread.activity
    return bool(activity and not activity.moved and (not node.thread.holds_gil or _synchronising(node)))


def runs_kernel(node: Node) -> bool:
    """Return whether the device that a thread waits for may be doing honest work. NCCL's kernels only spin."""
    if node.wait.noun == PEER_COPY and find(node.frames[:1], "torch.nn.parallel.comm:broadcast_coalesced"):
        return False
    return not node.process.gpus or any(gpu.utilisation != 0 for gpu in node.process.gpus)


def _call(index: ThreadIndex, node: Node) -> str:
    thread, frame = node.thread, node.frames[0]
    if (thread.activity and thread.activity.moved) or (thread.state == "disk" and not node.process.cuda):
        return ""
    if known := SITES.get(site(frame)):
        return known
    in_driver = any(f.native and _DRIVER.search(f.file) for f in thread.frames[:12])
    if in_driver or (thread.syscall and _DRIVER.search(thread.syscall.library)):
        return _synchronising(node) or "a CUDA call"
    if not node.process.cuda or thread.activity is None or node.kind in (Op.IO, Op.SLEEP):
        return ""
    # A forked child has its parent's descriptors, and moves tensors about on the CPU with the same methods.
    if index.is_forked(node.process) and not node.process.gpus:
        return "cuda()" if _synchronising(node) == "cuda()" else ""
    backward = find([frame], "torch.autograd.graph:_engine_run_backward") and node.kind is not Op.RUNNING
    return "backward()" if backward else _synchronising(node)


def _synchronising(node: Node) -> str:
    return next((f"{call.method}()" for call in node.frames[0].calls if call.method in _SYNCHRONISING), "")
