"""Waits inside compiled code."""

import platform

import pytest

from tests.support.packages import Watched, compile_library, compile_program, is_at_rest, lines, needs_compiler, words
from tests.support.probed import PYTHONS

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="native stacks are read on x86-64 only")

NESTED = """
#include <alloca.h>
#include <sys/syscall.h>
#include <unistd.h>
#define FUNCTION __attribute__((noinline)) int
static int word;
/* Leaves return addresses on the stack, where the next call's variables will lie. */
FUNCTION earlier(int depth) { return depth ? earlier(depth - 1) + getpid() : 0; }
FUNCTION park(int size) {
    volatile char *room = alloca(size);
    room[0] = 1;
    return syscall(SYS_futex, &word, 128, 0, 0) + room[0];
}
FUNCTION decode(int size) { return earlier(20) + park(size) + 1; }
FUNCTION load(int size) { return decode(size) + 1; }
"""
POOL = """
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
static sem_t work, done;
static pthread_t thread;
static int stopping;
static void *serve(void *unused) {
    pthread_setname_np(pthread_self(), "resizer-0");
    while (!sem_wait(&work) && !stopping) sem_post(&done);
    return 0;
}
int resize(void) {
    if (!thread) { sem_init(&work, 0, 0); sem_init(&done, 0, 0); pthread_create(&thread, 0, serve, 0); }
    return sem_post(&work) + sem_wait(&done);
}
int stop(void) { stopping = 1; sem_post(&work); return pthread_join(thread, 0); }
"""
WRAPPER = """
import ctypes, os
_library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libresize.so"))
def resize(): _library.resize()
def stop(): _library.stop()
"""
ENCODER = """
#include <pthread.h>
#include <unistd.h>
static pthread_mutex_t log_lock;
static pthread_barrier_t locked;
static char text[1 << 20];
static void *report(void *unused) {
    pthread_mutex_lock(&log_lock);
    pthread_barrier_wait(&locked);
    return (void *)write(2, text, sizeof text);
}
int main(void) {
    pthread_t thread;
    pthread_barrier_init(&locked, 0, 2);
    pthread_create(&thread, 0, report, 0);
    pthread_barrier_wait(&locked);
    return pthread_mutex_lock(&log_lock);
}
"""
SERVER = """
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
int main(void) {
    struct pollfd listener = {0, POLLIN};
    int client = accept(0, 0, 0);
    if (!fork()) return pause();
    close(client);
    return poll(&listener, 1, 300000);
}
"""
SHARED_MUTEX = """
    import ctypes, mmap, multiprocessing
    libc = ctypes.CDLL(None)
    with open("table.lock", "w+b") as file:
        file.truncate(4096)
        page = mmap.mmap(file.fileno(), 4096)
    mutex, kind = ctypes.byref(ctypes.c_char.from_buffer(page)), ctypes.create_string_buffer(64)
    libc.pthread_mutexattr_setpshared(kind, 1)
    libc.pthread_mutexattr_setrobust(kind, {robust})
    libc.pthread_mutex_init(mutex, kind)
    def write():
        ready()
        libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)
    writer = multiprocessing.get_context("fork").Process(target=write)
    writer.start()
    writer.join()
"""


@needs_compiler
@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -fno-omit-frame-pointer"])
def test_a_native_stack_is_read_exactly_and_without_waking_the_thread(jobs, flags):
    path = compile_library(jobs, "codec/libcodec.so", NESTED, *flags.split())
    watched = Watched(jobs, f"import ctypes; ready(); ctypes.CDLL({str(path)!r}).load(600)")

    report = watched.report(is_at_rest)

    (thread,) = watched.snapshot.processes[0].threads
    assert [frame.function for frame in thread.native if frame.file == str(path)] == ["park", "decode", "load"]
    assert watched.sample().snapshot.processes[0].threads[0].activity.wakeups == 0
    assert "inside native code of codec" in words(report)
    assert "park" in [frame.location.function for frame in report.stacks[0].frames]


@needs_compiler
@pytest.mark.parametrize("python", PYTHONS)
def test_a_pool_that_stayed_in_the_parent_is_named_with_the_line_that_started_it(jobs, python):
    library = compile_library(jobs, "thumbs/libresize.so", POOL)
    library.with_name("__init__.py").write_text(WRAPPER)
    code = """
        import multiprocessing, thumbs
        def work():
            ready()
            thumbs.resize()
        if __name__ == "__main__":
            preview = thumbs.resize()
            while "futex" not in open(f"/proc/self/task/{max(map(int, os.listdir('/proc/self/task')))}/wchan").read():
                time.sleep(0.01)
            child = multiprocessing.get_context("fork").Process(target=work)
            child.start()
            thumbs.stop()
            child.join()
    """

    report = Watched(jobs, code, python, {"PYTHONPATH": str(library.parents[1])}).report(is_at_rest)

    (finding,) = report.findings
    assert finding.rule == "fork-thread-pool"
    assert lines(finding)[:2] == ["thumbs.resize()", "preview = thumbs.resize()"]
    # The parent's thread has ended since, so only the record of the fork can have named it.
    assert "in thumbs for its pool (thread resizer-0)" in words(report)
    assert "torch" not in words(report)


@pytest.mark.parametrize("robust", [0, 1])
def test_a_mutex_in_a_mapped_file_gives_the_file_and_its_owner(jobs, robust):
    watched = Watched(jobs, SHARED_MUTEX.format(robust=robust))

    report = watched.report(is_at_rest)

    assert report.findings[0].rule == "file-lock"
    assert "the lock file table.lock" in words(report)
    assert f"held by main process {watched.job.pid}" in words(report)


def test_a_database_that_another_process_has_not_committed_names_that_process(jobs):
    code = """
        import multiprocessing, sqlite3
        def insert():
            database = sqlite3.connect("cache.db", timeout=3600)
            database.execute("create table if not exists seen (n)")
            database.execute("insert into seen values (1)")
            return database
        if __name__ == "__main__":
            kept = insert()
            child = multiprocessing.get_context("spawn").Process(target=insert)
            child.start()
            ready()
            child.join()
    """
    watched = Watched(jobs, code)

    report = watched.report(
        lambda sample: sample.state == "idle" and any(p.file_locks for p in sample.snapshot.processes)
    )

    assert report.findings[0].rule == "file-lock"
    assert 'database.execute("insert into seen values (1)")' in lines(report.findings[0])
    assert f"held by main process {watched.job.pid}" in words(report)


@needs_compiler
def test_a_library_without_unwind_tables_is_still_named(jobs):
    path = compile_library(jobs, "codec/libcodec.so", NESTED, "-O2", "-fno-asynchronous-unwind-tables")

    report = Watched(jobs, f"import ctypes; ready(); ctypes.CDLL({str(path)!r}).load(600)").report(is_at_rest)

    assert "inside native code of codec" in words(report)


@needs_compiler
def test_a_program_that_holds_its_logs_lock_at_a_full_pipe_has_a_full_pipe(jobs):
    encoder = compile_program(jobs, ENCODER)
    code = f"""
        encoder = subprocess.Popen([{str(encoder)!r}], stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        ready()
        encoder.stdin.write(bytes(1 << 20))
    """

    report = Watched(jobs, code).report(is_at_rest)

    assert report.findings[0].rule == "pipe-full"


@needs_compiler
@pytest.mark.parametrize("is_asked", [True, False])
def test_a_servers_timer_is_no_work_while_another_of_its_processes_has_the_request(jobs, is_asked):
    server = compile_program(jobs, SERVER)
    code = f"""
        import socket
        listener = socket.create_server(("127.0.0.1", 0))
        subprocess.Popen([{str(server)!r}], stdin=listener)
        ready()
        {{wait}}
    """
    asks = "socket.create_connection(listener.getsockname()).recv(1)"
    only_connects = "kept = socket.create_connection(listener.getsockname()); threading.Event().wait()"

    watched = Watched(jobs, code.format(wait=asks if is_asked else only_connects))

    sample = watched.until(lambda sample: is_at_rest(sample) and len(sample.snapshot.processes) == 3)
    assert sample.state == ("idle" if is_asked else "busy")
