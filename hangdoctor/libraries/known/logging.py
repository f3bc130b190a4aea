"""`logging`."""

from hangdoctor.libraries.spec import KnownClass, Library, Place
from hangdoctor.model.waits import Op

_CLASSES = "Filter Filterer *Logger LoggerAdapter *Handler Formatter LogRecord"

LIBRARY = Library(
    packages="",
    waits={"logging": {Op.LOCK: "acquire _acquireLock"}},
    classes={
        "logging.Logger": KnownClass(uses={"*": "handlers parent filters filter handle callHandlers makeRecord _log"}),
        "logging.LoggerAdapter": KnownClass(uses={"*": "logger process"}),
        "logging.Handler": KnownClass(
            uses={"*": "filters filter handle emit format formatter stream write flush target rotator namer"}
        ),
        "logging.handlers.QueueHandler": KnownClass(
            uses={"*": "filters filter handle emit format formatter prepare enqueue queue put_nowait"}
        ),
        "logging.handlers.QueueListener": KnownClass(uses={"*": "queue get task_done dequeue prepare handle handlers"}),
    },
    places={Place.WAITS_ON_RECEIVER: "logging:*"},
    acts_on={f"logging:{level}": "logging root" for level in ("debug", "info", "warning", "error", "exception")}
    # With no handler, a logger writes there.
    | {"logging:Logger": "sys stderr write flush"},
    weak_containers="logging:_removeHandlerRef",
    # Not `getLogger`, which leads to loggers that it is not given.
    self_contained=" ".join(f"logging:{name} logging:{name}.*" for name in _CLASSES.split())
    + " logging.handlers:Queue* logging.handlers:*Rotating*",
)
