"""`socket`, `ssl` and `socketserver`."""

from hangdoctor.libraries.spec import Library, Place
from hangdoctor.model.waits import Op

LIBRARY = Library(
    packages="",
    waits={
        "socket": {Op.ACCEPT: "accept", Op.IO: "readinto create_connection getaddrinfo"},
        "socketserver": {Op.ACCEPT: "serve_forever handle_request"},
        "ssl": {Op.IO: "read recv recv_into send sendall do_handshake"},
    },
    self_contained="socket:socket socket:socket.*",
    places={Place.SERVES_REQUEST: "socketserver:finish_request"},
)
