import subprocess as sp

import torch
from torch.utils.data import DataLoader


def collate(texts):
    lower = sp.Popen(["tr", "A-Z", "a-z"], stdin=sp.PIPE, stdout=sp.PIPE)
    lower.stdin.write("\n".join(texts).encode())
    lower.stdin.close()
    lengths = [len(line) for line in lower.stdout]
    lower.wait()
    return torch.tensor(lengths)


def main():
    texts = ["Word " * (10 if index < 12 else 40000) for index in range(16)]
    for batch in DataLoader(texts, batch_size=4, num_workers=2, collate_fn=collate):
        print(batch.tolist(), flush=True)


if __name__ == "__main__":
    main()
