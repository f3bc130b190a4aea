"""A DataLoader worker reads from a server that never answers, on a socket with no timeout."""

import socket

from torch.utils.data import DataLoader, Dataset


class Remote(Dataset):
    def __init__(self, address):
        self.address = address

    def __len__(self):
        return 2

    def __getitem__(self, index):
        with socket.create_connection(self.address) as store:
            store.sendall(b"GET %d\n" % index)
            return store.recv(1024)  # <- here


if __name__ == "__main__":
    server = socket.create_server(("127.0.0.1", 0))  # stands for a store that has stopped answering
    samples = Remote(server.getsockname())
    for batch in DataLoader(samples, batch_size=2, num_workers=1, multiprocessing_context="fork"):
        print("trained on", batch)
