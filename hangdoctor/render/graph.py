"""Places the wait-for graph on a page: waiters above what they wait for, crowded rows summed up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from hangdoctor.model.report import Report, Step
from hangdoctor.render import outline
from hangdoctor.render.plain import counted, place

BOX_HEIGHT = 84
_PAGE_WIDTH, _WIDEST_BOX, _GAP, _MARGIN = 900, 560, 36, 28
_ROW_BOXES, _ROWS = 3, 10
# Of the boxes' fixed-width font, in pixels.
_CHARACTER_WIDTH = 7.3


@dataclass
class Box:
    """A node of the graph. Its texts come from the job, and are not escaped yet."""

    title: str
    doing: str = ""
    place: str = ""
    source: str = ""
    cause: bool = False
    # Its position in Report.stacks.
    stack: int | None = None
    waits_for: list[int] = field(default_factory=list)
    x: float = 0
    y: float = 0
    width: float = 0

    @property
    def characters(self) -> int:
        """How many characters fit on one of its lines."""
        return int((self.width - 24) / _CHARACTER_WIDTH)


@dataclass(frozen=True)
class Drawing:
    """Boxes, and an SVG path for each arrow from a waiter to what it waits for."""

    width: float
    height: float
    boxes: list[Box]
    arrows: list[str]


def draw(report: Report) -> Drawing | None:
    """Return the graph, or None if nothing is known to wait for anything."""
    boxes = _from_stacks(report)
    chain = next((finding.chain for finding in outline.causes(report)), ()) or report.chain
    # A cause that is no thread, such as a dead process, may be in the chain but in no stack.
    if not boxes or (any(step.cause for step in chain) and not any(box.cause for box in boxes.values())):
        boxes = _from_chain(chain)
    if not boxes:
        return None
    rows, shown_as = _thin(_rows(boxes), boxes)
    widest = max(map(len, rows))
    width = min(_WIDEST_BOX, (_PAGE_WIDTH - 2 * _MARGIN - (widest - 1) * _GAP) / widest)
    for level, row in enumerate(rows):
        left = (_PAGE_WIDTH - len(row) * (width + _GAP) + _GAP) / 2
        for column, key in enumerate(row):
            box = boxes[key]
            box.x, box.y, box.width = left + column * (width + _GAP), _MARGIN + level * (BOX_HEIGHT + _GAP), width
    edges = {(shown_as[key], shown_as[target]) for key, box in boxes.items() for target in box.waits_for}
    gutter = max(boxes[row[-1]].x for row in rows) + width + _MARGIN / 2
    arrows = [_arrow(boxes[start], boxes[end], gutter) for start, end in sorted(edges) if start != end or start >= 0]
    height = 2 * _MARGIN + len(rows) * (BOX_HEIGHT + _GAP) - _GAP
    return Drawing(_PAGE_WIDTH, height, [boxes[key] for row in rows for key in row], arrows)


def _from_stacks(report: Report) -> dict[int, Box]:
    involved = {index for index, stack in enumerate(report.stacks) if stack.part != "bystander"}
    involved |= {target for index in involved for target in report.stacks[index].waits_for}
    boxes = {}
    for index, stack in enumerate(report.stacks):
        if index in involved:
            box = boxes[index] = Box(stack.who, stack.doing, cause=stack.part == "cause", stack=index)
            if frame := next((frame for frame in stack.frames if frame.user), None):
                box.place, box.source = place(frame.location), frame.location.source.strip()
    for index, box in boxes.items():
        box.waits_for = [target for target in report.stacks[index].waits_for if target in boxes]
    return boxes


def _from_chain(chain: Sequence[Step]) -> dict[int, Box]:
    boxes: dict[int, Box] = {}
    for index, (step, parent) in enumerate(zip(chain, outline.parents(chain), strict=True)):
        box = boxes[index] = Box(step.text, cause=step.cause)
        if step.location:
            box.place, box.source = place(step.location), step.location.source.strip()
        if parent is not None:
            boxes[parent].waits_for.append(index)
    return boxes


def _rows(boxes: dict[int, Box]) -> list[list[int]]:
    """Return the boxes by their distance from one that nothing waits for. A cycle with no way in starts anywhere."""
    awaited = {target for key, box in boxes.items() for target in box.waits_for if target != key}
    levels: dict[int, int] = {}
    for starts in [[key for key in boxes if key not in awaited], *([key] for key in boxes)]:
        frontier, level = [key for key in starts if key not in levels], 0
        while frontier:
            levels.update(dict.fromkeys(frontier, level))
            reached = (target for key in frontier for target in boxes[key].waits_for if target not in levels)
            frontier, level = list(dict.fromkeys(reached)), level + 1
    rows = defaultdict(list)
    for key, level in levels.items():
        rows[level].append(key)
    return [rows[level] for level in sorted(rows)]


def _thin(rows: list[list[int]], boxes: dict[int, Box]) -> tuple[list[list[int]], dict[int, int]]:
    """Return rows that fit the page, and the box that stands for each. Boxes that sum others up get negative keys."""
    if len(rows) > _ROWS:
        half = _ROWS // 2
        rows = [*rows[:half], [key for row in rows[half : 1 - half] for key in row], *rows[1 - half :]]
    shown_as = {key: key for key in boxes}
    thinned = []
    for level, row in enumerate(rows):
        if len(row) > _ROW_BOXES:
            ranked = sorted(row, key=lambda key: not boxes[key].cause)
            rest, summary = ranked[_ROW_BOXES - 1 :], -1 - level
            boxes[summary] = Box(counted(len(rest), "more group"), "see the stacks below", cause=boxes[rest[0]].cause)
            shown_as.update(dict.fromkeys(rest, summary))
            row = [*ranked[: _ROW_BOXES - 1], summary]
        thinned.append(row)
    return thinned, shown_as


def _arrow(start: Box, end: Box, gutter: float) -> str:
    from_x, to_x = start.x + start.width / 2, end.x + end.width / 2
    bottom = start.y + BOX_HEIGHT
    if start is end:
        return f"M{start.x + start.width:g},{start.y + 24:g} c26,0 26,36 0,36"
    if end.y > start.y:
        # Arrows from either side land apart, so that their heads stay distinct.
        to_x += (from_x - to_x) / 8
        return f"M{from_x:g},{bottom:g} C{from_x:g},{bottom + 18:g} {to_x:g},{end.y - 26:g} {to_x:g},{end.y:g}"
    if end.y == start.y and abs(to_x - from_x) < 2 * start.width:
        if to_x > from_x:
            return f"M{start.x + start.width:g},{start.y + 30:g} H{end.x:g}"
        return f"M{start.x:g},{start.y + 54:g} H{end.x + end.width:g}"
    if end.y == start.y:
        offset, dip = (40, 20) if to_x > from_x else (70, 34)
        side = offset if to_x > from_x else -offset
        from_x, to_x = from_x + side, to_x - side
        return f"M{from_x:g},{bottom:g} C{from_x:g},{bottom + dip:g} {to_x:g},{bottom + dip:g} {to_x:g},{bottom:g}"
    # Back up a cycle, around the boxes.
    return f"M{from_x + 60:g},{bottom:g} v14 H{gutter:g} V{end.y - 20:g} H{to_x + 60:g} V{end.y:g}"
