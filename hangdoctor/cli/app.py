"""The commands, and the one place where their errors become a line of text and an exit status."""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from hangdoctor.cli import old_typer
from hangdoctor.cli.invocation import OWN_FAILURE, complain
from hangdoctor.model.base import HangdoctorError
from hangdoctor.monitor.console import describe

COMMANDS = ("run", "attach", "report", "explain", "check")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"hangdoctor {version('hangdoctor')}")
        raise typer.Exit


def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tells you why a PyTorch job is stuck: the cause, your own line, and a fix.

    \b
    Examples:
      hangdoctor run train.py --lr 3e-4   watch a job from its start
      hangdoctor attach 4711              look at a job that is stuck already
      hangdoctor report slurm-123.out     read a log or a pasted traceback
    """
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def build_app() -> typer.Typer:
    """Return the application: each module named in COMMANDS gives one `command`."""
    app = typer.Typer(rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
    app.callback(invoke_without_command=True)(_root)
    for name in COMMANDS:
        # Whatever follows a job's first word is the job's.
        settings = {"allow_interspersed_args": name != "run"}
        app.command(name, context_settings=settings)(importlib.import_module(f"hangdoctor.cli.{name}").command)
    return app


def dispatch(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    try:
        group = typer.main.get_command(build_app())
        old_typer.adapt(group)
        status = group.main(list(arguments), "hangdoctor", standalone_mode=False)
        if sys.stdout:
            sys.stdout.flush()
        return status if isinstance(status, int) else 0
    except HangdoctorError as error:
        complain(str(error))
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would try to flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except Exception as error:
        # Recent typers bundle their own click, so its UsageError has no one name to catch.
        if arguments and arguments[0].endswith(".py"):
            complain(f"{arguments[0]} is not a command; try: hangdoctor run {arguments[0]}")
        elif hasattr(error, "format_message"):
            where = f" {arguments[0]}" if arguments and arguments[0] in COMMANDS else ""
            complain(f"{' '.join(error.format_message().split()).rstrip('.')}; see: hangdoctor{where} --help")
        else:
            complain(f"failed: {describe(error)}")
    return OWN_FAILURE
