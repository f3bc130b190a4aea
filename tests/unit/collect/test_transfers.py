from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.collect.transfers import Transfers


def process(pid, *tasks):
    return KernelView(pid, None, (), "sleeping", 0.0, tasks=list(tasks))


def moved_after(first, second):
    """Return the bytes by thread in the second of two samples, each a list of (process, file, offset)."""
    transfers = Transfers()
    transfers.measure(first, {}, 0)
    return transfers.measure(second, {task.tid: task for view, *_ in first for task in view.tasks}, 1)


def test_a_thread_that_prints_gets_no_credit_for_another_s_file():
    before, after = process(1, Task(1), Task(2)), process(1, Task(1, written=45), Task(2, written=42))

    assert moved_after([(before, "/metrics", 0)], [(after, "/metrics", 42)]) == {2: 42}


def test_nor_when_its_line_happens_to_be_as_long_as_the_other_s_record():
    before = process(1, Task(1, written=900), Task(2, written=400))
    after = process(1, Task(1, written=944), Task(2, written=444))

    assert moved_after([(before, "/metrics", 400)], [(after, "/metrics", 444)]) == {2: 44}


def test_threads_that_write_equal_records_to_files_of_their_own_all_get_credit():
    before = process(1, Task(1, written=100), Task(2, written=100))
    after = process(1, Task(1, written=150), Task(2, written=150))

    moved = moved_after([(before, "/a", 100), (before, "/b", 100)], [(after, "/a", 150), (after, "/b", 150)])

    assert set(moved) == {1, 2}


def test_a_forked_child_that_shares_the_file_and_is_read_a_record_later_gets_no_credit():
    first = [(process(1, Task(1)), "/metrics", 0), (process(5, Task(5)), "/metrics", 0)]
    second = [(process(1, Task(1, written=42)), "/metrics", 42), (process(5, Task(5, written=90)), "/metrics", 84)]

    assert moved_after(first, second) == {1: 42}


def test_a_thread_that_writes_a_file_and_prints_too_gets_the_credit():
    assert moved_after([(process(1, Task(1)), "/out", 0)], [(process(1, Task(1, written=70)), "/out", 30)]) == {1: 30}


def test_a_file_that_a_new_process_reads_again_does_not_count():
    assert not moved_after([(process(1, Task(1)), "/data", 900)], [(process(2, Task(2, read=500)), "/data", 500)])
