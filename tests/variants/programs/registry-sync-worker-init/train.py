import time

import torch
from torch.utils.data import DataLoader
from tracking import registry


def announce(worker_id):
    registry.note(f"worker-{worker_id}")


def main():
    registry.start()
    time.sleep(0.3)
    loader = DataLoader(
        torch.randn(64, 3), batch_size=8, num_workers=2, worker_init_fn=announce, persistent_workers=True
    )
    for epoch in range(2):
        for batch in loader:
            print(epoch, batch.mean().item(), flush=True)


if __name__ == "__main__":
    main()
