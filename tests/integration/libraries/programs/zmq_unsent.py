from socket import socket as plain_socket

import zmq

# A port that is taken, and refuses connections.
nobody = plain_socket()
nobody.bind(("127.0.0.1", 0))
context = zmq.Context()
socket = context.socket(zmq.PUSH)
socket.connect(f"tcp://127.0.0.1:{nobody.getsockname()[1]}")
socket.send(b"loss")
socket.close()
context.term()  # <- here
