"""`%load_ext hangdoctor` in a real kernel."""

import contextlib
import queue
import signal
import sys

import pytest
from jupyter_client import BlockingKernelClient, write_connection_file

from hangdoctor.collect.probe_reader.regions import SharedMemory
from hangdoctor.probe.protocol import REGION_BYTES, Address
from tests.support.jobs import PATIENCE_S, until


class Notebook:
    def __init__(self, jobs):
        file, _ = write_connection_file(str(jobs.folder / "kernel.json"), ip="127.0.0.1", key=b"test")
        environment = {"HANGDOCTOR_STALL_TIMEOUT": "2s", "HANGDOCTOR_ON_HANG": "kill", "IPYTHONDIR": jobs.folder}
        environment["TMPDIR"] = jobs.folder
        # ipykernel leaves stdout and stderr alone when it believes that pytest runs it.
        environment["PYTEST_CURRENT_TEST"] = ""
        self.kernel = jobs.start(sys.executable, "-m", "ipykernel", "-f", file, env=environment)
        self.client = BlockingKernelClient(connection_file=file)
        self.client.load_connection_file()
        self.client.start_channels(hb=False)
        self.client.kernel_info(reply=True, timeout=PATIENCE_S)
        self.client.wait_for_ready(PATIENCE_S)

    def output(self, cell, wanted=None, seconds=PATIENCE_S):
        """Return what appears under a cell until it ends or shows the wanted text."""
        text = ""
        while wanted is None or wanted not in text:
            message = self.client.get_iopub_msg(timeout=seconds)
            if message["parent_header"].get("msg_id") == cell:
                if message["content"].get("execution_state") == "idle":
                    break
                text += message["content"].get("text", "") + message["content"].get("ename", "")
        return text

    def run(self, code):
        return self.output(self.client.execute(code))


@pytest.fixture
def notebook(jobs):
    notebook = Notebook(jobs)
    try:
        assert notebook.run("%load_ext hangdoctor") == ""
        yield notebook
    finally:
        notebook.client.stop_channels()


def test_a_hung_cell_gets_the_report_with_its_own_lines_and_the_kernel_lives(notebook):
    notebook.run("import threading\nguard = threading.Lock()\ndef save():\n    with guard:\n        pass")
    cell = notebook.client.execute("x = 6\nwith guard:\n    save()")
    report = notebook.output(cell, "interrupt the kernel")
    assert "Cell In[2]:4" in report and "with guard:" in report and "ipykernel_" not in report
    notebook.kernel.send_signal(signal.SIGINT)
    assert notebook.output(cell) == "KeyboardInterrupt"
    notebook.client.wait_for_ready(PATIENCE_S)
    assert notebook.run("print(x * 7)") == "42\n"


def test_a_cell_that_waits_for_a_stuck_child_is_followed_into_it(notebook):
    cell = notebook.client.execute(
        "import multiprocessing, threading\n"
        "lock = threading.Lock()\n"
        "def work():\n"
        "    lock.acquire()\n"
        "child = multiprocessing.get_context('fork').Process(target=work)\n"
        "with lock:\n"
        "    child.start()\n"
        "child.join()"
    )
    report = notebook.output(cell, "interrupt the kernel")
    assert "Cell In[2]:4" in report and "lock.acquire()" in report


def test_an_idle_kernel_and_a_prompt_are_no_hang(notebook, jobs):
    with pytest.raises(queue.Empty):
        notebook.output(None, seconds=5)
    cell = notebook.client.execute("print(input())", allow_stdin=True)
    notebook.client.get_stdin_msg(timeout=PATIENCE_S)
    with pytest.raises(queue.Empty):
        notebook.output(cell, seconds=6)
    notebook.client.input("hello")
    assert notebook.output(cell) == "hello\n" and not (jobs.folder / ".hangdoctor").exists()


def test_reloading_and_unloading_leave_no_sidecar(notebook, jobs):
    assert notebook.run("%reload_ext hangdoctor") == ""
    until(lambda: len(jobs.living()) == 2)
    assert notebook.run("%unload_ext hangdoctor") == ""
    until(lambda: len(jobs.living()) == 1)


def test_a_cell_that_holds_the_gil_is_reported_on_disk_at_once_and_under_the_cell_when_it_lets_go(notebook, jobs):
    # A C read of stdin, which the test holds open, with the GIL kept.
    cell = notebook.client.execute("import ctypes\n_ = ctypes.PyDLL(None).read(0, ctypes.create_string_buffer(1), 1)")
    until(lambda: list(jobs.folder.glob(".hangdoctor/*/report.html")))
    # The sidecar's one argument says where the kernel's memory is.
    (sidecar,) = [process for process in jobs.living() if process.pid != notebook.kernel.pid]
    with contextlib.closing(SharedMemory.open((at := Address.parse(sidecar.cmdline()[-1])).memory, at.inode)) as memory:
        until(lambda: b"Cell In[2]:2" in memory.region(0).read(0, REGION_BYTES))
    notebook.kernel.stdin.write(b"x")
    notebook.kernel.stdin.flush()
    assert "Cell In[2]:2" in notebook.output(cell)
