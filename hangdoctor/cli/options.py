"""Options that several commands take."""

from typing import Annotated, Optional

import typer

UserPackages = Annotated[
    Optional[str],
    typer.Option(
        "--user-packages", metavar="NAMES", help="Installed packages that are your own code, separated by commas."
    ),
]
