"""`asyncio`."""

from hangdoctor.libraries.spec import KnownClass, Library, Place
from hangdoctor.model.waits import Op, ResourceType

# The names of the threads of a loop's default executor start so.
EXECUTOR_THREAD_PREFIX = "asyncio_"

LIBRARY = Library(
    packages="",
    waits={
        "asyncio.base_events": {Op.EVENT_LOOP: "_run_once"},
        "asyncio.queues": {Op.GET: "get", Op.PUT: "put", Op.TASKS: "join"},
        "asyncio.locks": {Op.LOCK: "acquire", Op.SIGNAL: "wait wait_for"},
        "asyncio.tasks": {Op.SLEEP: "sleep", Op.FUTURE: "_wait"},
        "asyncio.streams": {Op.IO: "_wait_for_data _drain_helper"},
        "asyncio.base_subprocess": {Op.PROCESS: "_wait"},
    },
    classes={
        "asyncio.queues.Queue": KnownClass(
            ResourceType.QUEUE, {"maxsize": "_maxsize", "size": "_queue#", "unfinished": "_unfinished_tasks"}
        ),
        "asyncio.locks.Lock": KnownClass(ResourceType.LOCK),
        "asyncio.locks.Semaphore": KnownClass(ResourceType.SEMAPHORE),
        "asyncio.locks.Event": KnownClass(ResourceType.EVENT),
        "asyncio.locks.Condition": KnownClass(ResourceType.CONDITION, {"lock": "_lock"}),
    },
    stop_handlers="asyncio.runners:Runner._on_sigint",
    places={
        Place.RUNS_EVENT_LOOP: "asyncio.base_events:run_forever",
        Place.RUNS_ONE_TASK: "asyncio.base_events:run_until_complete",
        Place.AWAITS_TASKS: "asyncio.tasks:* asyncio.taskgroups:* asyncio.threads:* asyncio.timeouts:*",
    },
)
