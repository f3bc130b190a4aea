from concurrent.futures import ThreadPoolExecutor

import torch
from torch.utils.data import DataLoader

CODECS = ThreadPoolExecutor(1)


def decode(number):
    return torch.full((4,), float(number))


def collate(numbers):
    return torch.stack(list(CODECS.map(decode, numbers)))


def main():
    print("shape", collate([0, 1]).shape, flush=True)
    loader = DataLoader(range(64), batch_size=8, num_workers=2, collate_fn=collate)
    for batch in loader:
        print(batch.sum().item(), flush=True)


if __name__ == "__main__":
    main()
