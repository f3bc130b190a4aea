"""Three replicas meet inside forward(), but the last batch has two rows, so only two replicas run."""

import threading

import torch
from cpu_devices import DataParallel  # nn.DataParallel, made to run without GPUs
from torch.utils.data import DataLoader

all_replicas = threading.Barrier(3)


class Synchronised(torch.nn.Linear):
    def forward(self, rows):
        all_replicas.wait()  # <- here
        return super().forward(rows)


model = DataParallel(Synchronised(4, 1), device_ids=[0, 1, 2])
for batch in DataLoader(torch.rand(14, 4), batch_size=6):
    print("output", model(batch).sum().item())
