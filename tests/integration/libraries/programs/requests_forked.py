import multiprocessing
import select
import socket
from collections import Counter

import requests

session = requests.Session()


def serve(listener):
    """Answer one request, and then two in one go."""
    clients = []
    for size in (1, 2, 1):
        asked = Counter()
        while asked.total() < size:
            for ready in select.select([listener, *clients], [], [])[0]:
                if ready is listener:
                    clients.append(listener.accept()[0])
                elif data := ready.recv(4096):
                    asked[ready] += data.count(b"GET ")
                else:
                    clients.remove(ready)
        for client, count in asked.items():
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok" * count)


def fetch(url):
    print(session.get(url).text)  # <- here


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    session.get(url)
    workers = [multiprocessing.Process(target=fetch, args=(url,)) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    raise SystemExit(any(worker.exitcode for worker in workers))
