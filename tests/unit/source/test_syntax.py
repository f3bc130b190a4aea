from hangdoctor.source.syntax import parse


def test_lazy_imports_are_read_by_any_python():
    tree = parse("lazy import json\nif json:\n    lazy from os import (\n        sep)\nlazy = 1\n")

    assert [(type(node).__name__, node.lineno) for node in tree.body] == [("Import", 1), ("If", 2), ("Assign", 5)]
    assert parse("lazy import json\ndef broken(:\n") is None
