"""A DataLoader worker reads, with no timeout, from a server that is slow to answer."""

import socket
import threading
import time

from torch.utils.data import DataLoader, Dataset


class Remote(Dataset):
    def __init__(self, address):
        self.address = address

    def __len__(self):
        return 2

    def __getitem__(self, index):
        with socket.create_connection(self.address) as store:
            store.sendall(b"GET %d\n" % index)
            return store.recv(1024)


def answer(server):
    time.sleep(2.5)
    while True:
        client, _ = server.accept()
        with client:
            client.sendall(client.recv(1024))


if __name__ == "__main__":
    server = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=answer, args=(server,), daemon=True).start()
    samples = Remote(server.getsockname())
    for batch in DataLoader(samples, batch_size=2, num_workers=1, multiprocessing_context="fork"):
        print("trained on", batch)
