"""Recognises the waits of torch.distributed.rpc."""

from __future__ import annotations

from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.types import Resource, Timeout, Wait
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.known.torch_distributed import AWAITS_REMOTE, REMOTE_CLASS, RPC_THREAD_PREFIX
from hangdoctor.libraries.spec import Place
from hangdoctor.model.history import Collective
from hangdoctor.model.waits import Op, ResourceType

SHUTDOWN = Resource(ResourceType.RPC, label="rpc.shutdown()")
_CALL = Resource(ResourceType.RPC, label="a remote call")


def rpc_wait(index: ThreadIndex, node: Node) -> Wait | None:
    """Return the wait of a thread for another worker. Any of them may bring the answer about."""
    if node.process.rank is None or node.op not in (Op.NATIVE, Op.SIGNAL, Op.UNKNOWN) or not node.frames:
        return None
    library = node.frames[: next((depth for depth, frame in enumerate(node.frames) if frame.user), None)]
    if find(library, Place.SHUTS_DOWN_RPC):
        return Wait(Op.COLLECTIVE, SHUTDOWN, Timeout.NONE, collective=Collective("rpc"))
    if find(library, Place.AWAITS_RPC) or _awaits_remote_value(index, node):
        return Wait(Op.COLLECTIVE, _CALL, Timeout.NONE, collective=Collective("rpc"))
    return None


def serving_threads(index: ThreadIndex) -> list[Node]:
    """Return the threads that run a function for a remote call."""
    return index.once("serve remote calls", lambda: [n for n in index.live if find(n.frames, Place.SERVES_RPC)])


def _awaits_remote_value(index: ThreadIndex, node: Node) -> bool:
    frame = node.frames[0]
    receivers = [frame.values.get(call.receiver) for call in frame.calls if call.method in AWAITS_REMOTE]
    # What a call on the same line has returned cannot be read.
    if not any(value is None or REMOTE_CLASS.fullmatch(value.type) for value in receivers) or node.op is Op.SIGNAL:
        return False
    has_rpc = any(other.thread.os_name.startswith(RPC_THREAD_PREFIX) for other in index.threads(node.process))
    return has_rpc and all(entry.finished for entry in node.process.collectives)
