"""What a class's source says about an attribute that changed in a worker: where, how, and whether anything cares."""

from __future__ import annotations

import ast
import os
import re
import tokenize
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from hangdoctor.model.dataloader import Change
from hangdoctor.model.frames import Frame, is_user_file
from hangdoctor.source.syntax import parse

_MAX_BYTES = 2 << 20
_ADDS = {"add", "append", "appendleft", "extend", "insert", "setdefault", "update"}
_REMOVES = {"clear", "discard", "pop", "popitem", "popleft", "remove", "fill", "fill_", "zero_"}
_BUILDERS = {"__init__", "__post_init__", "__setstate__", "__getstate__"}
_ENTRIES = {"__getitem__", "__getitems__", "__iter__", "__next__", "__call__", "forward"}
_REPORTS = re.compile(r"print|log\w*|debug|info|warn\w*|error|exception|write|format")
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Role = Literal["add", "accumulate", "assign", "overwrite", "reset", "steer", "watch"]


class _Use(NamedTuple):
    role: _Role
    frame: Frame


def explain_change(change: Change, attribute: str, classes: Sequence[tuple[str, str]], scripts: list[str]) -> Change:
    """Return the change with the facts from the classes, given as (file, name), and from the scripts that use them."""
    classes = [(file.replace("\\", "/"), name) for file, name in classes]
    methods = [(file, name, method) for file, name in classes for method in _methods(file, name)]
    fetching = _fetching_methods([method for _, _, method in methods])
    uses = [
        use
        for file, name, method in methods
        if method.name in fetching
        for use in _uses(method, {attribute, attribute.removeprefix(f"_{name.lstrip('_')}")}, file, name)
    ]
    order = ("add", "accumulate") if change.grown else ("accumulate", "add")
    found = next((use for role in (*order, "overwrite", "assign") for use in uses if use.role == role), None)
    roles = {use.role for use in uses}
    files = dict.fromkeys([*scripts, *(file for file, _ in classes)])
    names = {name for _, name in classes}
    # Calling `dataset.summary()` reads it too.
    views = {attribute} | {
        method.name
        for file, name, method in methods
        if method.name not in fetching | _BUILDERS
        and (own := {use.role for use in _uses(method, {attribute}, file, name)})
        and own <= {"steer", "watch"}
    }
    return replace(
        change,
        frame=found.frame if found else None,
        accumulates=found is not None and found.role == "accumulate",
        managed=bool(roles & {"reset", "overwrite"}) or any(method.name == "state_dict" for _, _, method in methods),
        steers="steer" in roles,
        reader=next((reader for file in files for reader in _readers(file, views, names)), None),
    )


@lru_cache(maxsize=4)
def _tree(file: str) -> ast.Module | None:
    try:
        if not os.path.isfile(file) or os.path.getsize(file) > _MAX_BYTES:
            return None
        with tokenize.open(file) as text:
            return parse(text.read())
    except (OSError, SyntaxError, ValueError):
        return None


def _methods(file: str, name: str) -> list[_Function]:
    tree = _tree(file)
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef) and node.name == name] if tree else []
    return [node for owner in classes for node in owner.body if isinstance(node, _Function)]


def _fetching_methods(methods: list[_Function]) -> set[str]:
    """Return the names of those that fetching can reach. A setter or `clear_cache` is for the main process to call."""
    names = {method.name for method in methods} - _BUILDERS
    reached = names & _ENTRIES or names
    while True:
        bodies = (node for method in methods if method.name in reached for node in ast.walk(method))
        mentioned = {node.attr for node in bodies if isinstance(node, ast.Attribute)} & names
        if mentioned <= reached:
            return reached
        reached |= mentioned


def _uses(method: _Function, attributes: set[str], file: str, owner: str) -> Iterator[_Use]:
    parameters = [*method.args.posonlyargs, *method.args.args]
    this = parameters[0].arg if parameters else ""

    def is_attribute(node: ast.AST) -> bool:
        if not isinstance(node, ast.Attribute):
            return False
        return node.attr in attributes and isinstance(node.value, ast.Name) and node.value.id == this

    parents = {child: node for node in ast.walk(method) for child in ast.iter_child_nodes(node)}
    aliases = {
        target.id
        for node in parents
        if isinstance(node, ast.Assign) and is_attribute(node.value)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    mentions = [node for node in parents if isinstance(node, ast.Attribute) and is_attribute(node)]
    aliased = [node for node in parents if isinstance(node, ast.Name) and node.id in aliases]
    for node in sorted([*mentions, *aliased], key=lambda node: node.lineno):
        chain = _chain(node, parents)
        if isinstance(node, ast.Name) and not isinstance(chain[1], ast.Subscript | ast.Attribute):
            continue
        builds_on_itself = sum(map(is_attribute, ast.walk(chain[-1]))) > 1
        role = _role(chain, builds_on_itself, is_lazy=_is_lazy_setup(chain[-1], parents))
        frame = Frame(f"{owner}.{method.name}", file, node.lineno, is_user_file(file))
        yield _Use(role, frame)
        if _last_name(chain[1]) == "setdefault" and not isinstance(chain[-1], ast.Expr):
            yield _Use("steer", frame)


def _chain(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> list[ast.AST]:
    """Return a node and those around it, up to its statement."""
    chain = [node]
    while not isinstance(chain[-1], ast.stmt):
        chain.append(parents[chain[-1]])
    return chain


def _role(chain: list[ast.AST], builds_on_itself: bool, is_lazy: bool) -> _Role:
    statement = chain[-1]
    # Past subscripts: `self.cache[split][index]`.
    depth = 0
    while isinstance(outer := chain[depth + 1], ast.Subscript) and outer.value is chain[depth]:
        depth += 1
    context = getattr(chain[depth], "ctx", None)
    if isinstance(context, ast.Del):
        return "reset"
    if isinstance(context, ast.Store):
        if isinstance(statement, ast.AugAssign):
            return "accumulate"
        if depth:
            return "accumulate" if builds_on_itself else "add"
        if builds_on_itself:
            value = getattr(statement, "value", None)
            # `self.buffer = self.buffer[size:]` drops entries.
            return "reset" if isinstance(value, ast.Subscript | ast.ListComp | ast.DictComp) else "accumulate"
        return "assign" if is_lazy else "overwrite"
    if isinstance(outer, ast.Attribute) and outer.attr in _ADDS | _REMOVES:
        return "reset" if outer.attr in _REMOVES else "accumulate" if builds_on_itself else "add"
    return "steer" if _steers(chain, builds_on_itself) else "watch"


def _is_lazy_setup(statement: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    guard = parents.get(statement)
    return isinstance(guard, ast.If) and bool(re.search(r"is None$|^not hasattr", ast.unparse(guard.test)))


def _steers(chain: list[ast.AST], builds_on_itself: bool) -> bool:
    statement = chain[-1]
    if builds_on_itself and isinstance(statement, ast.Assign):
        return False
    if any(isinstance(node, ast.Call) and _REPORTS.fullmatch(_last_name(node.func)) for node in chain):
        return False
    if any(isinstance(node, ast.JoinedStr) for node in chain):
        return False
    if isinstance(statement, ast.If):
        # Every so many calls, or past a limit: housekeeping, unless the branch decides a value.
        periodic = any(isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) for node in chain)
        return not periodic and any(_decides(node) for node in statement.body)
    return isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.For) or any(
        isinstance(node, ast.Yield | ast.YieldFrom) or (isinstance(node, ast.Call) and _is_seeding(node))
        for node in chain
    )


def _is_seeding(call: ast.Call) -> bool:
    return _last_name(call.func) in ("seed", "manual_seed", "shuffle", "set_epoch")


def _decides(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):
        return any(isinstance(target, ast.Name) for target in statement.targets)
    return isinstance(statement, ast.Return) and statement.value is not None


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _readers(file: str, attributes: set[str], classes: set[str]) -> Iterator[Frame]:
    """Yield the lines outside the classes that read the attribute of what is plainly one of their instances."""
    tree = _tree(file)
    if tree is None:
        return
    instances = {"dataset"} | {
        _last_name(target)
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) and _last_name(node.value.func) in classes
        for target in node.targets
    }
    pending: list[tuple[ast.AST, str]] = [(tree, "<module>")]
    for node, function in pending:
        if _runs_in_workers(node, classes):
            continue
        if isinstance(node, ast.Attribute) and node.attr in _ADDS | _REMOVES:
            continue
        reads = isinstance(node, ast.Attribute) and node.attr in attributes and isinstance(node.ctx, ast.Load)
        if reads and isinstance(node, ast.Attribute) and _last_name(node.value) in instances - {""}:
            yield Frame(function, file, node.lineno, is_user_file(file))
        inner = node.name if isinstance(node, _Function) else function
        pending += [(child, inner) for child in ast.iter_child_nodes(node)]


def _runs_in_workers(node: ast.AST, classes: set[str]) -> bool:
    if isinstance(node, ast.ClassDef):
        methods = {method.name for method in node.body if isinstance(method, _Function)}
        return node.name in classes or bool(methods & {"__getitem__", "__iter__", "__call__"})
    if not isinstance(node, _Function):
        return False
    return "collate" in node.name or any(_last_name(call.func) == "get_worker_info" for call in _calls(node))


def _calls(node: ast.AST) -> Iterator[ast.Call]:
    return (child for child in ast.walk(node) if isinstance(child, ast.Call))
