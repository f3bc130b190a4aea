"""Give the socket a timeout, and then retry, skip the sample or fail."""

import socket

from torch.utils.data import DataLoader, Dataset


class Remote(Dataset):
    def __init__(self, address):
        self.address = address

    def __len__(self):
        return 2

    def __getitem__(self, index):
        with socket.create_connection(self.address, timeout=0.5) as store:
            store.sendall(b"GET %d\n" % index)
            try:
                return store.recv(1024)
            except socket.timeout:
                print("no answer for sample", index)
                return b""


if __name__ == "__main__":
    server = socket.create_server(("127.0.0.1", 0))  # stands for a store that has stopped answering
    samples = Remote(server.getsockname())
    for batch in DataLoader(samples, batch_size=2, num_workers=1, multiprocessing_context="fork"):
        print("trained on", batch)
