"""`concurrent.futures`."""

from hangdoctor.libraries.spec import KnownClass, Library, Place
from hangdoctor.model.waits import Op, ResourceType, Role

# What the worker processes of an executor run, and those of a `multiprocessing.Pool` do not.
EXECUTOR_TARGET = "_process_worker"

LIBRARY = Library(
    packages="",
    waits={
        "concurrent.futures._base": {Op.FUTURE: "result exception wait as_completed"},
        "concurrent.futures.thread": {Op.GET: "_worker"},
        "concurrent.futures.process": {Op.POOL: "wait_result_broken_or_wakeup _queue_management_worker"},
    },
    classes={
        "concurrent.futures._base.Future": KnownClass(
            ResourceType.FUTURE,
            read_only="done running cancelled result exception",
            uses={"*": "_condition _done_callbacks _result _exception"},
        ),
        "concurrent.futures.thread._WorkItem": KnownClass(ResourceType.TASK, {"future": "future"}),
    },
    variables="work_queue",
    sent_to_child={"concurrent.futures.process:_process_worker": "initializer initargs"},
    places={
        Place.EXITS: "concurrent.futures.thread:_python_exit concurrent.futures.process:_python_exit",
        Place.MULTIPROCESSING: "concurrent.futures.*:*",
        Place.POOL: "concurrent.*:*",
        Place.WAITS_ON_RECEIVER: "concurrent.futures.thread:_worker",
    },
    roles={
        Role.POOL_WORKER: "concurrent.futures.process:_process_worker",
        Role.POOL_THREAD: "concurrent.futures.thread:_worker",
        Role.POOL_HANDLER: "concurrent.futures.process:run concurrent.futures.process:_queue_management_worker",
    },
    workers={Role.POOL_WORKER: EXECUTOR_TARGET},
    self_contained="concurrent.futures._base:Future concurrent.futures._base:Future.*",
    own_paths=("/lib/concurrent/futures/",),
)
