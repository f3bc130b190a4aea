"""The `hangdoctor` command."""

from __future__ import annotations

import sys


def main() -> None:
    """Run the command line, and exit."""
    if sys.argv[1:2] == ["run"]:
        from hangdoctor.cli.invocation import read_plain_run, start

        # Loading typer would more than double the time before the job starts.
        if invocation := read_plain_run(sys.argv[2:]):
            start(invocation)
    from hangdoctor.cli.app import dispatch

    sys.exit(dispatch(sys.argv[1:]))
