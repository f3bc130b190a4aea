import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hangdoctor.source.ast_facts import calls_in_line, coordinating_calls, facts_at
from hangdoctor.source.syntax import parse


def facts(source):
    """Return the facts of the line that ends in `# here`."""
    source = textwrap.dedent(source)
    (line,) = (number for number, text in enumerate(source.splitlines(), 1) if text.endswith("# here"))
    return facts_at(parse(source), line)


def spelled(calls):
    return [f"{call.receiver}.{call.method}" for call in calls]


def test_locks_are_those_of_the_own_function_innermost_first():
    found = facts("""
        with outside:
            def work(self):
                with self.first, locks[i]:
                    with counter.get_lock(), open(path) as file:
                        step()  # here
    """)
    assert [call.receiver for call in found.holds] == ["counter.get_lock()", "locks[i]", "self.first"]


def test_a_bare_acquire_holds_until_its_release():
    found = facts("""
        def work():
            done.acquire()
            done.release()
            kept.acquire()
            step()  # here
            kept.release()
    """)
    assert spelled(found.holds) == ["kept.acquire"]


@pytest.mark.parametrize(
    ("head", "body", "open_ended"),
    [
        ("while True", "pass", True),
        ("while not ready()", "pass", True),
        ("for _ in itertools.count()", "pass", True),
        ("for item in iter(jobs.get, None)", "pass", True),
        ("for _ in range(3)", "pass", False),
        ("while time.monotonic() < end", "pass", False),
        ("while tries < 5", "tries += 1", False),
        ("while True", "if time.time() > limit: break", False),
    ],
)
def test_a_loop_is_open_ended_unless_a_clock_or_a_counter_bounds_it(head, body, open_ended):
    assert facts(f"{head}:\n    {body}\n    step()  # here").loops[0].open_ended is open_ended


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("    with self.lock:", "self.lock.__enter__"),
        ("for job in iter(jobs.get, None):", "jobs.get"),
        ("elif queues[0].get(", "queues[0].get"),
    ],
)
def test_a_line_of_a_traceback_gives_its_calls(line, call):
    assert call in spelled(calls_in_line(line, 1))


def test_all_statements_of_one_line_count():
    assert spelled(facts("with lock: first(); jobs.get()  # here").calls) == ["lock.__enter__", ".first", "jobs.get"]


def test_receivers_keep_no_arguments():
    calls = coordinating_calls(parse("def fetch():\n    connect('hunter2').get()"))
    assert [(call.function, call.receiver) for call in calls] == [("fetch", "connect()")]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.sampled_from([*"ab.()[]:,= \n\0é'", "with ", "if ", "lambda "]).map(lambda piece: piece[0])))
def test_any_text_gives_calls_on_the_asked_line(text):
    assert {call.line for call in calls_in_line(text, 7)} <= {7}
