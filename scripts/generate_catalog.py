"""Write docs/catalog.md from the rules and their scenarios: python scripts/generate_catalog.py"""

from pathlib import Path

from hangdoctor.cli.manual import gist, rules_by_kind, sections
from hangdoctor.cli.scenario import read_scenario
from hangdoctor.findings.rule import Rule

PAGE = Path(__file__).resolve().parents[1] / "docs" / "catalog.md"
OPENING = """\
<!-- Generated from hangdoctor/rules/ and scenarios/ by `python scripts/generate_catalog.py`. Edit those instead. -->

# Catalog

Every cause that hangdoctor can name. `hangdoctor explain RULE` prints the same text in a terminal.

Each example is a whole program that you can run. `# <- here` marks the lines that a report may point at. Beside it in
[scenarios/](../scenarios/) are `fixed.py`, the same program with the fix, and `healthy.py`, a lookalike that must not
get the finding."""


def catalog_page() -> str:
    """Return the page's Markdown."""
    kinds = rules_by_kind()
    blocks = [OPENING]
    for heading, rules in kinds.items():
        rows = [f"| [{rule.name}](#{rule.name}) | " + gist(rule).replace("|", r"\|") + " |" for rule in rules]
        blocks.append("\n".join([f"| {heading} | |", "|---|---|", *rows]))
    for heading, rules in kinds.items():
        blocks += [f"## {heading}", *(block for rule in rules for block in _entry(rule))]
    return "\n\n".join(blocks) + "\n"


def _entry(rule: Rule) -> list[str]:
    scenario = read_scenario(rule.name)
    folder = f"../scenarios/{rule.name}"
    command = f" Run it with `{scenario.command}`." if scenario.command else ""
    return [
        f"### {rule.name}",
        *(f"**{heading}.** " + "\n\n".join(paragraphs) for heading, paragraphs in sections(rule).items()),
        f"**[Example]({folder}/{scenario.example.path.name}).** {_literal(scenario.example.caption)}{command}".strip(),
        f"```python\n{scenario.example.code}\n```",
        f"**[Fix]({folder}/fixed.py).** {_literal(scenario.fixed.caption)}".strip(),
        f"```diff\n{scenario.diff()}\n```",
        "**References.**",
        "\n".join(f"- [{_literal(title)}]({url})" for title, url in rule.references),
    ]


def _literal(text: str) -> str:
    # Markdown would print `__getitem__` in bold. Odd pieces are between backticks, and safe as they are.
    escapes = str.maketrans({sign: f"\\{sign}" for sign in "*<[]"})
    pieces = text.split("`")
    pieces[::2] = [piece.translate(escapes).replace("__", r"\_\_") for piece in pieces[::2]]
    return "`".join(pieces)


if __name__ == "__main__":
    PAGE.write_text(catalog_page(), encoding="utf-8")
