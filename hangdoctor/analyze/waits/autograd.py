"""On a GPU, backward() runs on a thread for each device, with every hook and custom function. Its caller only waits."""

from __future__ import annotations

from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.types import Wait
from hangdoctor.libraries.frames import Frames, find
from hangdoctor.libraries.known.torch import AUTOGRAD_THREAD_PREFIX
from hangdoctor.libraries.spec import Place
from hangdoctor.model.waits import Op


def in_backward(frames: Frames) -> bool:
    """Return whether the innermost frame has handed over to the autograd engine."""
    return bool(find(frames[:1], Place.BACKWARD))


def is_autograd_thread(node: Node) -> bool:
    # A thread that a hook starts inherits the name.
    return node.thread.os_name.startswith(AUTOGRAD_THREAD_PREFIX) and not find(node.frames[-1:], Place.STARTS_THREAD)


def hook_threads(index: ThreadIndex, node: Node) -> list[Node]:
    """Return the autograd threads of a thread's process that are in Python code."""
    return [other for other in index.threads(node.process) if other.frames and is_autograd_thread(other)]


def backward_wait(index: ThreadIndex, node: Node) -> Wait | None:
    """Return the wait of a thread whose backward() has come to a hook."""
    sleeps = node.op in (Op.NATIVE, Op.UNKNOWN) and in_backward(node.frames) and not is_autograd_thread(node)
    return Wait(Op.BACKWARD, timeout=node.wait.timeout) if sleeps and hook_threads(index, node) else None


def whole_stack(index: ThreadIndex, node: Node) -> Frames:
    """Return a thread's frames. Those of an autograd thread go on with the call of backward() that it works for."""
    callers = (other for other in index.threads(node.process) if other.op is Op.BACKWARD)
    caller = next(callers, None) if is_autograd_thread(node) else None
    return (*node.frames, *caller.frames) if caller else node.frames
