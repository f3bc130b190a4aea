import queue
import threading
import time

import torch
from torch.utils.data import DataLoader


class Prefetcher:
    def __init__(self, loader):
        self.buffer = queue.Queue(2)
        self.closed = False
        self.thread = threading.Thread(target=self.fill, args=(loader,), daemon=True)
        self.thread.start()

    def fill(self, loader):
        for batch in loader:
            if self.closed:
                return
            self.buffer.put(batch)

    def close(self):
        self.closed = True
        self.thread.join()


def main():
    batches = Prefetcher(DataLoader(torch.randn(400, 4), batch_size=4, num_workers=1))
    for step in range(5):
        print(step, batches.buffer.get().std().item(), flush=True)
    while not batches.buffer.full():
        time.sleep(0.1)
    time.sleep(0.5)
    batches.close()


if __name__ == "__main__":
    main()
