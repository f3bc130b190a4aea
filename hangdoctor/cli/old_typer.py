"""Makes typer before 0.16 work with any click. Packages such as weasel 0.3 hold typer back, and leave click free.

Those typers' own parameters break help from click 8.2 on, and flags from 8.3 on, so click's take their place.
"""

from __future__ import annotations

import importlib
from enum import Enum
from typing import Any

import typer
import typer.core


def adapt(group: Any) -> None:
    """Make an application's commands behave as under a recent typer."""
    if _release(typer.__version__) >= (0, 16):
        return
    from importlib.metadata import version

    # It would draw the help with rich, whatever `rich_markup_mode` says.
    vars(typer.core)["rich"] = None
    if _release(version("click")) >= (8, 2):
        for command in (group, *group.commands.values()):
            command.params = [_plain(parameter) for parameter in command.params]


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def _plain(old: Any) -> object:
    # Recent typers do not install it.
    click = importlib.import_module("click")
    if old.param_type_name == "argument":
        argument = click.Argument([old.name], type=old.type, required=False, nargs=old.nargs, metavar=old.metavar)
        record = None if old.hidden else (old.metavar or old.name.upper(), old.help or "")
        argument.get_help_record = lambda _: record
        return argument
    shared = {key: getattr(old, key) for key in ("help", "callback", "is_eager", "expose_value")}
    # With click 8.3 every option calls itself a flag, so one that takes a value must have a metavar or choices.
    if not old.metavar and not isinstance(old.type, click.Choice):
        return click.Option([old.name, *old.opts], is_flag=True, **shared)
    return click.Option(
        [old.name, *old.opts],
        type=old.type,
        default=old.default.value if isinstance(old.default, Enum) else old.default,
        show_default=old.show_default,
        metavar=old.metavar,
        shell_complete=lambda context, _, typed: old.shell_complete(context, typed),
        **shared,
    )
