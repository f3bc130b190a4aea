"""`pyzmq`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, Entry

LIBRARY = Library(
    packages="zmq",
    inert_threads="ZMQbg*",
    entries=(
        Entry(
            "zmq",
            advice=(
                Advice(
                    ("blocked-io", "exit-hang"),
                    "term() waits until every socket has sent what it has queued; drop what is unsent when you close:",
                    "socket.close(linger=0)",
                    call="term",
                ),
            ),
        ),
    ),
)
