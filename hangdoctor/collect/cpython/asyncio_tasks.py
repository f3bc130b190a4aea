"""Where the tasks of an idle asyncio loop are suspended (Python 3.11+). No thread's stack shows that."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from hangdoctor.collect.cpython.code import CodeReader
from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.collect.stacks.raw import RawFrame, RawThread

MAX_TASKS = 64
_MAX_DEPTH = 30
# A task's members are in no header and move within a version, so they are found by what they point to.
_SEARCHED_WORDS = 28
_SUSPENDABLE = ("coroutine", "generator", "async_generator")


def suspended_tasks(heap: Heap, code: CodeReader, modules: int | None, thread: RawThread) -> list[RawThread]:
    """Return each waiting task of the thread's loop as a stack. The one that the loop runs for comes first."""
    frames = {frame.function.rpartition(".")[2]: frame for frame in thread.frames if "/asyncio/" in frame.file}
    is_idle = thread.frames and thread.frames[0].file.endswith("/selectors.py") and "_run_once" in frames
    if not heap.layout.task_registry or not is_idle:
        return []
    loop = frames["_run_once"].variables.get("self")
    awaited = frames["run_until_complete"].variables.get("future") if "run_until_complete" in frames else None
    tasks = [awaited] if awaited else []
    with suppress(Unreadable):
        tasks += islice(_all_tasks(heap, modules, awaited), 4 * MAX_TASKS)
    found = []
    for task in dict.fromkeys(tasks):
        with suppress(Unreadable):
            if heap.memory.word(task + heap.layout.task_loop) == loop and (stack := _stack(heap, code, task)):
                name = stack[-1].function.rpartition(".")[2]
                found.append(RawThread(task, None, name, False, stack, runs_on=thread.ident))
    return found[:MAX_TASKS]


def _all_tasks(heap: Heap, modules: int | None, known: int | None) -> Iterator[int]:
    word, layout = heap.memory.word, heap.layout
    if layout.tasks_in_ring and known:
        # 3.14 keeps tasks in a ring that runs through each of them (gh-128002).
        offset = next((o for o in range(16, 8 * _SEARCHED_WORDS, 8) if _is_ring(heap, known + o)), None)
        link = word(known + offset) if offset else 0
        while offset and link != known + offset:
            yield link - offset
            link = word(link)
    elif modules:
        references = heap.attribute(heap.attribute(heap.item(modules, "asyncio.tasks"), layout.task_registry), "data")
        _, mask, table = heap.memory.unpack(layout.set_format, references)
        for reference in filter(None, heap.memory.unpack(f"{2 * min(mask + 1, 4096)}Q", table)[::2]):
            if _type_name(heap, reference) == "weakref.ReferenceType":
                yield heap.memory.unpack(layout.weak_format, reference)[0]


def _is_ring(heap: Heap, link: int) -> bool:
    try:
        return heap.memory.word(heap.memory.word(link) + 8) == link
    except Unreadable:
        return False


def _stack(heap: Heap, code: CodeReader, task: int) -> list[RawFrame]:
    words = heap.memory.unpack(f"{_SEARCHED_WORDS}Q", task)
    position = next((n for n, word in enumerate(words) if _type_name(heap, word) == "coroutine"), 0)
    # The future that it waits for stands before its coroutine. A task without one is done or about to run.
    if not position or not words[position - 1]:
        return []
    frames: list[RawFrame] = []
    awaited = words[position]
    while len(frames) < _MAX_DEPTH:
        # The second is what `coroutine.__await__()` returns, as a library's own awaitable passes it on.
        if _type_name(heap, awaited) in ("async_generator_asend", "coroutine_wrapper"):
            awaited = heap.memory.word(awaited + heap.layout.asend_generator)
        if _type_name(heap, awaited) not in _SUSPENDABLE:
            break
        frame, awaited = _frame(heap, code, awaited)
        frames.insert(0, frame)
    return frames


def _frame(heap: Heap, code: CodeReader, coroutine: int) -> tuple[RawFrame, int]:
    """Return a suspended coroutine's frame, and what it awaits, which is at the top of its value stack."""
    memory, layout = heap.memory, heap.layout
    frame, address = code.generator_frame(coroutine), coroutine + layout.generator_frame
    if layout.stack_top_is_pointer:
        top = memory.word(address + layout.frame_stack_top)
    else:
        top = address + layout.frame_variables + 8 * memory.unpack("i", address + layout.frame_stack_top)[0]
    if not 0 <= top - frame.stack <= 8 * frame.code.stack_size:
        raise Unreadable
    (awaited,) = code.references(top + 8 * layout.awaited_slot, 1)
    return RawFrame(frame.code.name, frame.code.file, code.lines([frame])[0], frame.variables), awaited


def _type_name(heap: Heap, address: int) -> str:
    try:
        return heap.type_name(address)
    except Unreadable:
        return ""
