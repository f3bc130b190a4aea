"""The lines at which a parent used each package before it forked. No event marks the start of a native thread."""

from __future__ import annotations

import ast
import sys
from collections.abc import Sequence

from hangdoctor.model.frames import Frame
from hangdoctor.source.cache import Sources
from hangdoctor.source.program import Program, Statement
from hangdoctor.source.syntax import called_name, own_calls, statements_of


def first_uses(program: Program, sources: Sources, child: Sequence[Frame]) -> dict[str, Frame]:
    """Return by package the likeliest line to have started its threads.

    That is the first to make the call that the child stands in, or else another of that function's calls. Failing
    that, it is the first call on one of the package's objects, the first to make one, or the first at all.
    """
    standing = [frame for frame in child if frame.user]
    stuck_in = {call.method for frame in standing[:1] for call in frame.calls}
    codes = filter(None, map(program.code_of, standing[:1]))
    nearby = {called_name(call) for code in codes for node in statements_of(code.body) for call in own_calls(node)}
    lines = {(frame.file, frame.line) for frame in standing}
    best: dict[str, tuple[tuple[bool, ...], Statement]] = {}
    for statement in program.so_far():
        origins = sources.origins(statement.code.file)
        for call in own_calls(statement.node) if origins else ():
            package = origins.package_of(call.func) if origins else ""
            name, is_on_object = called_name(call), bool(origins and origins.is_made_object(call.func))
            rank = (
                name in stuck_in,
                name in nearby and is_on_object,
                is_on_object,
                isinstance(statement.node, ast.Assign),
            )
            if package and package not in sys.stdlib_module_names and (package not in best or rank > best[package][0]):
                best[package] = rank, statement
    found = {}
    for package, (_, statement) in best.items():
        # Where both run the same function, the parent's own line is the one that called it.
        while statement.caller and (statement.code.file, statement.node.lineno) in lines:
            statement = statement.caller
        if not program.is_users_module(package):
            function = getattr(statement.code.body, "name", "<module>")
            found[package] = sources.frame(function, statement.code.file, statement.node.lineno, False)
    return found
