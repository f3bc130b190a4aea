"""Options that several commands take."""

from typing import Annotated

import typer

UserPackages = Annotated[
    str | None,
    typer.Option(
        "--user-packages", metavar="NAMES", help="Installed packages that are your own code, separated by commas."
    ),
]
