import torch
import torch.multiprocessing as tmp
from torch.utils.data import DataLoader, IterableDataset


class Shards(IterableDataset):
    def __init__(self):
        self.cursor = tmp.RawValue("i", 0)
        self.turn = tmp.Lock()

    def __iter__(self):
        while True:
            self.turn.acquire()
            if self.cursor.value == 12:
                return
            self.cursor.value += 1
            self.turn.release()
            yield torch.randn(3)


def main():
    shards = Shards()
    for epoch in range(3):
        shards.cursor.value = 0
        for batch in DataLoader(shards, batch_size=4, num_workers=1):
            print(epoch, batch.norm().item(), flush=True)


if __name__ == "__main__":
    main()
