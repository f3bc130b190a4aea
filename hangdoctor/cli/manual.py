"""The rules' own text and scenarios, laid out for a terminal."""

from __future__ import annotations

import difflib
import re
import textwrap

from rich.syntax import Syntax
from rich.text import Text

from hangdoctor.cli.scenario import read_scenario
from hangdoctor.findings.rule import Rule
from hangdoctor.model.base import HangdoctorError
from hangdoctor.rules.catalog import CATALOG

WIDEST = 100
_NARROWEST_TEXT = 24
_LONGEST_NAME = 60
_INDENT = "  "
_KINDS = {"hang": "Hangs", "crash": "Crashes", "advice": "Advice"}


def rules_by_kind() -> dict[str, list[Rule]]:
    """Return the rules in reading order, under the headings of their kinds."""
    ordered = sorted(CATALOG, key=lambda rule: rule.name)
    kinds = {heading: [rule for rule in ordered if rule.kind == kind] for kind, heading in _KINDS.items()}
    return {heading: rules for heading, rules in kinds.items() if rules}


def gist(rule: Rule) -> str:
    """Return the first sentence of what happens."""
    return re.split(r"(?<=\.) ", " ".join(rule.what.split()), maxsplit=1)[0]


def sections(rule: Rule) -> dict[str, list[str]]:
    """Return the paragraphs of the rule's text, under their headings."""
    parts = {"What happens": rule.what, "Why": rule.why, "How it is recognised": rule.recognised}
    return {heading: [" ".join(part.split()) for part in text.split("\n\n")] for heading, text in parts.items()}


def find_rule(typed: str) -> Rule:
    """Return the rule with this name, or raise an error that names the nearest ones."""
    rules = {rule.name: rule for rule in CATALOG}
    typed = typed[:_LONGEST_NAME]
    name = re.sub(r"[\s_]+", "-", typed.strip().lower())
    if name in rules:
        return rules[name]
    # `fork` or `queue` is half a name rather than a misspelt one.
    nearest = sorted(known for known in rules if len(name) > 2 and name in known)
    nearest = nearest or difflib.get_close_matches(name, rules, n=1, cutoff=0.5)
    suggestion = f"did you mean {' or '.join(nearest)}? " if nearest else ""
    raise HangdoctorError(f"no rule is named {typed!r}; {suggestion}`hangdoctor explain` lists them all")


def rule_list(width: int) -> Text:
    """Return every rule's name and gist."""
    column = max(len(rule.name) for rule in CATALOG) + 2 * len(_INDENT)
    lines: list[Text] = []
    for heading, rules in rules_by_kind().items():
        lines.append(Text(heading, "bold"))
        for rule in rules:
            first, *rest = _wrap(gist(rule), width - column)
            lines.append(Text.assemble((f"{_INDENT}{rule.name}".ljust(column), "cyan"), first))
            lines += [Text(" " * column + line) for line in rest]
        lines.append(Text())
    return Text("\n").join([*lines, Text("More on one of them: hangdoctor explain RULE")])


def rule_page(rule: Rule, width: int) -> Text:
    """Return all that the catalog says about one rule."""
    scenario = read_scenario(rule.name)
    blocks = [[Text(rule.name, "bold cyan")]]
    for heading, (first, *rest) in sections(rule).items():
        blocks += [[Text(heading, "bold"), *_prose(first, width)], *(_prose(part, width) for part in rest)]
    blocks += [
        [Text("Example", "bold"), *_prose(scenario.example.caption, width)],
        _code(scenario.example.code, "python"),
        _prose(f"Run it with `{scenario.command}`.", width) if scenario.command else [],
        [Text("Fix", "bold"), *_prose(scenario.fixed.caption, width)],
        _code(scenario.diff(), "diff"),
        [Text("References", "bold")]
        + [line for title, url in rule.references for line in (*_prose(title, width), Text(2 * _INDENT + url))],
        [Text(f"The programs are in {scenario.example.path.parent}")],
    ]
    return Text("\n\n").join(Text("\n").join(block) for block in blocks if block)


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, max(width, _NARROWEST_TEXT), break_long_words=False, break_on_hyphens=False)


def _prose(text: str, width: int) -> list[Text]:
    return [Text(_INDENT + line) for line in _wrap(text, width - len(_INDENT))]


def _code(code: str, language: str) -> list[Text]:
    # This theme uses the terminal's own palette and background.
    lines = Syntax("", language, theme="ansi_dark").highlight(code).split()
    return [Text(2 * _INDENT) + line if line else Text() for line in lines]
