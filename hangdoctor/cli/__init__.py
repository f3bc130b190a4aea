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
    elif sys.argv[1:2] == ["status"]:
        from hangdoctor.cli.errors import exit_status
        from hangdoctor.cli.status_output import read_plain_status, show_status

        # And it would be most of the time that this takes.
        if request := read_plain_status(sys.argv[2:]):
            sys.exit(exit_status(lambda: show_status(request), sys.argv[1:]))
    from hangdoctor.cli.app import dispatch

    sys.exit(dispatch(sys.argv[1:]))
