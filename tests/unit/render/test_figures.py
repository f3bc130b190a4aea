from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hangdoctor.model.report import Moment, Report, Stack
from hangdoctor.render import graph, timeline
from tests.support import reports


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.integers(0, 39), max_size=3), min_size=1, max_size=40), st.integers(0, 39))
def test_any_graph_fits_the_page_without_overlap_and_shows_its_cause(edges, cause):
    count = len(edges)
    stacks = tuple(
        Stack("t", 1, "", part="cause" if at == cause % count else "victim", waits_for=tuple(to % count for to in out))
        for at, out in enumerate(edges)
    )
    drawing = graph.draw(Report(1, "hang", "", stacks=stacks))
    assert [box.stack for box in drawing.boxes if box.cause] == [cause % count]
    assert all(0 <= box.x <= drawing.width - box.width and box.y < drawing.height for box in drawing.boxes)
    assert all(a.y != b.y or abs(a.x - b.x) > a.width for a, b in combinations(drawing.boxes, 2))
    assert sum(1 if box.stack is not None else int(box.title.split()[0]) for box in drawing.boxes) == count


def test_a_cause_with_no_stack_is_drawn_from_the_chain():
    drawing = graph.draw(replace(reports.deadlock(), stacks=reports.deadlock().stacks[:2]))
    assert [box.place for box in drawing.boxes if box.cause] == ["train.py:9"] and len(drawing.arrows) == 2


def test_pasted_text_has_no_figures():
    report = Report(1, "ok", "", timeline=(Moment(5, "snapshot", ""),))
    assert graph.draw(report) is None and timeline.chart(report) is None


def test_a_long_run_gets_round_ticks():
    chart = timeline.chart(Report(1, "ok", "", timeline=(Moment(0, "start", ""), Moment(9000, "stall", ""))))
    assert [label for _, label in chart.ticks] == ["0 s", "30 min", "1 h", "1 h 30 min", "2 h", "2 h 30 min"]
    assert chart.stall_x == timeline.RIGHT
