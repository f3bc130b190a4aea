"""Finds a line of the main process that reads an attribute which changes only in the workers."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hangdoctor.collect.dataloader.aliases import Aliases, Holder
from hangdoctor.collect.dataloader.syntax import ADDS, REMOVES, Function, last_name, tree_of
from hangdoctor.libraries.known.torch_data import DATASET_ATTRIBUTE, WORKER_INFO_FUNCTION
from hangdoctor.model.frames import Frame

# A class with one of these is a dataset or a transform.
_FETCHING_METHODS = {"__getitem__", "__iter__", "__call__"}


class Usage(NamedTuple):
    """What the probe saw of how the attribute's owner is used. A place is a file and a line."""

    # The path from the dataset to the owner, such as `.vocabulary`; empty for the dataset itself.
    path: str
    # The user's files that made or iterated the loader.
    scripts: tuple[str, ...]
    loader_made_at: tuple[str, int] | None
    # Where the functions begin that the loader's collate_fn is made of.
    collate: frozenset[tuple[str, int]]


def find_reader(attributes: set[str], classes: Sequence[tuple[str, str]], usage: Usage) -> Frame | None:
    """Return a line outside the workers that reads any of the owner's attributes. Its classes are (file, name)."""
    files = dict.fromkeys([*usage.scripts, *(file for file, _ in classes)])
    trees = {file: tree for file in files if (tree := tree_of(file))}
    class_names = {name for _, name in classes}
    skipped = _worker_code(trees, class_names, usage.collate)
    reads = [read for file, tree in trees.items() for read in _reads(file, tree, attributes, skipped)]
    if not reads:
        return None
    aliases = Aliases(list(trees.values()))
    owner = aliases.reached_from(_known_holders(aliases, trees, class_names, usage))
    return next((frame for receiver, frame in reads if aliases.holder(receiver) in owner), None)


def _known_holders(aliases: Aliases, trees: dict[str, ast.Module], classes: set[str], usage: Usage) -> Iterator[Holder]:
    yield from (Holder("result", name) for name in classes)
    # For the dataset itself, this is `loader.dataset`.
    yield Holder("attribute", usage.path.rpartition(".")[2] or DATASET_ATTRIBUTE)
    is_dataset = set(usage.path.split(".")) <= {"", DATASET_ATTRIBUTE}
    if is_dataset and usage.loader_made_at:
        file, line = usage.loader_made_at
        arguments = _first_arguments(trees[file], line) if file in trees else ()
        yield from filter(None, map(aliases.holder, arguments))


def _first_arguments(tree: ast.Module, line: int) -> Iterator[ast.AST]:
    """Yield what the calls on a line would pass as the dataset, if they were the one that makes the loader."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and node.lineno == line:
            yield from node.args[:1]
            yield from (keyword.value for keyword in node.keywords if keyword.arg == DATASET_ATTRIBUTE)


def _reads(file: str, tree: ast.Module, attributes: set[str], skipped: set[ast.AST]) -> Iterator[tuple[ast.AST, Frame]]:
    """Yield each read of such an attribute, on whatever object: the object's expression, and the line."""
    pending: list[tuple[ast.AST, str]] = [(tree, "<module>")]
    for node, function in pending:
        # `dataset.cache.clear()` has no use for the contents.
        if node in skipped or (isinstance(node, ast.Attribute) and node.attr in ADDS | REMOVES):
            continue
        if isinstance(node, ast.Attribute) and node.attr in attributes and isinstance(node.ctx, ast.Load):
            yield node.value, Frame(function, file, node.lineno)
        inner = node.name if isinstance(node, Function) else function
        pending += [(child, inner) for child in ast.iter_child_nodes(node)]


def _worker_code(trees: dict[str, ast.Module], classes: set[str], collate: frozenset[tuple[str, int]]) -> set[ast.AST]:
    """Return the classes and functions that workers may run. In doubt, a function is among them."""
    pending: list[ast.AST] = []
    functions: dict[str, list[Function]] = defaultdict(list)
    for file, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, Function):
                functions[node.name].append(node)
            if _is_fetching_code(node, classes) or (file, _first_line(node)) in collate:
                pending.append(node)
    found = set(pending)
    while pending:
        # Each name is followed once. `super().__init__()` would lead to every class.
        names = {name for name in _called_names(pending.pop()) if not name.startswith("__")}
        helpers = [function for name in names for function in functions.pop(name, ())]
        found.update(helpers)
        pending += helpers
    return found


def _is_fetching_code(node: ast.AST, classes: set[str]) -> bool:
    if isinstance(node, ast.ClassDef):
        methods = {method.name for method in node.body if isinstance(method, Function)}
        return node.name in classes or bool(methods & _FETCHING_METHODS)
    return isinstance(node, Function) and _asks_for_worker_info(node)


def _asks_for_worker_info(function: Function) -> bool:
    """Return whether the function itself does. A `main` may define one that does."""
    nodes: list[ast.AST] = [*function.body]
    for node in nodes:
        if isinstance(node, ast.Call) and last_name(node.func) == WORKER_INFO_FUNCTION:
            return True
        if not isinstance(node, Function | ast.Lambda):
            nodes += ast.iter_child_nodes(node)
    return False


def _first_line(node: ast.AST) -> int | None:
    """Return a function's first line as its code object has it, which is that of its first decorator."""
    if isinstance(node, Function) and node.decorator_list:
        return node.decorator_list[0].lineno
    return node.lineno if isinstance(node, Function | ast.Lambda) else None


def _called_names(node: ast.AST) -> set[str]:
    return {last_name(child.func) for child in ast.walk(node) if isinstance(child, ast.Call)}
