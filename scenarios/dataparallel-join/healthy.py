"""Two replicas wait inside forward() for a third, which is slow but comes."""

import threading
import time

import torch
from cpu_devices import DataParallel  # nn.DataParallel, made to run without GPUs
from torch.utils.data import DataLoader

all_replicas = threading.Barrier(3)


class Synchronised(torch.nn.Linear):
    def forward(self, rows):
        time.sleep(2.5 if len(rows) == 1 else 0)
        all_replicas.wait()
        return super().forward(rows)


model = DataParallel(Synchronised(4, 1), device_ids=[0, 1, 2])
for batch in DataLoader(torch.rand(11, 4), batch_size=6):
    print("output", model(batch).sum().item())
