"""Answers questions about a frame's variables from the process's memory."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

from hangdoctor.collect.cpython.asyncio_tasks import suspended_tasks
from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.collect.stacks.raw import Fields, Question, RawFrame, RawThread
from hangdoctor.model.frames import Value
from hangdoctor.redact import mask
from hangdoctor.source.ast_facts import parse

_MEMBERS = {
    ("_thread.lock", "@handle"): 16,
    ("_thread.RLock", "@handle"): 16,
    ("_thread.RLock", "@owner"): 24,
    ("_multiprocessing.SemLock", "@handle"): 16,
}


class HeapDescriber:
    """Follows names, attributes and subscripts. Closure variables are out of reach."""

    def __init__(self, heap: Heap, fields: Fields, modules: int | None) -> None:
        self._heap = heap
        self._fields = fields
        self._modules = modules
        self._module_of_file: dict[str, int | None] = {}
        self._described: dict[int, Value] = {}

    def describe(self, questions: Sequence[Question]) -> list[Value | None]:
        self._locate_modules({id(question.thread): question.thread for question in questions}.values())
        return [self._answer(question) for question in questions]

    def tasks(self, threads: Sequence[RawThread]) -> list[RawThread]:
        """Return the suspended asyncio tasks of some threads' loops."""
        self._locate_modules(threads)
        return [task for thread in threads for task in suspended_tasks(self._heap, self._modules, thread)]

    def _locate_modules(self, threads: Iterable[RawThread]) -> None:
        for address in (a for thread in threads for frame in thread.frames for a in frame.variables.values()):
            if self._modules is not None:
                return
            with suppress(Unreadable):
                self._modules = self._heap.modules_from(address)

    def _answer(self, question: Question) -> Value | None:
        heap, frame = self._heap, question.thread.frames[question.depth]
        try:
            address = heap.unwrapped(self._evaluate(_expression(question.expression), frame))
            if question.literal and heap.is_a(address, "int"):
                return Value(address, "int", number=heap.integer(address))
            if question.literal and heap.is_a(address, "str"):
                return Value(address, "str", text=mask(heap.string(address)))
            if address not in self._described:
                self._described[address] = self._value(address)
            return self._described[address]
        except Unreadable:
            return None

    def _evaluate(self, node: ast.expr | None, frame: RawFrame) -> int:
        heap = self._heap
        match node:
            case ast.Name(id=name) if name in frame.variables:
                return heap.unwrapped(frame.variables[name])
            case ast.Name(id=name):
                return heap.attribute(self._module(frame.file), name)
            case ast.Attribute(value=value, attr=name):
                return heap.attribute(self._evaluate(value, frame), name)
            case ast.Call(func=ast.Attribute(value=value, attr="get_lock")):
                return heap.attribute(self._evaluate(value, frame), "_lock")
            case ast.Subscript(value=value, slice=ast.Constant(value=int() | str() as key)):
                return heap.item(self._evaluate(value, frame), key)
            case ast.Subscript(value=value, slice=index):
                found = self._evaluate(index, frame)
                subscript = heap.integer(found) if heap.is_a(found, "int") else heap.string(found)
                return heap.item(self._evaluate(value, frame), subscript)
        raise Unreadable

    def _value(self, address: int) -> Value:
        # Hugging Face's `multiprocess` is a copy of multiprocessing.
        lineage = [name.replace("multiprocess.", "multiprocessing.") for name in self._heap.lineage(address)]
        if not lineage:
            raise Unreadable
        known = next((name for name in lineage if name in self._fields), lineage[0])
        fields: dict[str, int | str | tuple[int, ...]] = {}
        for name, path in self._fields.get(known, {}).items():
            with suppress(Unreadable):
                fields[name] = self._follow(address, path.split("."))
        return Value(address, known, fields=fields)

    def _follow(self, address: int, steps: list[str]) -> int | str | tuple[int, ...]:
        heap = self._heap
        for position, step in enumerate(steps):
            if step.startswith("@"):
                offset = _MEMBERS.get((heap.type_name(address).replace("multiprocess.", "multiprocessing."), step))
                if offset is None:
                    raise Unreadable
                return heap.memory.word(address + offset)
            address = heap.attribute(address, step.rstrip("[]#"))
            if step.endswith("#"):
                return heap.length(address)
            if step.endswith("[]"):
                found = (self._follow(item, steps[position + 1 :]) for item in heap.items(address))
                return tuple(number for number in found if isinstance(number, int))
        if heap.type_name(address) == "NoneType":
            raise Unreadable
        if heap.is_a(address, "str"):
            return mask(heap.string(address))
        return heap.integer(address) if heap.is_a(address, "int") else address

    def _module(self, file: str) -> int:
        if file not in self._module_of_file:
            self._module_of_file[file] = self._find_module(file)
        if (module := self._module_of_file[file]) is None:
            raise Unreadable
        return module

    def _find_module(self, file: str) -> int | None:
        if self._modules is None:
            return None
        parts = file.removesuffix(".py").removesuffix("/__init__").split("/")
        for name in ("__main__", "__mp_main__", *(".".join(parts[-count:]) for count in range(1, 7))):
            with suppress(Unreadable):
                module = self._heap.item(self._modules, name)
                if self._heap.string(self._heap.attribute(module, "__file__"), 4096) == file:
                    return module
        return None


@lru_cache(maxsize=1024)
def _expression(text: str) -> ast.expr | None:
    tree = parse(text)
    statement = tree.body[0] if tree and tree.body else None
    return statement.value if isinstance(statement, ast.Expr) else None
