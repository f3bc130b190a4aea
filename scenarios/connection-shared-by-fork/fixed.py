"""Connect in each worker."""

import multiprocessing
import socket
import socketserver
import threading
import time


class Labels(socketserver.BaseRequestHandler):
    def handle(self):
        while self.request.recv(1, socket.MSG_PEEK):
            time.sleep(0.05)
            self.request.sendall(self.request.recv(4096).upper())


def fetch(worker):
    connection = socket.create_connection(server.server_address)
    for sample in range(20):
        connection.sendall(b"sample %d\n" % sample)
        connection.makefile("rb").readline()


server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Labels)
server.daemon_threads = True
threading.Thread(target=server.serve_forever, daemon=True).start()
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(fetch, range(2))
