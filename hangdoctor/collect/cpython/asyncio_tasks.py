"""Where the tasks of an idle asyncio loop are suspended (Python 3.11+). No thread's stack shows that."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.collect.stacks.raw import RawFrame, RawThread

MAX_TASKS = 64
_MAX_DEPTH = 30
# Members are found by what they point to, which holds from version to version while their offsets do not.
_SEARCHED_WORDS = 28
_CODE_MEMBERS = ["tuple", "bytes", "str", "str", "str", "bytes"]
_SUSPENDABLE = ("coroutine", "generator", "async_generator")


def suspended_tasks(heap: Heap, modules: int | None, thread: RawThread) -> list[RawThread]:
    """Return each waiting task of the thread's loop as a stack. The one that the loop runs for comes first."""
    frames = {frame.function.rpartition(".")[2]: frame for frame in thread.frames if "/asyncio/" in frame.file}
    is_idle = thread.frames and thread.frames[0].file.endswith("/selectors.py") and "_run_once" in frames
    if heap.minor_version < 11 or not is_idle:
        return []
    loop = frames["_run_once"].variables.get("self")
    awaited = frames["run_until_complete"].variables.get("future") if "run_until_complete" in frames else None
    tasks = [awaited] if awaited else []
    with suppress(Unreadable):
        tasks += islice(_all_tasks(heap, modules, awaited), 4 * MAX_TASKS)
    found = []
    for task in dict.fromkeys(tasks):
        with suppress(Unreadable):
            if heap.memory.word(task + 16) == loop and (stack := _stack(heap, task)):
                name = stack[-1].function.rpartition(".")[2]
                found.append(RawThread(task, None, name, False, stack, runs_on=thread.ident))
    return found[:MAX_TASKS]


def _all_tasks(heap: Heap, modules: int | None, known: int | None) -> Iterator[int]:
    word = heap.memory.word
    if heap.minor_version >= 14 and known:
        # 3.14 keeps tasks in a ring that runs through each of them (gh-128002).
        offset = next((o for o in range(16, 8 * _SEARCHED_WORDS, 8) if _is_ring(heap, known + o)), None)
        link = word(known + offset) if offset else 0
        while offset and link != known + offset:
            yield link - offset
            link = word(link)
    elif modules:
        name = "_all_tasks" if heap.minor_version == 11 else "_scheduled_tasks"
        references = heap.attribute(heap.attribute(heap.item(modules, "asyncio.tasks"), name), "data")
        mask, table = heap.memory.unpack("qQ", references + 32)
        for reference in filter(None, heap.memory.unpack(f"{2 * min(mask + 1, 4096)}Q", table)[::2]):
            if _type_name(heap, reference) == "weakref.ReferenceType":
                yield word(reference + 16)


def _is_ring(heap: Heap, link: int) -> bool:
    try:
        return heap.memory.word(heap.memory.word(link) + 8) == link
    except Unreadable:
        return False


def _stack(heap: Heap, task: int) -> list[RawFrame]:
    words = heap.memory.unpack(f"{_SEARCHED_WORDS}Q", task)
    position = next((n for n, word in enumerate(words) if _type_name(heap, word) == "coroutine"), 0)
    # The future that it waits for stands before its coroutine. A task without one is done or about to run.
    if not position or not words[position - 1]:
        return []
    frames: list[RawFrame] = []
    awaited = words[position]
    while len(frames) < _MAX_DEPTH:
        if _type_name(heap, awaited) == "async_generator_asend":
            awaited = heap.memory.word(awaited + 16)
        if _type_name(heap, awaited) not in _SUSPENDABLE:
            break
        frame, awaited = _frame(heap, awaited)
        frames.insert(0, frame)
    return frames


def _frame(heap: Heap, coroutine: int) -> tuple[RawFrame, int]:
    """Return a suspended coroutine's frame, and what it awaits: the top of its value stack."""
    memory, minor = heap.memory, heap.minor_version
    words = memory.unpack(f"{_SEARCHED_WORDS}Q", coroutine)
    # Since 3.14 the low bit of a frame's reference is a tag.
    code = next((word & ~1 for word in words if _type_name(heap, word & ~1) == "code"), 0)
    first = code + memory.word(memory.word(code + 8) + 32)
    end = first + 2 * memory.word(code + 16)
    at = next((n for n, word in enumerate(words[:-1]) if first <= word < end), None)
    members = memory.unpack(f"{_SEARCHED_WORDS}Q", code)
    kinds = [_type_name(heap, member) for member in members]
    start = next((n for n in range(len(kinds)) if kinds[n : n + 6] == _CODE_MEMBERS), None)
    if at is None or start is None:
        raise Unreadable
    names, _, file, _, function, table = members[start : start + 6]
    base = coroutine + 8 * (at + (3 if minor >= 14 else 2))
    count = (words[at + 1] - base) // 8 if minor >= 14 else words[at + 1] & 0xFFFFFFFF
    if not 0 < count < 4096:
        raise Unreadable
    slots = [slot & ~1 for slot in memory.unpack(f"{count}Q", base)]
    variables = {heap.string(name): slot for name, slot in zip(heap.items(names), slots, strict=False) if slot}
    (first_line,) = memory.unpack("i", code + (72 if minor == 11 else 68))
    line = line_of(memory.read(table + 32, memory.word(table + 16)), first_line, (words[at] - first) // 2)
    return RawFrame(heap.string(function), heap.string(file, 4096), line, variables), slots[-1]


def line_of(table: bytes, first_line: int, instruction: int) -> int:
    """Return the line of an instruction, from a code object's `co_linetable`."""
    line, covered = first_line, 0
    # Only the first byte of an entry has its top bit set.
    for position, byte in enumerate(table):
        if byte & 128:
            form = byte >> 3 & 15
            line += _signed_varint(table, position + 1) if form in (13, 14) else form - 10 if 10 <= form <= 12 else 0
            covered += (byte & 7) + 1
            if covered > instruction:
                return line
    raise Unreadable


def _signed_varint(table: bytes, position: int) -> int:
    value = 0
    for place, byte in enumerate(table[position : position + 6]):
        value |= (byte & 63) << 6 * place
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1


def _type_name(heap: Heap, address: int) -> str:
    try:
        return heap.type_name(address)
    except Unreadable:
        return ""
