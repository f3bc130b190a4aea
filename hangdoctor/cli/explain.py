"""`hangdoctor explain`: the rule catalog at the terminal."""

from __future__ import annotations

from typing import Annotated, Optional

import typer


def command(
    rule: Annotated[
        Optional[str], typer.Argument(metavar="RULE", help="A rule's name, as a report prints it.", show_default=False)
    ] = None,
) -> None:
    """Explain a cause, with an example and its fix. With no RULE, list them all."""
    from rich.console import Console

    from hangdoctor.cli import manual

    console = Console(highlight=False)
    width = min(console.width, manual.WIDEST)
    page = manual.rule_list(width) if rule is None else manual.rule_page(manual.find_rule(rule), width)
    # Soft wrapping leaves code and addresses whole, so that they can be copied.
    console.print(page, soft_wrap=True)
