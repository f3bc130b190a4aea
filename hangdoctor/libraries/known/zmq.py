"""`pyzmq`."""

from hangdoctor.libraries.spec import Library

LIBRARY = Library(
    packages="zmq",
    inert_threads="ZMQbg*",
)
