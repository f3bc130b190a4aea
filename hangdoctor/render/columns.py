"""Lays out prose, wait chains and stacks for a fixed-width page. A `file:line` is never split."""

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from hangdoctor.model.report import Location, Stack, StackFrame, Step
from hangdoctor.render import outline
from hangdoctor.render.plain import code_line, counted, pid_list, place, visible

CAUSE_STYLE = "bold red"
PLACE_STYLE = "cyan"
_GAP = 2
# A source line is cut to fit, but moves to a line of its own before it gets shorter than this.
_SOURCE_ROOM = 28
_MAX_INDENT = 8


class _Row(NamedTuple):
    prefix: str
    # What stands under the prefix when the row takes several lines.
    hanging: str
    text: str
    location: Location | None
    style: str = ""


def paragraph(text: str, width: int, label: str = "", style: str = "", hanging: str | None = None) -> list[Text]:
    """Return the text wrapped between words, after a label that `style` applies to."""
    parts = textwrap.wrap(
        visible(text),
        width,
        initial_indent=label,
        subsequent_indent=" " * len(label) if hanging is None else hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )
    lines = [Text(part) for part in parts or [label.rstrip()]]
    lines[0].stylize(style, 0, len(label.rstrip()))
    return lines


def chain_lines(chain: Sequence[Step], width: int) -> list[Text]:
    """Return a wait chain as a tree, with each step's location and source beside it."""
    parents = outline.parents(chain)
    last_child = {parent: index for index, parent in enumerate(parents)}
    rows, stems = [], {}
    for index, (step, parent) in enumerate(zip(chain, parents, strict=True)):
        prefix = stems[index] = "  "
        if parent is not None:
            stem, last = stems[parent][: 2 + 3 * _MAX_INDENT], last_child[parent] == index
            prefix, stems[index] = stem + ("└─ " if last else "├─ "), stem + ("   " if last else "│  ")
        hanging = stems[index] + ("│ " if index in last_child else "  ")
        rows.append(_Row(prefix, hanging, visible(step.text), step.location, CAUSE_STYLE if step.cause else ""))
    return _table(rows, width)


def location_lines(locations: Sequence[Location], width: int, label: str) -> list[Text]:
    """Return one line for each location, with its source, the first after a label."""
    blank = " " * len(label)
    return [
        line
        for index, location in enumerate(locations)
        for line in _located(Text(blank if index else label), location, 0, blank + "  ", width)
    ]


def folded_stack(stack: Stack, width: int, limit: int) -> list[Text]:
    """Return a stack, innermost first, in at most `limit` rows of frames."""
    runs = outline.frame_runs(stack)
    if any(frame.user for frame in stack.frames):
        # The library frames under the user's first call only start the thread or the program.
        runs = runs if runs[-1][0].user else runs[:-1]
    else:
        runs = [(frame,) for frame in stack.frames]
    lines = _stack_title(stack, width, pid_list(stack.pids, 3) if stack.count > 1 else "")
    for run in runs[:limit]:
        location = run[0].location
        if run[0].user:
            name = visible(location.function) + (f" ({len(run)} times)" if len(run) > 1 else "")
            lines += _located(Text(f"    {name}  " if name else "    "), location, 0, " " * 6, width)
        else:
            short = "/".join(place(location).split("/")[-2:])
            more = f" and {counted(len(run) - 1, 'more library frame')}" if len(run) > 1 else ""
            lines.append(Text(f"    {visible(location.function)}  {short}{more}", "dim"))
    if hidden := sum(len(run) for run in runs[limit:]):
        lines.append(Text(f"    … {counted(hidden, 'more frame')}", "dim"))
    return lines


def whole_stack(stack: Stack, width: int) -> list[Text]:
    """Return every pid and every frame of a stack, innermost first, with nothing cut."""
    named = len(stack.pids) == 1 and str(stack.pids[0]) in re.findall(r"\d+", stack.who)
    return _stack_title(stack, width, "" if named else pid_list(stack.pids)) + [
        _whole_frame(frame) for frame in stack.frames
    ]


def _whole_frame(frame: StackFrame) -> Text:
    location = frame.location
    return Text.assemble(
        f"    {visible(location.function)}  ",
        (place(location), PLACE_STYLE if frame.user else ""),
        f"  {code_line(location.source.strip())}" if location.source else "",
        style="" if frame.user else "dim",
    )


def _stack_title(stack: Stack, width: int, pids: str) -> list[Text]:
    who = f"{stack.who} ({pids})" if pids else stack.who
    lines = paragraph(f"{who}: {stack.doing}".rstrip(": "), width, "  ", hanging="   ")
    for line in lines:
        line.stylize(CAUSE_STYLE if stack.part == "cause" else "dim" if stack.idle else "bold")
    return lines


def _table(rows: Sequence[_Row], width: int) -> list[Text]:
    located = [(row, row.location) for row in rows if row.location]
    place_width = max((cell_len(place(location)) for _, location in located), default=0)
    source_width = min(max((cell_len(location.source.strip()) for _, location in located), default=0), _SOURCE_ROOM)
    room = width - place_width - source_width - 2 * _GAP
    fitting = [cells for row, _ in located if (cells := cell_len(row.prefix + row.text)) <= room]
    column = max(fitting, default=0) + _GAP
    lines = []
    for row in rows:
        wrapped = paragraph(row.text, width, row.prefix, hanging=row.hanging)
        for index, line in enumerate(wrapped):
            line.stylize(row.style, len(row.hanging if index else row.prefix))
        if row.location:
            lead = wrapped.pop() if len(wrapped) == 1 and wrapped[0].cell_len < column - 1 else Text(row.hanging)
            lead.pad_right(max(0, column - lead.cell_len))
            wrapped += _located(lead, row.location, place_width if fitting else 0, row.hanging + "  ", width)
        lines += wrapped
    return lines


def _located(lead: Text, location: Location, place_width: int, hanging: str, width: int) -> list[Text]:
    line = Text.assemble(lead, (place(location), PLACE_STYLE))
    source = code_line(location.source.strip())
    if not source:
        return [line]
    padding = max(0, place_width - cell_len(place(location))) + _GAP
    room = width - line.cell_len - padding
    if room >= min(cell_len(source), _SOURCE_ROOM):
        return [line.append(" " * padding + cut(source, room))]
    return [line, Text(hanging + cut(source, max(width - len(hanging), _SOURCE_ROOM)))]


def cut(text: str, room: int) -> str:
    return text if cell_len(text) <= room else set_cell_size(text, room - 1) + "…"
