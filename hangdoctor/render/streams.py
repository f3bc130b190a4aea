"""Fits lines to a terminal or a log: its width, its colours and its encoding."""

import io
import os
from collections.abc import Sequence
from typing import TextIO

from rich.console import Console, detect_legacy_windows
from rich.text import Text

from hangdoctor.render.plain import inert

LOG_WIDTH = 100
_NARROWEST, _WIDEST = 40, 120
_ASCII = str.maketrans("└├│─…↑→↓▁▂▃▄▅▆▇█", "`||-~^=v_.:-=+*#")


def joined(lines: Sequence[Text], colour: bool) -> str:
    """Return lines as one text."""
    lines = [line if (safe := inert(line.plain)) == line.plain else Text(safe) for line in lines]
    if not colour:
        return "".join(f"{line.plain}\n" for line in lines)
    # Into a string, because rich ends the process when its own stream is a broken pipe.
    page = io.StringIO()
    console = Console(
        file=page,
        force_terminal=True,
        force_jupyter=False,
        color_system="standard",
        no_color=False,
        legacy_windows=False,
    )
    console.print(Text("\n").join(lines), soft_wrap=True)
    return page.getvalue()


def encodable(text: str, file: TextIO) -> str:
    """Return a text with ASCII for what a stream's encoding lacks."""
    encoding = getattr(file, "encoding", None) or "utf-8"
    if not all(chr(drawing).encode(encoding, "ignore") for drawing in _ASCII):
        text = text.translate(_ASCII)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def wants_colour(file: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR"):
        return True
    return file.isatty() and os.environ.get("TERM") != "dumb" and not detect_legacy_windows()


def width_of(file: TextIO, otherwise: int = LOG_WIDTH) -> int:
    try:
        columns = int(os.environ.get("COLUMNS") or os.get_terminal_size(file.fileno()).columns)
    except (AttributeError, OSError, ValueError):
        columns = 0
    return min(max(columns, _NARROWEST), _WIDEST) if columns > 0 else otherwise
