"""No module of hangdoctor imports itself through others, not even late or only for type checking."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.support.jobs import REPOSITORY


def import_graph(package):
    """Return the modules of a package that each of its modules imports, anywhere in its text."""
    names = {path: ".".join(path.relative_to(package.parent).with_suffix("").parts) for path in package.rglob("*.py")}
    modules = {name.removesuffix(".__init__") for name in names.values()}
    graph = {}
    for path, name in names.items():
        imported = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                members = (f"{source}.{alias.name}" for alias in node.names)
                imported |= {member if member in modules else source for member in members}
        graph[name.removesuffix(".__init__")] = imported & modules
    return graph


def find_cycle(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_there_is_no_import_cycle():
    graph = import_graph(REPOSITORY / "hangdoctor")

    assert "hangdoctor.monitor.watchdog" in graph["hangdoctor.monitor.loop"]
    assert find_cycle(graph) == []


@pytest.mark.parametrize(
    "way_back",
    ["import pack.a", "def late():\n    from pack import a", "if TYPE_CHECKING:\n    from .a import Thing"],
    ids=["plain", "late", "for types"],
)
def test_a_cycle_is_found_however_it_is_written(tmp_path, way_back):
    package = tmp_path / "pack"
    package.mkdir()
    (package / "a.py").write_text("from pack.b import thing")
    (package / "b.py").write_text(way_back)

    assert set(find_cycle(import_graph(package))) == {"pack.a", "pack.b"}
