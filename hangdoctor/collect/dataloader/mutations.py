"""What a class's source says about an attribute that changed in a worker: which line writes it, and how it is used."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from hangdoctor.collect.dataloader.readers import Usage, find_reader
from hangdoctor.collect.dataloader.syntax import ADDS, REMOVES, Function, last_name, tree_of
from hangdoctor.model.dataloader import Change
from hangdoctor.model.frames import Frame

_BUILDERS = {"__init__", "__post_init__", "__setstate__", "__getstate__"}
_ENTRIES = {"__getitem__", "__getitems__", "__iter__", "__next__", "__call__", "forward"}
_REPORTS = re.compile(r"print|log\w*|debug|info|warn\w*|error|exception|write|format")
# Writes: `add` an entry, `accumulate` on the old value, `assign` on first use, `overwrite`, or `reset` by removing.
# Reads: `steer` what the dataset returns, or only `watch`, as logs and checks do.
_Kind = Literal["add", "accumulate", "assign", "overwrite", "reset", "steer", "watch"]


class _Use(NamedTuple):
    kind: _Kind
    frame: Frame


class _Method(NamedTuple):
    file: str
    owner: str
    node: Function


def explain_change(change: Change, attribute: str, classes: Sequence[tuple[str, str]], usage: Usage) -> Change:
    """Return the change with what the source of its owner's classes, given as (file, name), says about it."""
    classes = [(file.replace("\\", "/"), name) for file, name in classes]
    methods = [_Method(file, name, node) for file, name in classes for node in _methods(file, name)]
    fetching = _fetching_methods([method.node for method in methods])
    uses = [use for method in methods if method.node.name in fetching for use in _uses(method, attribute)]
    kinds = {use.kind for use in uses}
    write = _main_write(uses, change)
    # Calling `dataset.summary()` reads the attribute too.
    getters = {m.node.name for m in methods if m.node.name not in fetching | _BUILDERS and _only_reads(m, attribute)}
    checkpointed = any(method.node.name == "state_dict" for method in methods)
    return replace(
        change,
        frame=write.frame if write else None,
        accumulates=write is not None and write.kind == "accumulate",
        managed=checkpointed or "reset" in kinds or "overwrite" in kinds,
        steers="steer" in kinds,
        reader=find_reader({attribute, *getters}, classes, usage),
    )


def _main_write(uses: list[_Use], change: Change) -> _Use | None:
    """Return the write that best explains the change: one that adds entries, if entries were added."""
    likeliest = ("add", "accumulate") if change.grown else ("accumulate", "add")
    return next((use for kind in (*likeliest, "overwrite", "assign") for use in uses if use.kind == kind), None)


def _only_reads(method: _Method, attribute: str) -> bool:
    kinds = {use.kind for use in _uses(method, attribute)}
    return bool(kinds) and kinds <= {"steer", "watch"}


def _methods(file: str, name: str) -> list[Function]:
    tree = tree_of(file)
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef) and node.name == name] if tree else []
    return [node for owner in classes for node in owner.body if isinstance(node, Function)]


def _fetching_methods(methods: list[Function]) -> set[str]:
    """Return the names of the methods that fetching a sample can reach. The others are for the main process."""
    names = {method.name for method in methods} - _BUILDERS
    reached = names & _ENTRIES or names
    while True:
        bodies = (node for method in methods if method.name in reached for node in ast.walk(method))
        mentioned = {node.attr for node in bodies if isinstance(node, ast.Attribute)} & names
        if mentioned <= reached:
            return reached
        reached |= mentioned


def _uses(source: _Method, attribute: str) -> Iterator[_Use]:
    file, owner, method = source
    # `self.__count` is stored as `_Owner__count`.
    attributes = {attribute, attribute.removeprefix(f"_{owner.lstrip('_')}")}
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
        kind = _kind(chain, builds_on_itself, is_lazy=_is_lazy_setup(chain[-1], parents))
        frame = Frame(f"{owner}.{method.name}", file, node.lineno)
        yield _Use(kind, frame)
        if last_name(chain[1]) == "setdefault" and not isinstance(chain[-1], ast.Expr):
            yield _Use("steer", frame)


def _chain(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> list[ast.AST]:
    """Return a node and those around it, up to its statement."""
    chain = [node]
    while not isinstance(chain[-1], ast.stmt):
        chain.append(parents[chain[-1]])
    return chain


def _kind(chain: list[ast.AST], builds_on_itself: bool, is_lazy: bool) -> _Kind:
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
    if isinstance(outer, ast.Attribute) and outer.attr in ADDS | REMOVES:
        if outer.attr in REMOVES:
            return "reset"
        return "accumulate" if builds_on_itself else "add"
    return "steer" if _steers(chain, builds_on_itself) else "watch"


def _is_lazy_setup(statement: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    guard = parents.get(statement)
    return isinstance(guard, ast.If) and bool(re.search(r"is None$|^not hasattr", ast.unparse(guard.test)))


def _steers(chain: list[ast.AST], builds_on_itself: bool) -> bool:
    statement = chain[-1]
    if builds_on_itself and isinstance(statement, ast.Assign):
        return False
    if any(isinstance(node, ast.Call) and _REPORTS.fullmatch(last_name(node.func)) for node in chain):
        return False
    if any(isinstance(node, ast.JoinedStr) for node in chain):
        return False
    if isinstance(statement, ast.If):
        # A test such as `count % 100 == 0` is for logging or clean-up, and so is one whose branch sets no value.
        periodic = any(isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) for node in chain)
        return not periodic and any(_decides(node) for node in statement.body)
    return isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.For) or any(
        isinstance(node, ast.Yield | ast.YieldFrom) or (isinstance(node, ast.Call) and _is_seeding(node))
        for node in chain
    )


def _is_seeding(call: ast.Call) -> bool:
    return last_name(call.func) in ("seed", "manual_seed", "shuffle", "set_epoch")


def _decides(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):
        return any(isinstance(target, ast.Name) for target in statement.targets)
    return isinstance(statement, ast.Return) and statement.value is not None
