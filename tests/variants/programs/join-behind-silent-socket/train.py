import queue
import socket
import threading
import time

import runkit

server = socket.create_server(("127.0.0.1", 0))


def mock():
    peer, _ = server.accept()
    for _ in range(3):
        peer.sendall(peer.recv(16))
    time.sleep(10**6)


class Client:
    def __init__(self):
        self.sock, self.turn = socket.create_connection(server.getsockname()), threading.Lock()

    def call(self, data):
        with self.turn:
            self.sock.sendall(data)
            return self.sock.recv(16)


def send(client, outbox):
    while True:
        client.call(outbox.get())
        outbox.task_done()


runkit.background(mock, name="mock")
client, outbox = Client(), queue.Queue()
runkit.background(send, client, outbox, name="sender")
for epoch in range(6):
    if epoch == 3:
        runkit.background(client.call, b"ping", name="keepalive")
    runkit.fit(epoch)
    outbox.put(b"loss")
    outbox.join()
