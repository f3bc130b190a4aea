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
        ("while sentiment != 'pos'", "pass", True),
        ("while spent < budget", "spent = time.monotonic() - began", False),
        ("while tries < 5", "tries = tries + 1", False),
        ("while ink[index] == 0", "index = (7 - index) % 8", True),
        ("for turn in itertools.count()", "if turn > 5: break", False),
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


def test_a_clock_bounds_a_loop_through_a_helper_and_under_another_name():
    source = (
        "from time import monotonic as tick\ndef over(): return tick() > end\nwhile not over():\n    step()  # here"
    )
    assert not facts(source).loops[0].open_ended


@pytest.mark.parametrize(
    ("loop", "path"),
    [
        ("while os.path.exists(marker):", "marker"),
        ("while self.marker.exists():", "self.marker"),
        ("while True:\n    if not os.path.isfile(marker): break", "marker"),
        ("while True:\n    try: os.mkdir(marker); break\n    except FileExistsError: pass", "marker"),
        ("while not os.path.exists(lock_block):", ""),
    ],
)
def test_a_lock_file_is_one_that_must_go_whatever_it_is_called(loop, path):
    (found,) = facts(f"{loop}\n    step()  # here").loops
    assert (found.awaits_removal, found.path) == (bool(path), path)


def test_methods_of_one_name_are_different_functions():
    calls = coordinating_calls(parse("class A:\n def run(s): s.q.put(None)\nclass B:\n @wraps\n def run(s): s.q.get()"))
    assert [(call.method, call.function_line, call.passes_none) for call in calls] == [
        ("put", 2, True),
        ("get", 4, False),
    ]


def test_only_exceptions_that_are_not_raised_again_are_caught():
    found = facts("""
        try:
            with contextlib.suppress(queue.Empty):
                step()  # here
        except (OSError, KeyError):
            pass
        except Exception:
            raise
    """)
    assert found.catches == ("Empty", "OSError", "KeyError")


def test_all_statements_of_one_line_count():
    assert spelled(facts("with lock: first(); jobs.get()  # here").calls) == ["lock.__enter__", ".first", "jobs.get"]


def test_receivers_keep_no_arguments():
    calls = coordinating_calls(parse("def fetch():\n    connect('hunter2').get()"))
    assert [(call.function, call.receiver) for call in calls] == [("fetch", "connect()")]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.sampled_from([*"ab.()[]:,= \n\0é'", "with ", "if ", "lambda "]).map(lambda piece: piece[0])))
def test_any_text_gives_calls_on_the_asked_line(text):
    assert {call.line for call in calls_in_line(text, 7)} <= {7}
