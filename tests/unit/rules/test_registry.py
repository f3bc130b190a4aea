"""No rule ships without its text, references and programs, and the catalog page cannot drift from them."""

import ast
import importlib
import inspect
import pkgutil
import re

import pytest

import hangdoctor.rules
from hangdoctor.cli.scenario import EXAMPLE_NAMES, MARK, SCENARIOS, read_scenario
from hangdoctor.rules.catalog import CATALOG
from scripts.generate_catalog import PAGE, catalog_page
from tests.support.jobs import REPOSITORY

every_rule = pytest.mark.parametrize("rule", CATALOG, ids=lambda rule: rule.name)


def test_every_rule_file_is_in_the_catalog_once():
    names = [module.name for module in pkgutil.walk_packages(hangdoctor.rules.__path__, "hangdoctor.rules.")]
    modules = {name.rpartition(".")[2].replace("_", "-"): importlib.import_module(name) for name in names}
    rules = {name: module.RULE for name, module in modules.items() if hasattr(module, "RULE")}
    # One module may import another's RULE, so this goes by the rule's name and not the file's.
    defined = {rule.name for rule in rules.values()}

    assert all(rules.get(rule.name) is rule for rule in rules.values()), "name each rule's file after the rule"
    assert sorted(rule.name for rule in CATALOG) == sorted(defined), "list each RULE once in rules/catalog.py"


def test_rules_hold_nothing_but_rules_and_no_matcher_lies_outside_the_catalog():
    listed = {match for rule in CATALOG for match in (rule.match, *rule.after_hang, *rule.after_failure)}
    for found in pkgutil.walk_packages(hangdoctor.rules.__path__, "hangdoctor.rules."):
        if not found.ispkg and found.name != "hangdoctor.rules.catalog":
            module = importlib.import_module(found.name)
            own = [f for f in vars(module).values() if inspect.isfunction(f) and f.__module__ == found.name]

            assert module.RULE in CATALOG
            assert {function for function in own if function.__name__.startswith("match")} <= listed


def test_every_scenario_belongs_to_a_rule():
    assert {path.parent.name for path in SCENARIOS.glob("*/*.py")} <= {rule.name for rule in CATALOG}


@every_rule
def test_rule_has_its_text_and_references(rule):
    assert re.fullmatch(r"[a-z]+(-[a-z]+)+|[a-z]+", rule.name)
    assert rule.kind in ("hang", "crash", "advice")
    for part in ("what", "why", "recognised"):
        assert getattr(rule, part).strip().endswith("."), f"`{part}` needs whole sentences"
    assert rule.references, "cite documentation or a public report that you have read"
    for title, url in rule.references:
        assert title.strip()
        assert re.fullmatch(r"https://\S+", url)


@every_rule
def test_rule_has_its_programs(rule):
    folder = SCENARIOS / rule.name
    present = {path.name for path in folder.glob("*.py")}
    assert present & set(EXAMPLE_NAMES), f"{folder} needs one of {EXAMPLE_NAMES}"
    assert present >= {"fixed.py", "healthy.py"}, f"{folder} needs a fixed twin and a healthy lookalike"
    for name in present:
        ast.parse((folder / name).read_text(), name, feature_version=(3, 9))

    scenario = read_scenario(rule.name)

    assert scenario.example.caption, "open the example with a docstring that says what goes wrong"
    assert scenario.fixed.caption, "open fixed.py with a docstring that names the fix"
    assert scenario.diff(), "fixed.py is the same as the example"
    if scenario.tested_in:
        assert (REPOSITORY / scenario.tested_in).is_file()
    else:
        assert MARK in scenario.example.code, f"end the line that the report should point at with {MARK!r}"
        assert not scenario.command, "a scenario with its own command needs `tested_in` too"


def test_catalog_page_is_current():
    current = PAGE.exists() and PAGE.read_text(encoding="utf-8") == catalog_page()

    assert current, "docs/catalog.md is stale: run `python scripts/generate_catalog.py`"
