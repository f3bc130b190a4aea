"""Follows the calls of a stack's functions through the job's objects, to see which locks and queues they act on.

This says who should end a wait, and may miss calls. What a thread cannot do is the question of `reach.py`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from hangdoctor.collect.cpython.code import LiveFrame
from hangdoctor.collect.cpython.evaluate import HeapDescriber
from hangdoctor.collect.cpython.expressions import Callee, Environment
from hangdoctor.collect.cpython.held_locks import HeldLocks
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.libraries.calls import POLLS, TRACED
from hangdoctor.libraries.frames import is_standard_library, package_of_file
from hangdoctor.model.frames import Call, Frame, Use
from hangdoctor.model.reach import Scope
from hangdoctor.model.waits import ResourceType
from hangdoctor.source.ast_facts import describe_call, make_call
from hangdoctor.source.cache import Sources
from hangdoctor.source.syntax import With, callee, own_calls, spell, statements_of

_MAX_DEPTH = 5
# For one stack.
_MAX_FUNCTIONS = 120
# For one frame.
_MAX_USES = 100
_WITH_VALUE = {*POLLS, "notify", "notify_all"}
_LOCKS = (ResourceType.LOCK, ResourceType.CONDITION, ResourceType.SEMAPHORE)


class Tracer:
    """Valid for one process in one sample."""

    def __init__(self, objects: HeapDescriber, sources: Sources) -> None:
        self._objects, self._sources, self._evaluator = objects, sources, objects.evaluator
        self._held = HeldLocks(objects.heap, objects.code, self._evaluator, sources, self._is_lock)
        self._entered: set[object] = set()

    def traced(
        self,
        frames: Sequence[Frame],
        live: Sequence[LiveFrame | None] = (),
        scopes: Sequence[Scope] = (),
        with_libraries: bool = False,
    ) -> tuple[Frame, ...]:
        """Return a stack with the uses and the locks of each of the user's frames, and on request of libraries'.

        The variables of a frame come from the live frame, else from a recorded scope, else from its caller's call.
        """
        self._entered.clear()
        found = list(frames)
        caller: tuple[Environment, int] | None = None
        for depth, frame in reversed(list(enumerate(frames))):
            wanted = frame.user or (with_libraries and not is_standard_library(frame.file))
            own = live[depth] if depth < len(live) else None
            environment = self._environment(frame, own, scopes, caller) if wanted else None
            if environment and environment.body:
                held = self._held.at(environment, frame.line, own)
                uses = [Use(frame.file, call, self._objects.resource(lock), call.line) for lock, call in held]
                found[depth] = replace(frame, uses=self._uses(environment), held=tuple(uses))
                caller = environment, frame.line
        return tuple(found)

    def uses_from(self, scope: Scope, with_globals: bool) -> tuple[Use, ...] | None:
        """Return the uses of a function that was started in a recorded scope; None if its source is not known."""
        self._entered.clear()
        environment = self._of_scope(scope if with_globals else replace(scope, globals=0))
        return self._uses(environment) if environment.body else None

    def uses_of(self, address: int) -> Iterator[Use]:
        """Yield the uses of a function or method that is called without telling arguments, as a signal handler is."""
        self._entered.clear()
        with suppress(Unreadable):
            owner, method = self._objects.bound_method(address)
            yield Use("", Call("", method, 0), self._objects.resource(owner))
        for target in self._evaluator.functions(address):
            if not is_standard_library(target.function.code.file):
                yield from self._uses(self._evaluator.enter(target, None, Environment("", None)))

    def _environment(
        self, frame: Frame, live: LiveFrame | None, scopes: Sequence[Scope], caller: tuple[Environment, int] | None
    ) -> Environment | None:
        if live:
            return self._objects.environment_of(live, frame.file)
        if frame.function_line is None:
            return None
        for scope in scopes:
            if (scope.file, scope.first_line) == (frame.file, frame.function_line):
                return self._of_scope(scope)
        if caller and (called := self._called_from(*caller, frame)):
            return called
        body = self._sources.function(frame.file, frame.function_line)
        return Environment(frame.file, body, self._objects.globals_of(frame.file))

    def _of_scope(self, scope: Scope) -> Environment:
        variables = {name: [address] for name, address in scope.variables.items()}
        return Environment(scope.file, self._sources.function(scope.file, scope.first_line), scope.globals, variables)

    def _called_from(self, caller: Environment, line: int, frame: Frame) -> Environment | None:
        for node in _calls(caller):
            if node.lineno <= line <= (node.end_lineno or line):
                for target in self._evaluator.callees(node.func, caller):
                    code = target.function.code
                    if (code.file, code.first_line) == (frame.file, frame.function_line):
                        return self._evaluator.enter(target, node, caller)
        return None

    def _uses(self, environment: Environment) -> tuple[Use, ...]:
        uses = {(use.file, use.call, use.resource, use.via): use for use in self._trace(environment, 0, 0)}
        return tuple(sorted(uses.values(), key=lambda use: not use.resource)[:_MAX_USES])

    def _trace(self, environment: Environment, via: int, depth: int) -> Iterator[Use]:
        """Yield the uses of a function and of the helpers that it calls. `via` is 0 in the frame's own function."""
        body = environment.body
        for statement in statements_of(body) if body else ():
            for item in statement.items if isinstance(statement, With) else ():
                yield from self._trace_with(item.context_expr, environment, via, depth)
            for node in own_calls(statement):
                yield from self._trace_call(node, environment, via or node.lineno, depth)

    def _trace_with(self, node: ast.expr, environment: Environment, via: int, depth: int) -> Iterator[Use]:
        assert environment.body
        via = via or node.lineno
        call = make_call(spell(node), "__enter__", node.lineno, environment.body)
        for manager in self._evaluator.objects(node, environment, every=True):
            if resource := self._objects.resource(manager):
                yield Use(environment.file, call, resource, via)
            for method in () if resource else ("__enter__", "__exit__"):
                yield from self._follow(self._evaluator.methods(manager, method), None, environment, via, depth)

    def _trace_call(self, node: ast.Call, environment: Environment, via: int, depth: int) -> Iterator[Use]:
        assert environment.body
        call, target = describe_call(node, environment.body), callee(node)
        if call and isinstance(target, ast.Attribute) and (call.method in TRACED or call.method in POLLS):
            receivers = self._evaluator.objects(target.value, environment, every=True)
            if not receivers and call.method in TRACED:
                yield Use(environment.file, call, "", via)
            for receiver in receivers:
                if resource := self._objects.resource(receiver):
                    asked = self._objects.value(receiver) if call.method in _WITH_VALUE else None
                    yield Use(environment.file, call, resource, via, asked)
        elif call:
            # `done = event.set`, and then `done()`.
            for address in self._evaluator.objects(target, environment, every=True):
                with suppress(Unreadable):
                    owner, method = self._objects.bound_method(address)
                    if method in TRACED and (resource := self._objects.resource(owner)):
                        yield Use(environment.file, replace(call, method=method), resource, via)
        yield from self._follow(self._evaluator.callees(target, environment, every=True), node, environment, via, depth)

    def _follow(
        self, targets: list[Callee], node: ast.Call | None, caller: Environment, via: int, depth: int
    ) -> Iterator[Use]:
        for target in targets if depth < _MAX_DEPTH else ():
            file = target.function.code.file
            if len(self._entered) < _MAX_FUNCTIONS and self._is_worth_following(file, caller.file):
                inside = self._evaluator.enter(target, node, caller, every=True)
                key = inside.body, via, tuple((name, *values) for name, values in inside.variables.items())
                if key not in self._entered:
                    self._entered.add(key)
                    yield from self._trace(inside, via, depth + 1)

    def _is_worth_following(self, file: str, caller: str) -> bool:
        """Follow the user's code, and a library within itself."""
        if self._sources.is_user_file(file):
            return True
        return not self._sources.is_user_file(caller) and package_of_file(file) == package_of_file(caller)

    def _is_lock(self, address: int) -> bool:
        return self._objects.resource_type(address) in _LOCKS


def _calls(environment: Environment) -> Iterator[ast.Call]:
    for statement in statements_of(environment.body) if environment.body else ():
        yield from own_calls(statement)
