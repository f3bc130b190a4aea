"""Python stacks and objects that a process hands over itself, where it cannot be read from outside."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.probe_reader.client import ask
from hangdoctor.collect.stacks.raw import MAX_FRAMES, Question, RawFrame, RawThread
from hangdoctor.libraries.registry import FIELDS, VARIABLES
from hangdoctor.model.frames import Value
from hangdoctor.redact import mask
from hangdoctor.source.syntax import parse

_OUTER_FRAMES = 50


class _Frame(NamedTuple):
    file: str
    line: int
    function: str
    height: int
    variables: list[str]


class _Thread(msgspec.Struct):
    ident: int
    tid: int | None
    name: str
    frames: list[_Frame]
    runs_on: int | None


class InProcessStacks:
    """One process's stacks at one moment, and the way to ask about them."""

    def __init__(self, channel: Channel, pid: int, threads: list[_Thread]) -> None:
        self._channel, self._pid = channel, pid
        self._frames = {thread.ident: thread.frames for thread in threads}
        self.stacks = [RawThread(t.ident, t.tid, t.name, False, list(map(_raw, t.frames)), t.runs_on) for t in threads]

    def describe(self, questions: Sequence[Question]) -> list[Value | None]:
        asked = []
        for question in questions:
            frame = self._frames[question.thread.ident][question.depth]
            place, expression = (frame.line, frame.function), _compiled(question.expression)
            asked.append((question.thread.ident, frame.height, place, expression, question.literal))
        answers = ask(self._channel, "values", {self._pid: (FIELDS, asked)}, list[Value | None])
        return [value and _masked(value) for value in answers.get(self._pid) or [None] * len(asked)]


def request_stacks(channel: Channel, pids: Collection[int], with_questions: bool = True) -> dict[int, InProcessStacks]:
    """Return the stacks of those processes that answer."""
    limits = (MAX_FRAMES - _OUTER_FRAMES, _OUTER_FRAMES, list(VARIABLES))
    answers = ask(channel, "stacks", dict.fromkeys(pids, limits), list[_Thread], follows=with_questions)
    return {pid: InProcessStacks(channel, pid, threads) for pid, threads in answers.items() if threads is not None}


def _raw(frame: _Frame) -> RawFrame:
    return RawFrame(frame.function, frame.file.replace("\\", "/"), frame.line, dict.fromkeys(frame.variables, 0))


def _masked(value: Value) -> Value:
    fields = {name: mask(found) if isinstance(found, str) else found for name, found in value.fields.items()}
    return replace(value, text=value.text and mask(value.text), fields=fields)


def _compiled(expression: str) -> object:
    tree = parse(expression)
    statement = tree.body[0] if tree and tree.body else None
    return _steps(statement.value) if isinstance(statement, ast.Expr) else None


def _steps(node: ast.expr) -> object:
    match node:
        case ast.Name(id=name):
            return "name", name
        case ast.Constant(value=int() | str() as key):
            return "constant", key
        case ast.Attribute(value=value, attr=name):
            return "attribute", _steps(value), name
        case ast.Call(func=ast.Attribute(value=value, attr="get_lock")):
            return "attribute", _steps(value), "_lock"
        case ast.Subscript(value=value, slice=index):
            return "item", _steps(value), _steps(index)
    return None
