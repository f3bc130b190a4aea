"""Text is read with the libraries' descriptions: whose frame it is, whether it waits, and what its process is."""

import pytest

from tests.support.texts import CHILD, LIB, TOP, TORCH, main_thread, read, traceback


def dump(*stacks):
    """Return py-spy's dump of threads, each given as its files, innermost first."""
    lines = ["Process 700: python fit.py"]
    for tid, stack in enumerate(stacks, 700):
        lines.append(f"Thread {tid} (idle)")
        lines += [f"    f ({file}:5)" if file.endswith(".py") else f"    f ({file})" for file in stack.split()]
    return "\n".join([*lines, ""])


def users_files(text):
    [process] = [process for process in read(text).processes if process.pid == 700]
    return {frame.file for thread in process.threads for frame in thread.frames if frame.user}


OWNERS = {
    "known by name": (["polars/lazyframe/frame.py lmdb/__init__.py fit.py"], ""),
    "unknown package": (["kelp/loop.py fit.py"], "kelp/loop.py"),
    "folder named like a standard module": (["threading.py code/loop.py fit.py"], "code/loop.py"),
    "named like a file in a library's lib/": (["numpy/lib/utils.py utils.py fit.py"], "utils.py"),
    "own distributed": (["torch/cuda/__init__.py distributed/utils.py fit.py"], "distributed/utils.py"),
    "own distributed.py": (["distributed.py fit.py"], "distributed.py"),
    "dask's distributed": (["distributed/utils.py distributed/client.py fit.py"], ""),
    "own datasets": (["datasets/coco.py fit.py"], "datasets/coco.py"),
    "Hugging Face's datasets": (["datasets/table.py datasets/arrow_dataset.py fit.py"], ""),
    "compiled": (["duck/duck.abi3.so duck/query.py fit.py"], ""),
    "own extension": (["kelp/_C.so kelp/ops.py fit.py", "torch/_tensor.py kelp/ops.py"], "kelp/ops.py"),
    "dependencies": (["eyeballs/impl.py aioboto/client.py s3fs/core.py fit.py"], ""),
    "callback": (["kelp/bar.py s3fs/core.py kelp/loop.py fit.py"], "kelp/bar.py kelp/loop.py"),
    "called by a framework": (["kelp/model.py lightning/pytorch/trainer/call.py fit.py"], "kelp/model.py"),
}


@pytest.mark.parametrize(("stacks", "own"), OWNERS.values(), ids=OWNERS)
def test_short_paths_are_told_from_the_users(stacks, own):
    assert users_files(dump(*stacks)) == {"fit.py", *own.split()}


@pytest.mark.parametrize(("folder", "own"), [(f"{LIB}/site-packages", ""), ("/srv/job", "duck/query.py duck/io.py")])
def test_a_full_path_elsewhere_in_the_text_settles_a_short_one(folder, own):
    earlier = traceback("OSError: busy", TOP, (f"{folder}/duck/query.py", 9, "run", ""))
    assert users_files(earlier + dump("duck/io.py duck/query.py fit.py")) == {"fit.py", *own.split()}


WAITS = {
    "described": (f"{LIB}/site-packages/joblib/parallel.py", "_retrieve", "", True),
    "a copy of multiprocessing": (f"{LIB}/site-packages/billiard/queues.py", "get", "", True),
    "a store's rendezvous": (f"{TORCH}/distributed/rendezvous.py", "_create_c10d_store", "return TCPStore(", True),
    "a checkout": ("/src/pytorch/torch/distributed/distributed_c10d.py", "new_group", "", True),
    "an egg": (f"{LIB}/site-packages/torch-1.4.egg/torch/distributed/distributed_c10d.py", "gather", "", True),
    "a path cut by hand": ("site-packages/torch/distributed/distributed_c10d.py", "gather", "", True),
    "work in a module that also waits": (f"{LIB}/subprocess.py", "list2cmdline", "", False),
    "last resort: an unknown library's name": (f"{LIB}/site-packages/ring/ops.py", "barrier", "", True),
    "last resort: the user's line": ("/srv/job/fit.py", "save", "guard.acquire()", True),
    "the user's name for a function": ("/srv/job/fit.py", "wait", "total += 1", False),
}


@pytest.mark.parametrize(("file", "function", "source", "waits"), WAITS.values(), ids=WAITS)
def test_an_interrupt_is_a_hang_only_in_a_wait(file, function, source, waits):
    snapshot = read(traceback("KeyboardInterrupt", TOP, (file, 5, function, source)))
    assert snapshot.watch.verdict == ("hang" if waits else "unknown")


def test_an_executors_exit_handler_is_an_exit():
    handler = (f"{LIB}/concurrent/futures/thread.py", 31, "_python_exit", "t.join()")
    [process] = read(traceback("KeyboardInterrupt", handler)).processes
    assert process.exiting


@pytest.mark.parametrize(
    ("method", "entry"),
    [("spawn", ("spawn.py", "spawn_main")), ("forkserver", ("forkserver.py", "_serve_one"))],
)
def test_a_childs_stack_shows_its_start_method_and_target(method, entry):
    start = [(f"{LIB}/multiprocessing/{file}", 9, function, "") for file, function in (entry, ("spawn.py", "_main"))]
    [process] = read(traceback("KeyboardInterrupt", *start, *CHILD, ("/srv/job/fit.py", 7, "serve", ""))).processes
    assert (process.start_method, process.target) == (method, "serve")


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("torchrun", "torch/distributed/run.py"),
        ("accelerate", "accelerate/commands/launch.py"),
        ("deepspeed", "deepspeed/launcher/runner.py"),
    ],
)
def test_a_launcher_is_the_parent_of_the_rank(command, file):
    launcher = f"Process 600: {command}\nThread 600 (idle)\n    main ({file}:9)\n    <module> ({command}:8)\n"
    snapshot = read(launcher + dump("fit.py"))
    assert [(process.pid, process.parent) for process in snapshot.processes] == [(600, None), (700, 600)]
    assert not any(frame.user for frame in main_thread(snapshot).frames)
