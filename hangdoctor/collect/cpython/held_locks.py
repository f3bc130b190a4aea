"""The locks that a function has taken by some line, also through helpers, context managers and ExitStack."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from hangdoctor.collect.cpython.code import CodeReader, LiveFrame
from hangdoctor.collect.cpython.expressions import Callee, Environment, Evaluator
from hangdoctor.collect.cpython.heap import BUILTIN_FUNCTIONS, Heap
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.model.frames import Call
from hangdoctor.source.ast_facts import make_call
from hangdoctor.source.cache import Sources
from hangdoctor.source.syntax import Body, With, blocks_around, own_calls, spell, statements_of

_MAX_DEPTH = 3
_MAX_CALLS = 200
_AT_THE_END = 1 << 30
# Besides the slots of its open blocks, the value stack may hold the state of an exception.
_SPARE_SLOTS = 8
# Workers and the threads of a crowd all ask for the same few lines.
_blocks_around = lru_cache(maxsize=1024)(blocks_around)


class Taken(NamedTuple):
    lock: int
    # The call or `with` of the function itself that took it.
    call: Call


class HeldLocks:
    def __init__(
        self, heap: Heap, code: CodeReader, evaluator: Evaluator, sources: Sources, is_lock: Callable[[int], bool]
    ) -> None:
        self._heap, self._code, self._evaluator, self._sources, self._is_lock = heap, code, evaluator, sources, is_lock
        self._calls_left = 0

    def at(self, environment: Environment, line: int, frame: LiveFrame | None) -> list[Taken]:
        """Return the locks that one function has taken, and not released, on its way to a line."""
        self._calls_left = _MAX_CALLS
        return [Taken(*pair) for pair in self._taken(environment, line, frame, 0, set()).items()]

    def _taken(
        self, environment: Environment, line: int, frame: LiveFrame | None, depth: int, released: set[int]
    ) -> dict[int, Call]:
        """`released` gets the locks that the function lets go of without having taken them."""
        body = environment.body
        if body is None or depth > _MAX_DEPTH:
            return {}
        taken: dict[int, Call] = {}
        blocks = _blocks_around(body, line)
        open_blocks = [block for block in blocks if isinstance(block, With)]
        managers = iter(self._entered_objects(frame, blocks) if frame else ())
        for statement in statements_of(body):
            if statement.lineno >= line and statement not in open_blocks:
                break
            for item in statement.items if isinstance(statement, With) and statement in open_blocks else ():
                site = _entered_through(item, statement)
                call = make_call(spell(site), "__enter__", site.lineno, body)
                locks = self._on_entering(item.context_expr, next(managers, None), environment, depth, released)
                taken.update(dict.fromkeys(locks, call))
            if not isinstance(statement, With) and not _is_in_other_branch(body, statement, blocks):
                for node in own_calls(statement):
                    self._on_call(node, environment, open_blocks, depth, taken, released)
        return taken

    def _on_call(
        self,
        node: ast.Call,
        environment: Environment,
        open_blocks: list[With],
        depth: int,
        taken: dict[int, Call],
        released: set[int],
    ) -> None:
        self._calls_left -= 1
        if self._calls_left < 0 or environment.body is None:
            return
        method = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        receiver = node.func.value if isinstance(node.func, ast.Attribute) else node.func
        locks = self._locks(receiver, environment) if method in ("acquire", "release") else []
        call = make_call(spell(receiver), "acquire", node.lineno, environment.body)
        freed = set(locks) if method == "release" else set()
        if method == "acquire" and locks:
            taken.update(dict.fromkeys(locks, call))
        elif method == "enter_context" and node.args and not _has_closed(environment.body, node, open_blocks):
            call = make_call(spell(node.args[0]), "__enter__", node.lineno, environment.body)
            taken.update(dict.fromkeys(self._on_entering(node.args[0], None, environment, depth, freed), call))
        elif not locks:
            for callee in filter(self._is_users, self._evaluator.callees(node.func, environment)):
                if not callee.function.code.is_generator:
                    inside = self._evaluator.enter(callee, node, environment)
                    taken.update(dict.fromkeys(self._taken(inside, _AT_THE_END, None, depth + 1, freed), call))
        for lock in freed:
            if taken.pop(lock, None) is None:
                released.add(lock)

    def _on_entering(
        self, node: ast.expr, manager: int | None, environment: Environment, depth: int, released: set[int]
    ) -> Iterator[int]:
        """Yield the locks that `with node:` takes. `manager` is its object, if the frame showed that."""
        if isinstance(node, ast.Call) and not self._is_generator_manager(manager):
            for callee in self._evaluator.callees(node.func, environment):
                if callee.function.code.is_generator and self._is_users(callee):
                    inside = self._evaluator.enter(callee, node, environment)
                    yield from self._taken(inside, _yield_line(inside.body), None, depth + 1, released)
        for entered in [manager] if manager else self._evaluator.objects(node, environment):
            with suppress(Unreadable):
                yield from self._inside_manager(entered, environment, depth, released)

    def _inside_manager(self, manager: int, caller: Environment, depth: int, released: set[int]) -> Iterator[int]:
        if self._is_lock(manager):
            yield manager
        elif self._is_generator_manager(manager):
            frame = self._code.generator_frame(self._heap.attribute(manager, "gen"))
            body = self._sources.function(frame.code.file, frame.code.first_line)
            variables = {name: [value] for name, value in frame.variables.items()}
            inside = Environment(frame.code.file, body, frame.globals, variables)
            yield from self._taken(inside, _yield_line(body), frame, depth + 1, released)
        elif "contextlib.ExitStack" in self._heap.lineage(manager):
            # Its own list also has what earlier rounds of a loop entered, which the source does not show.
            callbacks = self._heap.attribute(manager, "_exit_callbacks")
            for entry in self._heap.contents(callbacks, "collections.deque", _MAX_CALLS) if depth < _MAX_DEPTH else ():
                entered = self._heap.unwrapped(self._heap.items(entry)[-1])
                yield from self._inside_manager(entered, caller, depth + 1, released)
        else:
            for callee in self._evaluator.methods(manager, "__enter__"):
                yield from self._taken(
                    self._evaluator.enter(callee, None, caller), _AT_THE_END, None, depth + 1, released
                )

    def _entered_objects(self, frame: LiveFrame, blocks: list[ast.stmt]) -> list[int]:
        """Return the object of each open `with`, outermost first. Python keeps its `__exit__` on the value stack."""
        heap, found = self._heap, []
        count = sum(len(block.items) for block in blocks if isinstance(block, ast.With))
        if not count or any(isinstance(block, ast.AsyncWith) for block in blocks):
            return []
        in_blocks = heap.layout.slots_per_with * count + heap.layout.slots_per_for * len(blocks)
        with suppress(Unreadable):
            slots = self._code.value_stack(frame, in_blocks + _SPARE_SLOTS)
            for slot, following in pairwise(slots):
                with suppress(Unreadable):
                    kind = heap.type_name(slot)
                    if kind in ("method", *BUILTIN_FUNCTIONS):
                        found.append(heap.unwrapped(slot))
                    elif kind in ("function", "method_descriptor"):
                        # 3.14 keeps the function and its object side by side.
                        found.append(following)
        return found[:count] if len(found) >= count else []

    def _is_generator_manager(self, manager: int | None) -> bool:
        with suppress(Unreadable):
            return bool(manager and "contextlib._GeneratorContextManager" in self._heap.lineage(manager))
        return False

    def _locks(self, node: ast.expr, environment: Environment) -> list[int]:
        return [address for address in self._evaluator.objects(node, environment) if self._is_lock(address)]

    def _is_users(self, callee: Callee) -> bool:
        return self._sources.is_user_file(callee.function.code.file)


def _yield_line(body: Body | None) -> int:
    return min((node.lineno for node in ast.walk(body) if isinstance(node, ast.Yield)), default=0) if body else 0


def _entered_through(item: ast.withitem, block: ast.stmt) -> ast.expr:
    """Return what a `with` enters: its own expression, or for an ExitStack what the block first hands to that."""
    method = item.optional_vars and f"{spell(item.optional_vars)}.enter_context"
    for node in ast.walk(block) if method else ():
        if isinstance(node, ast.Call) and node.args and spell(node.func) == method:
            return node.args[0]
    return item.context_expr


def _has_closed(body: Body, call: ast.Call, open_blocks: list[With]) -> bool:
    """Return whether the `with` block that an `enter_context` call stands in has been left."""
    return any(isinstance(block, With) and block not in open_blocks for block in _blocks_around(body, call.lineno))


def _is_in_other_branch(body: Body, statement: ast.stmt, blocks: list[ast.stmt]) -> bool:
    """Return whether a statement is in an `if` that ends by leaving, so that it is not on the way to later lines."""
    for block in _blocks_around(body, statement.lineno):
        if isinstance(block, ast.If) and block not in blocks and statement.lineno <= block.body[-1].lineno:
            return isinstance(block.body[-1], ast.Return | ast.Raise | ast.Continue | ast.Break)
    return False
